//! POSIX extended regexes on bytes, as LLVM reads them: the leftmost match, the longest from there, and
//! its captures. `.` and `[^…]` do not match a line feed, and `^` and `$` match at each.
//!
//! ```
//! let mut regex = whobroke_ere::Regex::new(b"(v|v1)(1*2)", false).unwrap();
//! let groups = regex.captures(b"mov v12").unwrap().unwrap();
//! assert_eq!(groups, [Some(4..7), Some(4..6), Some(6..7)]);
//! ```
//!
//! `parse` makes a `program` in one pass, and that is all the compiling there is. `search` picks the
//! places worth a try, by the program's literals or with a `scanner`. `walk` tries one, never entering a
//! state twice. `captures` divides a match among the groups, and `backrefs` alone may take exponential time.
//! `lull` finds the rare match that LLVM starts too late.

mod backrefs;
mod bracket;
mod captures;
mod lull;
mod parse;
mod program;
mod scanner;
mod search;
mod walk;

use std::ops::Range;

pub use backrefs::{BUDGET, TooHard};
pub use parse::Error;

/// What each group matched. The first is the whole match.
pub type Groups = [Option<Range<usize>>];

/// It keeps the memory of its searches for the next.
#[derive(Default)]
pub struct Regex {
    program: program::Program,
    memory: search::Memory,
}

impl Regex {
    /// Only ASCII letters have a case.
    pub fn new(pattern: &[u8], ignore_case: bool) -> Result<Self, Error> {
        let mut regex = Self::default();
        regex.replace(pattern, ignore_case).map(|()| regex)
    }

    /// Becomes another regex, which is cheaper than making one. After an error it is the empty one.
    pub fn replace(&mut self, pattern: &[u8], ignore_case: bool) -> Result<(), Error> {
        parse::parse(pattern, ignore_case, &mut self.program)
            .inspect_err(|_| self.program = Default::default())
    }

    /// How many pairs of parentheses it has.
    pub fn groups(&self) -> usize {
        self.program.groups
    }

    pub fn find(&mut self, text: &[u8]) -> Result<Option<Range<usize>>, TooHard> {
        Ok(search::search(&self.program, &mut self.memory, text, false)?.and_then(|groups| groups[0].clone()))
    }

    pub fn captures(&mut self, text: &[u8]) -> Result<Option<&Groups>, TooHard> {
        search::search(&self.program, &mut self.memory, text, true)
    }
}

/// Appends a regex that matches just the text.
pub fn escape(text: &[u8], regex: &mut Vec<u8>) {
    let is_special = |&byte: &u8| parse::SYNTAX[usize::from(byte)] > 0;
    if !text.iter().any(is_special) {
        return regex.extend_from_slice(text);
    }
    for &byte in text {
        if is_special(&byte) {
            regex.push(b'\\');
        }
        regex.push(byte);
    }
}

/// Where the bytes first are. What is sought is mostly near, and found before a searcher could be built.
pub fn find_bytes(text: &[u8], bytes: &[u8]) -> Option<usize> {
    let Some(&first) = bytes.first() else { return Some(0) };
    let near = text.len().min(64);
    // After a line feed and an indent, it is too near even for `memchr`.
    let next = text.iter().take(4).position(|&byte| byte == first);
    let is_start = |&at: &usize| text[at..].starts_with(bytes);
    next.filter(is_start)
        .or_else(|| memchr::memchr_iter(first, &text[..near]).find(is_start))
        .or_else(|| Some(near + memchr::memmem::find(&text[near..], bytes)?))
}
