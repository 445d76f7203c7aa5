//! The runner's own notes and warnings, on standard error.

use std::cell::Cell;
use std::io::Write;

use crate::options::{Level, Options};

pub struct Voice {
    program: String,
    level: Level,
    debugs: bool,
    pub warnings: Cell<usize>,
}

/// Nothing is to be done if nobody reads it.
pub fn say(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

impl Voice {
    pub fn new(options: &Options) -> Self {
        Self {
            program: options.program.clone(),
            level: options.level,
            debugs: options.debug,
            warnings: Cell::new(0),
        }
    }

    fn tell(&self, is_wanted: bool, kind: &str, message: &str) {
        if is_wanted {
            say(&format!("{}: {kind}: {message}", self.program));
        }
    }

    pub fn debug(&self, message: &str) {
        self.tell(self.debugs, "debug", message);
    }

    pub fn note(&self, message: &str) {
        self.tell(self.level >= Level::Note, "note", message);
    }

    pub fn warn(&self, message: &str) {
        self.warnings.update(|count| count + 1);
        self.tell(self.level >= Level::Warning, "warning", message);
    }
}
