//! Tells which programs are a FileCheck, `not`, `count` or `split-file` that ours can stand in for.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use whobroke_commands::Dialect;

use crate::process::lock;

const RELEASES: RangeInclusive<u32> = 19..=22;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    Off,
    #[default]
    On,
    /// Both run, and a difference is an error.
    Both,
}

#[derive(Default)]
pub struct StandIns {
    pub mode: Mode,
    pub differences: Mutex<Vec<String>>,
    known: Mutex<HashMap<PathBuf, Option<Dialect>>>,
}

fn is_compiled(path: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start)).is_ok()
        && start != *b"#!"
}

/// A build between releases says `22.0.0git`, and may differ from any of them.
fn dialect(version: &str) -> Option<Dialect> {
    let (_, number) = version.split_once("LLVM version ")?;
    let (major, rest) = number.split_whitespace().next()?.split_once('.')?;
    let major = major.parse().ok().filter(|major| RELEASES.contains(major) && !rest.starts_with('0'))?;
    // The one change to verdicts, in the scope of numeric variables, came after 21 had branched.
    Some(if major < 22 { Dialect::Llvm19 } else { Dialect::Llvm22 })
}

impl StandIns {
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Only FileCheck tells its version, so the others go by the one beside them.
    fn probe(path: &Path, name: &str) -> Option<Dialect> {
        let real = path.canonicalize().ok()?;
        let suffix = real.file_name()?.to_str()?.strip_prefix(name)?;
        let filecheck = real.with_file_name(format!("FileCheck{suffix}"));
        if !is_compiled(&real) || !is_compiled(&filecheck) {
            return None;
        }
        let answer = Command::new(filecheck)
            .arg("--version")
            .env_remove("FILECHECK_OPTS")
            .stdin(Stdio::null())
            .output()
            .ok()?;
        dialect(&String::from_utf8_lossy(&answer.stdout))
    }

    /// A test in a directory named after one of these commands is a test of it, and gets the real one.
    pub fn identify(&self, path: &Path, test: &str) -> Option<(&'static str, Dialect)> {
        let name = whobroke_commands::named(path.as_os_str()).filter(|_| self.mode != Mode::Off)?;
        if test.split('/').any(|part| part == name) {
            return None;
        }
        Some((name, (*lock(&self.known).entry(path.to_owned()).or_insert_with(|| Self::probe(path, name)))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_are_matched() {
        let of = |number: &str| dialect(&format!("Debian LLVM version {number}\n  Optimized build.\n"));
        assert!(of("21.1.7") == Some(Dialect::Llvm19) && of("22.1.8") == Some(Dialect::Llvm22));
        assert!(["18.1.8", "22.0.0git", "23.1.0", ""].map(of).iter().all(Option::is_none));
    }
}
