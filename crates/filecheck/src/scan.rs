//! Finds the directives in a check file.

use memchr::memmem::Finder;

use crate::Options;
use crate::document::{eat, offset, trim_start};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Next,
    Same,
    Not,
    Dag,
    Label,
    Empty,
    /// The end of the input, which stands after the last `-NOT` and `-DAG`.
    End,
}

impl Kind {
    /// Whether it moves on in the input. The `-DAG`s and `-NOT`s before it are a part of its step.
    pub fn is_step(self) -> bool {
        !matches!(self, Self::Dag | Self::Not)
    }
}

pub const SUFFIXES: [(&str, Kind); 6] = [
    ("NEXT", Kind::Next),
    ("SAME", Kind::Same),
    ("NOT", Kind::Not),
    ("DAG", Kind::Dag),
    ("LABEL", Kind::Label),
    ("EMPTY", Kind::Empty),
];

#[derive(Clone, Copy)]
pub struct Directive<'a> {
    /// Where the check file has it.
    pub prefix: &'a [u8],
    pub kind: Kind,
    pub count: u32,
    pub is_literal: bool,
}

impl<'a> Directive<'a> {
    pub fn new(prefix: &'a [u8], kind: Kind) -> Self {
        Self { prefix, kind, count: 1, is_literal: false }
    }

    /// Such as `-NEXT`.
    pub fn suffix(&self) -> String {
        let known = SUFFIXES.iter().find(|(_, kind)| *kind == self.kind).map(|(name, _)| *name);
        known.or((self.count > 1).then_some("COUNT")).map(|name| format!("-{name}")).unwrap_or_default()
    }

    pub fn name(&self) -> Vec<u8> {
        if self.kind == Kind::End {
            join!["implicit EOF"]
        } else {
            join![self.prefix, self.suffix(), if self.is_literal { "{LITERAL}" } else { "" }]
        }
    }
}

/// A fault in the check file: where, and what.
pub type Complaint<'a> = (&'a [u8], Vec<u8>);

pub fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

pub enum Head<'a> {
    Good(Directive<'a>),
    BadCount,
    BadNot,
}

/// Reads on from a check prefix, to after the colon or to the fault. `_` counts as `-`.
pub fn head<'a>(prefix: &'a [u8], rest: &mut &'a [u8]) -> Option<Head<'a>> {
    let mut directive = Directive::new(prefix, Kind::Plain);
    if eat(rest, "-") || eat(rest, "_") {
        if eat(rest, "COUNT-") {
            let sign = usize::from(rest.starts_with(b"-"));
            let (digits, after) =
                rest.split_at(sign + rest[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count());
            let Some(count) = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i64>().ok())
            else {
                return Some(Head::BadCount);
            };
            *rest = after;
            if !(1..=i32::MAX.into()).contains(&count) || !matches!(rest, [b':' | b'{', ..]) {
                return Some(Head::BadCount);
            }
            directive.count = count as u32;
        } else {
            let start = *rest;
            directive.kind = SUFFIXES.iter().find(|(name, _)| eat(rest, name))?.1;
            let is_bad = match directive.kind {
                Kind::Not => ["-DAG:", "-NEXT:", "-SAME:", "-EMPTY:"]
                    .iter()
                    .any(|other| rest.starts_with(other.as_bytes())),
                kind => kind != Kind::Label && rest.starts_with(b"-NOT:"),
            };
            if is_bad {
                *rest = start;
                return Some(Head::BadNot);
            }
        }
    }
    if eat(rest, "{") {
        let skip_space = |rest: &mut &[u8]| {
            *rest = &rest[rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count()..]
        };
        while !directive.is_literal || eat(rest, ",") {
            skip_space(rest);
            directive.is_literal = eat(rest, "LITERAL").then_some(true)?;
            skip_space(rest);
        }
        eat(rest, "}").then_some(())?;
    }
    eat(rest, ":").then_some(Head::Good(directive))
}

struct Prefix<'a> {
    finder: Finder<'a>,
    is_comment: bool,
    /// Where it was last found, which may be ahead of the scan.
    next: usize,
}

pub struct Scanner<'a> {
    text: &'a [u8],
    /// The longest first.
    prefixes: Vec<Prefix<'a>>,
    keeps_margins: bool,
    /// How far it has read.
    pub at: usize,
    pub line: u32,
}

impl<'a> Scanner<'a> {
    pub fn new(options: &'a Options, text: &'a [u8]) -> Self {
        let prefix = |(word, is_comment)| {
            let finder = Finder::new(word);
            Prefix { next: finder.find(text).unwrap_or(usize::MAX), finder, is_comment }
        };
        let checks = options.checks().into_iter().map(|word| (word, false));
        let mut prefixes: Vec<Prefix> =
            checks.chain(options.comments().into_iter().map(|word| (word, true))).map(prefix).collect();
        prefixes.sort_by_key(|prefix| usize::MAX - prefix.finder.needle().len());
        Self { text, prefixes, keeps_margins: options.keeps_margins(), at: 0, line: 1 }
    }

    /// The next prefix, and whether it is of a comment.
    fn next_prefix(&mut self) -> Option<(&'a [u8], bool)> {
        for prefix in self.prefixes.iter_mut().filter(|prefix| prefix.next < self.at) {
            prefix.next =
                prefix.finder.find(&self.text[self.at..]).map_or(usize::MAX, |ahead| self.at + ahead);
        }
        let first = self.prefixes.iter().min_by_key(|prefix| prefix.next)?;
        Some((&self.text.get(first.next..)?[..first.finder.needle().len()], first.is_comment))
    }

    /// The next directive with its pattern.
    pub fn next(&mut self) -> Result<Option<(Directive<'a>, &'a [u8])>, Complaint<'a>> {
        while let Some((prefix, is_comment)) = self.next_prefix() {
            let (start, text) = (offset(self.text, prefix), self.text);
            let (skipped, after) = (&text[self.at..start], &text[start + prefix.len()..]);
            self.line += memchr::memchr_iter(b'\n', skipped).count() as u32;
            let mut rest = after;
            let head = match is_comment {
                _ if skipped.last().is_some_and(|&byte| is_in_word(byte)) => None,
                true => eat(&mut rest, ":").then_some(Head::Good(Directive::new(prefix, Kind::Plain))),
                false => head(prefix, &mut rest),
            };
            let Some(head) = head else {
                self.at = offset(text, after) + after.iter().take_while(|&&byte| is_in_word(byte)).count();
                continue;
            };
            if after.starts_with(b"_") {
                return Err((prefix, join!["misspelled directive '", text[start..offset(text, rest)], "'"]));
            }
            // Where the file ends at the colon, LLVM takes all that follows the prefix for the pattern.
            let rest = if rest.is_empty() { after } else { rest };
            let directive = match head {
                Head::Good(directive) => directive,
                Head::BadCount => {
                    return Err((
                        rest,
                        join!["invalid count in -COUNT specification on prefix '", prefix, "'"],
                    ));
                }
                Head::BadNot => return Err((rest, join!["unsupported -NOT combo on prefix '", prefix, "'"])),
            };
            let rest = if self.keeps_margins { rest } else { trim_start(rest) };
            let pattern = &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
            self.at = offset(text, pattern) + pattern.len();
            if !is_comment {
                return Ok(Some((directive, pattern)));
            }
        }
        Ok(None)
    }
}
