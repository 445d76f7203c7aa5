//! The small commands that LLVM's tests use: `FileCheck`, `not`, `count` and `split-file`.
//!
//! But for `not`, each takes its directory and its input from a [`Context`] and returns what it prints,
//! so a test runner can call it in process.

mod count;
mod not;
mod split_file;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub use not::{QUIET_CRASH, invert};
use whobroke_filecheck::Host;
pub use whobroke_filecheck::{Dialect, Outcome};

pub const NAMES: [&str; 4] = ["FileCheck", "not", "count", "split-file"];

pub struct Context<'a> {
    pub directory: &'a Path,
    pub stdin: &'a mut dyn Read,
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    /// Whether a person reads standard error.
    pub is_terminal: bool,
    pub dialect: Dialect,
}

impl Context<'_> {
    fn path(&self, name: &[u8]) -> PathBuf {
        // Joined to a directory, no name would mean that directory.
        if name.is_empty() { PathBuf::new() } else { self.directory.join(OsStr::from_bytes(name)) }
    }

    /// Runs one of the commands but `not`. The first word is the name that it was called by.
    pub fn run(&mut self, command: &str, words: &[Vec<u8>]) -> Outcome {
        match command {
            "count" => count::run(words, self),
            "split-file" => split_file::run(words, self),
            _ => whobroke_filecheck::run(words, self.dialect, self),
        }
    }
}

impl Host for Context<'_> {
    fn read(&mut self, path: &[u8]) -> io::Result<Vec<u8>> {
        if path != b"-" {
            return fs::read(self.path(path));
        }
        let mut bytes = Vec::with_capacity(64 << 10);
        self.stdin.read_to_end(&mut bytes).map(|_| bytes)
    }

    fn files_in(&mut self, path: &[u8]) -> Option<io::Result<Vec<Vec<u8>>>> {
        let list = || {
            let (mut files, mut folders) = (Vec::new(), vec![PathBuf::from(OsStr::from_bytes(path))]);
            while let Some(folder) = folders.pop() {
                for entry in fs::read_dir(self.directory.join(&folder))? {
                    let (kind, name) = entry.and_then(|entry| Ok((entry.file_type()?, entry.file_name())))?;
                    if kind.is_file() {
                        files.push(folder.join(name).into_os_string().into_vec());
                    } else if kind.is_dir() && name != "Output" && !name.as_bytes().starts_with(b".") {
                        folders.push(folder.join(name));
                    }
                }
            }
            files.sort_unstable();
            Ok(files)
        };
        self.path(path).is_dir().then(list)
    }

    fn variable(&self, name: &str) -> Option<Vec<u8>> {
        (self.variable)(name).map(OsString::into_vec)
    }

    fn is_terminal(&self) -> bool {
        self.is_terminal
    }
}

/// The command that a program of this name is.
pub fn named(program: &OsStr) -> Option<&'static str> {
    let name = Path::new(program).file_name()?.to_str()?;
    // Debian's have their versions, as in `FileCheck-22`.
    let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches('-');
    NAMES.into_iter().find(|known| known.eq_ignore_ascii_case(name))
}

/// Runs the command as this process, and returns its exit code.
pub fn main(command: &str, words: Vec<OsString>) -> u8 {
    let outcome = if command == "not" {
        not::run(&words[1..])
    } else {
        let dialect = if words[0].as_bytes().ends_with(b"-19") { Dialect::Llvm19 } else { Dialect::Llvm22 };
        // `io::stdin` takes a descriptor that cannot be read for an empty input.
        let mut stdin: Box<dyn Read> = match io::stdin().as_fd().try_clone_to_owned() {
            Ok(descriptor) => Box::new(fs::File::from(descriptor)),
            Err(_) => Box::new(io::stdin()),
        };
        let mut context = Context {
            directory: Path::new(""),
            stdin: &mut *stdin,
            variable: &|name| std::env::var_os(name),
            is_terminal: io::stderr().is_terminal(),
            dialect,
        };
        context.run(command, &words.into_iter().map(OsString::into_vec).collect::<Vec<_>>())
    };
    // A reader that has gone away changes no verdict.
    io::stdout().write_all(&outcome.stdout).and_then(|()| io::stdout().flush()).ok();
    io::stderr().write_all(&outcome.stderr).ok();
    outcome.code
}
