//! Texts with names and lines, and diagnostics that point into them.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::memmem::Finder;
use whobroke_model::ExcerptLine;

pub const BOLD: &str = "\x1b[1m";
pub const RESET: &str = "\x1b[0m";
pub const GREY: &str = "\x1b[0;1;30m";
pub const RED: &str = "\x1b[0;1;31m";
pub const GREEN: &str = "\x1b[0;1;32m";
pub const BLUE: &str = "\x1b[0;1;34m";
pub const MAGENTA: &str = "\x1b[0;1;35m";
pub const CYAN: &str = "\x1b[0;1;36m";
pub const ON_CYAN: &str = "\x1b[0;1;46m";

/// A line that leaves the library as data is cut to this.
const MAX_EXCERPT: usize = 1000;

pub fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_blank(byte)).count()..]
}

pub fn trim_end(text: &[u8]) -> &[u8] {
    &text[..text.len() - text.iter().rev().take_while(|byte| is_blank(byte)).count()]
}

/// Takes the start off the text, if it is there.
pub fn eat(text: &mut &[u8], start: &str) -> bool {
    text.strip_prefix(start.as_bytes()).inspect(|rest| *text = rest).is_some()
}

/// Where a part of the text starts in it.
pub fn offset(text: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr().wrapping_sub(text.as_ptr().addr())
}

/// Takes out the first byte of each such pair, and if its bytes are the same, all but one of their run.
fn squeeze(text: &mut Vec<u8>, pair: [u8; 2]) {
    let (finder, mut kept, mut start) = (Finder::new(&pair), 0, 0);
    while let Some(length) = finder.find(&text[start..]) {
        text.copy_within(start..start + length, kept);
        (kept, start) = (kept + length, start + length + 1);
        while text[start..].starts_with(&pair) {
            start += 1;
        }
    }
    text.drain(kept..start);
}

/// Turns CRLF into LF and, unless `is_strict`, each run of blanks into a space.
pub fn fold_blanks(text: &mut Vec<u8>, is_strict: bool) {
    squeeze(text, *b"\r\n");
    if is_strict {
        return;
    }
    if let Some(first) = memchr::memchr(b'\t', text) {
        text[first..].iter_mut().for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
    }
    squeeze(text, *b"  ");
}

pub struct Document<'a> {
    pub name: &'a [u8],
    pub text: &'a [u8],
    /// Where each line starts. Only a dump or a diff needs them.
    starts: OnceCell<Vec<usize>>,
    /// How many line feeds come before each block. That is enough for a diagnostic, and far less to find.
    counts: OnceCell<Vec<usize>>,
}

impl<'a> Document<'a> {
    pub fn new(name: &'a [u8], text: &'a [u8]) -> Self {
        Self { name, text, starts: OnceCell::new(), counts: OnceCell::new() }
    }

    fn starts(&self) -> &[usize] {
        self.starts.get_or_init(|| {
            [0].into_iter().chain(memchr::memchr_iter(b'\n', self.text).map(|end| end + 1)).collect()
        })
    }

    /// A last line without a line feed counts.
    pub fn lines(&self) -> usize {
        self.starts().len() - usize::from(self.starts().last() == Some(&self.text.len()))
    }

    /// It counts from 1.
    pub fn line_at(&self, at: usize) -> usize {
        const BLOCK: usize = 1024;
        let count = |text| memchr::memchr_iter(b'\n', text).count();
        let counts = self.counts.get_or_init(|| {
            let sums = self.text.chunks(BLOCK).scan(0, |sum, block| {
                *sum += count(block);
                Some(*sum)
            });
            [0].into_iter().chain(sums).collect()
        });
        1 + counts[at / BLOCK] + count(&self.text[at / BLOCK * BLOCK..at])
    }

    /// A line with its line feed; empty past the end.
    pub fn line(&self, number: usize) -> Range<usize> {
        let start = |place| self.starts().get(place).copied().unwrap_or(self.text.len());
        start(number - 1)..start(number)
    }

    /// The line around a place, for which a lone carriage return ends one too.
    fn around(&self, at: usize) -> Range<usize> {
        let start = memchr::memrchr2(b'\n', b'\r', &self.text[..at]).map_or(0, |before| before + 1);
        start..memchr::memchr2(b'\n', b'\r', &self.text[at..]).map_or(self.text.len(), |length| at + length)
    }

