//! LLVM's FileCheck as a library: the same verdicts, and the same text to the byte.
//!
//! ```
//! use whobroke_filecheck::{File, Options, check};
//!
//! let checks = File::new("a.ll", "; CHECK: add [[R:r[0-9]+]]\n; CHECK-NEXT: ret [[R]]\n");
//! let outcome = check(&Options::default(), checks, File::new("<stdin>", "add r1\nret r2\n"));
//! assert_eq!((outcome.code, outcome.mismatches[0].expected.line), (1, 2));
//! ```
//!
//! `scan` finds the directives, `pattern` and `expression` read each, and `script` orders them. `matcher`
//! runs that over the input, and tells `report`, which writes the diagnostics and keeps what `dump` shows.
//! LLVM's quirks are kept on purpose, and `tests/` compares with its binaries.

/// Joins texts and bytes into bytes.
macro_rules! join {
    ($($part:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$part)),*].concat() };
}

pub mod arguments;
mod command;
mod diff;
mod document;
mod dump;
mod expression;
mod fuzzy;
mod lint;
mod matcher;
mod number;
mod options;
mod pattern;
mod report;
mod scan;
mod script;
mod variables;

use whobroke_model::Mismatch;

pub use command::{Host, run};
pub use options::{Dialect, Dump, Filter, Options};

use crate::document::{Document, Printer};
use crate::script::{Script, Sources};

pub struct File {
    pub name: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn new(name: impl Into<Vec<u8>>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// 0 for a match, 1 for a mismatch, and 2 for a bad check file or no input.
    pub code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub mismatches: Vec<Mismatch>,
}

impl Outcome {
    pub fn failure(code: u8, stderr: Vec<u8>) -> Self {
        Self { code, stderr, ..Self::default() }
    }
}

pub fn check(options: &Options, checks: File, input: File) -> Outcome {
    match options.validate() {
        Ok(()) => check_lazily(options, checks, || options.admit(input)),
        Err(message) => Outcome::failure(2, message),
    }
}

/// The input is read only if the check file is good. Its error is a message.
fn check_lazily(options: &Options, checks: File, input: impl FnOnce() -> Result<File, Vec<u8>>) -> Outcome {
    let (sources, mut printer) = (Sources::new(options, checks), Printer::new(options.colour));
    let (script, variables) = match Script::read(options, &sources, &mut printer) {
        Ok(both) => both,
        Err(code) => return Outcome::failure(code, printer.bytes),
    };
    let mut input = match input() {
        Ok(input) => input,
        Err(message) => return Outcome::failure(2, join![printer.bytes, message]),
    };
    document::fold_blanks(&mut input.bytes, options.strict_whitespace);
    matcher::run(options, &script, variables, &Document::new(&input.name, &input.bytes), printer)
}
