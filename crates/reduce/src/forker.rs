//! Runs a try as a fork of a tool that has been loaded once, since loading LLVM takes longer than a small try.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use whobroke_warm::{Environment, Forked, Launch, Limits, Paused, Shim};

pub(crate) struct Forker {
    /// `None` where no tool can be paused.
    shim: Option<Shim>,
    /// Each tool that has been asked for. One that cannot be paused has `None`.
    tools: Mutex<HashMap<PathBuf, Option<Arc<Paused>>>>,
    has_given_up: AtomicBool,
}

/// `None` if some of it is not UTF-8.
fn environment_of(command: &Command) -> Option<Environment> {
    let mut environment = Environment::new();
    for (name, value) in std::env::vars_os() {
        environment.insert(text(&name)?, text(&value)?);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => environment.insert(text(name)?, text(value)?),
            None => environment.remove(name.to_str()?),
        };
    }
    Some(environment)
}

fn text(word: &OsStr) -> Option<String> {
    word.to_str().map(str::to_owned)
}

impl Forker {
    pub fn new() -> Self {
        Self { shim: Shim::new().ok(), tools: Mutex::default(), has_given_up: AtomicBool::new(false) }
    }

    /// From now on every try is a fresh process.
    pub fn give_up(&self) {
        self.has_given_up.store(true, Ordering::Relaxed);
    }

    /// Returns `None` if the command has not run, and must be started as a fresh process.
    pub fn fork(&self, command: &Command, stdout: &File, stderr: &File) -> Option<Forked> {
        if self.has_given_up.load(Ordering::Relaxed) {
            return None;
        }
        let mut words = vec![text(command.get_program())?];
        for argument in command.get_args() {
            words.push(text(argument)?);
        }
        let launch = Launch {
            program: Path::new(command.get_program()),
            words: &words,
            directory: command.get_current_dir()?,
            environment: &environment_of(command)?,
            limits: Limits::default(),
        };
        let paused = self.paused(&launch)?;
        if !paused.is_unchanged() || !paused.suits(launch.environment) {
            return None;
        }
        let stdin = File::open("/dev/null").ok()?;
        paused.fork(&launch, [&stdin, stdout, stderr]).ok()
    }

    fn paused(&self, launch: &Launch) -> Option<Arc<Paused>> {
        let shim = self.shim.as_ref()?;
        let mut tools = self.tools.lock().expect("no holder panics");
        let tool = tools.entry(launch.program.to_owned());
        tool.or_insert_with(|| Paused::start(launch, shim).ok().map(Arc::new)).clone()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn llc_is_forked_until_that_is_given_up() {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new("/usr/lib/llvm-22/bin/llc");
        command.arg("--version").current_dir("/");
        let forker = Forker::new();
        let mut forked = forker.fork(&command, output.as_file(), output.as_file()).unwrap();
        assert!(forked.wait().unwrap().success());
        assert!(std::fs::read_to_string(output.path()).unwrap().contains("LLVM version 22"));

        forker.give_up();
        assert!(forker.fork(&command, output.as_file(), output.as_file()).is_none());
    }
}