    /// Line and column, both from 1.
    pub fn position(&self, at: usize) -> (usize, usize) {
        (
            self.line_at(at),
            at - memchr::memrchr2(b'\n', b'\r', &self.text[..at]).map_or(0, |before| before + 1) + 1,
        )
    }

    pub fn excerpt(&self, at: usize) -> ExcerptLine {
        let text = &self.text[self.around(at)];
        ExcerptLine {
            line: self.line_at(at) as u64,
            text: String::from_utf8_lossy(&text[..text.len().min(MAX_EXCERPT)]).into_owned(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    Warning,
    Note,
    Remark,
}

pub struct Printer {
    pub bytes: Vec<u8>,
    pub has_colour: bool,
}

impl Printer {
    pub fn new(has_colour: bool) -> Self {
        Self { bytes: Vec::new(), has_colour }
    }

    pub fn write(&mut self, text: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(text.as_ref());
    }

    pub fn repeat(&mut self, byte: u8, count: usize) {
        self.bytes.resize(self.bytes.len() + count, byte);
    }

    pub fn switch(&mut self, colour: &str) {
        if self.has_colour {
            self.write(colour);
        }
    }

    pub fn paint(&mut self, colour: &str, text: impl AsRef<[u8]>) {
        self.switch(colour);
        self.write(text);
        self.switch(RESET);
    }

    /// The message, the line, and a caret at the start of the range with tildes under the rest.
    pub fn diagnose(
        &mut self,
        document: &Document,
        range: Range<usize>,
        level: Level,
        message: impl AsRef<[u8]>,
    ) {
        let ((line, column), around) = (document.position(range.start), document.around(range.start));
        let (colour, label) = match level {
            Level::Error => (RED, "error: "),
            Level::Warning => (MAGENTA, "warning: "),
            Level::Note => (GREY, "note: "),
            Level::Remark => (BLUE, "remark: "),
        };
        self.paint(BOLD, join![document.name, format!(":{line}:{column}: ")]);
        self.paint(colour, label);
        self.paint(BOLD, join![message, "\n"]);
        let text = &document.text[around.clone()];
        let mut carets = vec![b' '; column - 1];
        carets.push(b'^');
        carets.resize((range.end.min(around.end) - around.start).max(column), b'~');
        self.write(with_tabs_spread(text, text));
        // Columns would not line up.
        if text.is_ascii() {
            self.paint(GREEN, with_tabs_spread(&carets, text));
        }
    }
}

/// The line, with each byte repeated up to the next tab stop where `source` has a tab.
fn with_tabs_spread(line: &[u8], source: &[u8]) -> Vec<u8> {
    if !source.contains(&b'\t') {
        return join![line, "\n"];
    }
    let mut spread = Vec::with_capacity(line.len() + 1);
    for (place, &byte) in line.iter().enumerate() {
        if source.get(place) == Some(&b'\t') {
            spread.resize(spread.len() / 8 * 8 + 8, if byte == b'\t' { b' ' } else { byte });
        } else {
            spread.push(byte);
        }
    }
    spread.push(b'\n');
    spread
}

/// As a C string has it.
pub fn escaped(text: &[u8]) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        b'\\' | b'"' => vec![b'\\', byte],
        b'\t' => join!["\\t"],
        b'\n' => join!["\\n"],
        b' '..=b'~' => vec![byte],
        _ => format!("\\{byte:03o}").into(),
    };
    text.iter().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_runs_is_folding_byte_by_byte() {
        let mut chance = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text: Vec<u8> =
                (0..chance.usize(..40)).map(|_| b"  \t\r\nab!\x89\xa0\x08"[chance.usize(..11)]).collect();
            let kept = (0..text.len()).filter(|&at| !text[at..].starts_with(b"\r\n"));
            let mut expected: Vec<u8> =
                kept.map(|at| if is_blank(&text[at]) { b' ' } else { text[at] }).collect();
            expected.dedup_by(|a, b| *a == b' ' && *b == b' ');
            fold_blanks(&mut text, false);
            assert_eq!(text, expected);
        }
    }
}
