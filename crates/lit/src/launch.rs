//! What the runner needs to start a process itself: limits, pipes and exit codes.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, setrlimit, umask};
pub use whobroke_warm::{Environment, Launch, Limits};

/// With this as its first argument, whobroke sets limits and then executes another program.
pub const WITH_LIMITS: &str = "--become-with-limits";

/// Sets this process's limits and replaces it by a program. `words` are the limits as JSON, the program and its
/// arguments. Setting the limits between `fork` and `exec` instead would need unsafe code.
pub fn exec_with_limits(words: &[OsString]) -> io::Result<()> {
    let [limits, program, name, arguments @ ..] = words else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let limits: Limits = serde_json::from_slice(limits.as_encoded_bytes())?;
    let mut command = Command::new(program);
    command.arg0(name).args(arguments);
    if let Some(mask) = limits.umask {
        umask(rustix::fs::Mode::from_raw_mode(mask as _));
    }
    for (resource, limit) in [
        (Resource::As, limits.address_space),
        (Resource::Stack, limits.stack),
        (Resource::Nofile, limits.open_files),
        (Resource::Fsize, limits.file_size),
        (Resource::Core, limits.core_size),
    ] {
        if let Some(limit) = limit {
            let value = if limit == u64::MAX { None } else { Some(limit) };
            setrlimit(resource, Rlimit { current: value, maximum: value })?;
        }
    }
    Err(command.exec())
}

/// Returns the reading end of a new pipe, and then the writing end.
pub fn pipe() -> io::Result<(File, File)> {
    io::pipe().map(|(reader, writer)| (OwnedFd::from(reader).into(), OwnedFd::from(writer).into()))
}

/// Returns what a command reads if nothing is piped into it: a pipe whose writer has gone.
pub fn no_input() -> io::Result<File> {
    static EMPTY: LazyLock<io::Result<File>> = LazyLock::new(|| pipe().map(|(reader, _writer)| reader));
    EMPTY.as_ref().map_err(|error| io::Error::from(error.kind()))?.try_clone()
}

/// Returns the exit code as Python gives it, where death by a signal is the signal's negative number.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| -signal)).unwrap_or(-1)
}
