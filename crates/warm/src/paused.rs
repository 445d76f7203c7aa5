//! One process of a tool, paused before `main`. `shim.c` is the other end, and describes the protocol.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use crate::launch::{Launch, send_descriptors};
use crate::suitable::{self, Loaded};

/// The compiled `shim.c`. It is empty where it cannot work.
const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const LOADING_TIME: Duration = Duration::from_secs(10);
/// The loader and the C library read variables that begin so, without calling `getenv`.
const READ_UNSEEN: [&str; 8] = ["LD_", "GLIBC_", "MALLOC_", "LC_", "LANG", "LOCPATH", "GCONV_", "TZ"];
const STARTED: i32 = 0;
const ENDED: i32 = 2;

/// A temporary directory with the library that pauses a tool.
pub struct Shim {
    directory: TempDir,
}

impl Shim {
    pub fn new() -> io::Result<Self> {
        if SHIM.is_empty() {
            return Err(io::Error::other("it needs Linux with glibc"));
        }
        let directory = tempfile::Builder::new().prefix("whobroke-warm-").tempdir()?;
        fs::write(directory.path().join("shim.so"), SHIM)?;
        Ok(Self { directory })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }
}

pub struct Paused {
    process: Child,
    socket: UnixStream,
    loaded: Loaded,
    /// The names of the variables that the tool read while it loaded.
    read: Vec<String>,
    environment: BTreeMap<String, String>,
}

/// A command that is a fork of a paused tool.
pub struct Forked {
    pub pid: u32,
    channel: UnixStream,
    _parent: Arc<Paused>,
}

/// Reads the shim's next record, which must be of this kind, and returns its value.
fn read_record(channel: &mut UnixStream, kind: i32) -> io::Result<i32> {
    let mut words = [[0; 4]; 2];
    channel.read_exact(words.as_flattened_mut())?;
    let [found, value] = words.map(i32::from_ne_bytes);
    if found == kind { Ok(value) } else { Err(io::Error::other("the paused tool could not fork")) }
}

impl Forked {
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        read_record(&mut self.channel, ENDED).map(ExitStatus::from_raw)
    }
}

/// Counts the descriptors beyond the standard three that a child of ours inherits, such as make's job server.
fn inherited_descriptors() -> usize {
    let is_inherited = |entry: &fs::DirEntry| {
        let metadata = fs::read_to_string(entry.path()).unwrap_or_default();
        let flags = metadata
            .lines()
            .find_map(|line| u32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        flags.is_some_and(|flags| flags & rustix::fs::OFlags::CLOEXEC.bits() == 0)
    };
    let entries = fs::read_dir("/proc/self/fdinfo").into_iter().flatten().flatten();
    entries
        .filter(|entry| !["0", "1", "2"].map(Some).contains(&entry.file_name().to_str()))
        .filter(is_inherited)
        .count()
}

/// Checks that the shim can be preloaded from `directory` into a tool with this environment.
fn check_preload(environment: &BTreeMap<String, String>, directory: &Path) -> Result<(), String> {
    let is_relative = |path: &String| path.split(':').any(|directory| !directory.starts_with('/'));
    if environment.contains_key("LD_PRELOAD") || environment.get("LD_LIBRARY_PATH").is_some_and(is_relative) {
        return Err("it has LD_PRELOAD, or a relative directory in LD_LIBRARY_PATH".to_owned());
    }
    let shim = directory.join("shim.so");
    let is_loadable = rustix::fs::statvfs(directory)
        .is_ok_and(|disk| !disk.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC));
    if !is_loadable || shim.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
        return Err("no library can be loaded from the temporary directory".to_owned());
    }
    Ok(())
}

