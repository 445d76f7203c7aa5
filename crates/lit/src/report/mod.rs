//! What a run tells: as it goes, at its end, and in files.

mod causes;
pub mod console;
pub mod farm;
mod files;
mod histogram;
pub mod inventory;
pub mod summary;

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

pub use causes::print as print_causes;
pub use files::{Kind, write};
pub use histogram::print as print_histogram;

use crate::outcome::Outcome;
use crate::suite::Test;

/// Holds the output of tests that have ended, so that memory need not.
#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    length: u64,
}

pub struct Row<'a> {
    pub test: Cow<'a, Test>,
    /// Its output is in the spool, unless that could not be written.
    pub outcome: Outcome,
    pub spooled: (u64, usize),
    pub was_selected: bool,
}

impl Spool {
    pub fn keep(&mut self, row: &mut Row) {
        let output = &mut row.outcome.output;
        if output.is_empty() {
            return;
        }
        self.file = self.file.take().or_else(|| tempfile::tempfile().ok());
        if self.file.as_ref().is_some_and(|file| file.write_all_at(output.as_bytes(), self.length).is_ok()) {
            row.spooled = (self.length, std::mem::take(output).len());
            self.length += row.spooled.1 as u64;
        }
    }

    pub fn output(&self, row: &Row) -> String {
        let mut bytes = vec![0; row.spooled.1];
        match self
            .file
            .as_ref()
            .filter(|_| !bytes.is_empty())
            .map(|file| file.read_exact_at(&mut bytes, row.spooled.0))
        {
            Some(Ok(())) => String::from_utf8_lossy(&bytes).into_owned(),
            Some(Err(error)) => format!("The test's output was lost: {error}\n"),
            None => row.outcome.output.clone(),
        }
    }
}

/// A reader that has gone away changes no verdict.
pub fn print(text: &str) {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).ok();
}

fn stars(count: usize) -> String {
    "*".repeat(count)
}
