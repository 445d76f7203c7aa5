//! The Python process that evaluates configs, and the workers that are forked from it. `python/` is their code.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use whobroke_warm::send_descriptors;

use crate::diagnostics::Diagnostics;
use crate::options::{Level, Options, Order};
use crate::paths::{absolute, which};
use crate::stop::Stop;
use crate::version::Version;

/// Python puts the working directory first on its path, where a project's files would hide its library. Imports
/// leave no garbage, so the collector waits until they are done.
const BOOT: &str = "import gc, sys
gc.disable()
sys.path[:] = filter(None, sys.path)
import json
start = json.loads(sys.stdin.buffer.readline())
exec(compile(start['sources']['host'], '<whobroke host>', 'exec'))
main(**start)";

/// A socket to a Python process. Each request and each answer is a line of JSON.
pub struct Channel {
    socket: BufReader<UnixStream>,
}

impl Channel {
    fn new(socket: UnixStream) -> Self {
        Self { socket: BufReader::new(socket) }
    }

    /// Returns `None` if the other end has died.
    fn read<T: DeserializeOwned>(&mut self) -> Option<serde_json::Result<T>> {
        let mut line = Vec::new();
        self.socket.read_until(b'\n', &mut line).ok()?;
        if !line.ends_with(b"\n") {
            return None;
        }
        Some(serde_json::from_slice(&line))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Option<serde_json::Result<T>> {
        self.socket.get_mut().write_all(format!("{request}\n").as_bytes()).ok()?;
        self.read()
    }
}

/// A fork of the host, which runs tests with the lit package's own code.
pub struct PythonWorker {
    pub pid: u32,
    pub channel: Channel,
}

/// What the host says of the lit package that it has imported.
#[derive(Default, Deserialize)]
pub struct PackageInfo {
    pub version: Version,
    /// The path of the interpreter.
    pub python: String,
    /// The options that the package does not know, as the command line spells them.
    pub unknown_options: Vec<String>,
}

impl PackageInfo {
    /// Says why the package cannot run a test as the options ask, if it cannot.
    pub fn refusal(&self, options: &Options) -> Option<String> {
        let given = options.for_the_package();
        let option = given.iter().find(|option| self.unknown_options.iter().any(|it| it == *option))?;
        Some(format!(
            "{option} needs a newer lit package than this suite's, which is lit {}; --lit-package names another",
            self.version.major
        ))
    }
}

/// The Python process that holds the loaded configs.
pub struct Host {
    process: Child,
    channel: Channel,
    pub package: PackageInfo,
}

fn has_package(directory: &Path) -> bool {
    directory.join("lit/__init__.py").exists() && directory.join("lit/TestingConfig.py").exists()
}

/// Finds the lit packages that Python does not know of: beside a `lit` command, as with pipx, or in Debian's LLVM.
fn other_packages() -> Vec<PathBuf> {
    let command = which("lit", &std::env::var("PATH").unwrap_or_default()).map(crate::paths::real);
    let beside = command.iter().filter_map(|path| {
        Some(format!(
            "{}/lib/python3*/site-packages",
            glob::Pattern::escape(path.parent()?.parent()?.to_str()?)
        ))
    });
    let patterns =
        beside.chain(["/usr/lib/llvm-*/utils/lit", "/usr/lib/llvm-*/build/utils/lit"].map(str::to_owned));
    let newest_first = |pattern: String| {
        glob::glob(&pattern).into_iter().flatten().flatten().collect::<Vec<_>>().into_iter().rev()
    };
    patterns.flat_map(newest_first).filter(|directory| has_package(directory)).collect()
}

/// Finds the lit package of the LLVM source tree that the tests are in.
fn package_above_tests(options: &Options) -> Option<PathBuf> {
    let mut starts: Vec<PathBuf> = options.paths.iter().map(absolute).collect();
    starts.dedup_by(|one, other| one.parent() == other.parent());
    let above = starts.iter().flat_map(|start| start.ancestors());
    above
        .flat_map(|directory| ["utils/lit", "llvm/utils/lit"].map(|name| directory.join(name)))
        .find(|it| has_package(it))
}

impl Host {
    pub fn start(options: &Options) -> Result<Self, Stop> {
        let script = crate::builds::find_script(options, |note| Diagnostics::new(options).note(note))?;
        let mut own = options.lit_package.clone();
        if own.is_none() && script.is_none() {
            own = package_above_tests(options);
        }
        if let Some(directory) = own.as_ref().filter(|directory| !has_package(directory)) {
            return Err(Stop::error(format!(
                "{} has no lit package; LLVM's is in llvm/utils/lit",
                directory.display()
            )));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(&options.python);
        let spawned = command.args(["-c", BOOT]).stdin(OwnedFd::from(theirs)).spawn();
        // The command holds Python's end of the socket, which must close here for Python's death to be seen.
        drop(command);
        let process = spawned.map_err(|error| {
            Stop::error(format!(
                "cannot run {}, which this suite's configs need: {error}. Install Python 3, name it with --python, \
                 or describe the suite in a lit.toml",
                options.python
            ))
        })?;
        let order = match options.order {
            Order::Lexical => "lexical",
            Order::Random => "random",
            Order::Smart => "smart",
        };
        let mut host = Self { process, channel: Channel::new(ours), package: PackageInfo::default() };
        host.package = host.ask(&json!({
            "sources": {
                "host": include_str!("../python/host.py"),
                "package": include_str!("../python/package.py"),
                "lenient": include_str!("../python/lenient.py"),
                "configs": include_str!("../python/configs.py"),
                "worker": include_str!("../python/worker.py"),
            },
            "script": script,
            "own": own,
            "others": other_packages(),
            // The rest are the arguments of lit's `LitConfig`.
            "progname": options.program,
            "path": options.path,
            "params": options.params,
            "quiet": options.level == Level::Error,
            "diagnostic_level": options.level.name(),
            "debug": options.debug,
            "useValgrind": options.valgrind,
            "valgrindLeakCheck": options.valgrind_leaks,
            "valgrindArgs": options.valgrind_arguments,
            "noExecute": options.no_execute,
            "isWindows": false,
            "config_prefix": options.config_prefix,
            "order": order,
            "per_test_coverage": options.per_test_coverage,
            "gtest_sharding": options.gtest_sharding,
            "maxRetriesPerTest": options.retries,
            "update_tests": options.update_tests,
            "maxIndividualTestTime": options.timeout,
        }))?;
        Ok(host)
    }

    /// Sends a request to `python/configs.py`. If Python ends instead of answering, it has printed the reason.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T, Stop> {
        match self.channel.ask(request) {
            Some(answer) => answer
                .map_err(|error| Stop::error(format!("a config has a value of the wrong kind: {error}"))),
            None => Err(Stop::Exit(if self.process.wait()?.success() { 0 } else { 2 })),
        }
    }

    pub fn fork(&mut self) -> Option<PythonWorker> {
        let (ours, theirs) = UnixStream::pair().ok()?;
        self.channel.ask::<()>(&json!({"action": "fork"}))?.ok()?;
        send_descriptors(self.channel.socket.get_ref(), &[theirs.as_fd()]).ok()?;
        drop(theirs);
        let mut channel = Channel::new(ours);
        let pid = channel.read()?.ok()?;
        Some(PythonWorker { pid, channel })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.channel.socket.get_ref().shutdown(std::net::Shutdown::Both).ok();
        self.process.wait().ok();
    }
}