/// Encodes a command as the shim's `struct command` and its strings.
fn encode(launch: &Launch) -> io::Result<Vec<u8>> {
    let variables =
        launch.environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let strings = [launch.directory.as_os_str().as_bytes().to_vec()]
        .into_iter()
        .chain(launch.words.iter().map(|word| word.clone().into_bytes()))
        .chain(variables);
    let mut text = Vec::new();
    for string in strings {
        // The kernel would refuse these, and a cold start reports that.
        if string.contains(&0) || string.len() >= 128 << 10 {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        text.extend(string);
        text.push(0);
    }
    let limits = launch.limits;
    let limits = [limits.umask, limits.open_files, limits.file_size, limits.core_size];
    if limits.contains(&Some(u64::MAX)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let counts = [text.len(), launch.words.len(), launch.environment.len()].map(|count| count as u64);
    let header =
        counts.into_iter().chain(limits.map(|limit| limit.unwrap_or(u64::MAX))).flat_map(u64::to_ne_bytes);
    Ok(header.chain(text).collect())
}

impl Paused {
    /// Starts the tool with the shim, and waits until it is paused. The error says why it cannot be kept warm.
    pub fn start(launch: &Launch, shim: &Shim) -> Result<Self, String> {
        let directory = shim.directory();
        suitable::inspect(launch.program, SHIM)?;
        check_preload(launch.environment, directory)?;
        let (printed, writer) = io::pipe().map_err(|error| error.to_string())?;
        let mut paused = Self::spawn(launch, directory, writer).map_err(|error| error.to_string())?;
        let mut strings = BufReader::new(&paused.socket)
            .split(0)
            .map_while(Result::ok)
            .map(|text| String::from_utf8_lossy(&text).into_owned());
        let read = strings.by_ref().take_while(|name| !name.is_empty()).collect();
        match strings.next() {
            None => return Err("it did not reach main".to_owned()),
            Some(reason) if !reason.is_empty() => return Err(reason),
            _ if rustix::io::ioctl_fionread(&printed) != Ok(0) => {
                return Err("it prints before main".to_owned());
            }
            _ => {}
        }
        paused.read = read;
        paused.loaded = Loaded::of(paused.process.id(), launch.program)?;
        Ok(paused)
    }

    fn spawn(launch: &Launch, directory: &Path, output: io::PipeWriter) -> io::Result<Self> {
        let environment = launch.environment.clone();
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(launch.program);
        // The shim counts the standard three, and the directory that it lists them from.
        command.arg("--paused-by-whobroke").arg((inherited_descriptors() + 4).to_string());
        command
            .env_clear()
            .envs(&environment)
            .env("LD_PRELOAD", directory.join("shim.so"))
            .current_dir(directory)
            .process_group(0);
        let process =
            command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output).spawn()?;
        socket.set_read_timeout(Some(LOADING_TIME))?;
        Ok(Self { process, socket, loaded: Loaded::default(), read: Vec::new(), environment })
    }

    /// Whether the tool's files are still those that it has loaded.
    pub fn is_unchanged(&self) -> bool {
        self.loaded.is_unchanged()
    }

    /// Whether the tool would have loaded in the same way with this environment.
    pub fn suits(&self, environment: &BTreeMap<String, String>) -> bool {
        let unseen = |name: &&String| READ_UNSEEN.iter().any(|start| name.starts_with(start));
        let mut names = environment.keys().chain(self.environment.keys()).filter(unseen).chain(&self.read);
        names.all(|name| environment.get(name) == self.environment.get(name))
    }

    pub fn fork(self: Arc<Self>, launch: &Launch, [input, output, errors]: [&File; 3]) -> io::Result<Forked> {
        let command = encode(launch)?;
        let (mut channel, theirs) = UnixStream::pair()?;
        send_descriptors(&self.socket, &[theirs.as_fd(), input.as_fd(), output.as_fd(), errors.as_fd()])?;
        drop(theirs);
        channel.write_all(&command)?;
        Ok(Forked { pid: read_record(&mut channel, STARTED)?.cast_unsigned(), channel, _parent: self })
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
