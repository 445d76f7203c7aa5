//! One directive's pattern: fixed text, or a regex with gaps for the values of variables.

use std::cell::LazyCell;
use std::num::NonZeroU32;
use std::ops::Range;

use whobroke_ere::{Regex, escape};

use crate::Options;
use crate::document::{eat, is_blank, trim_end};
use crate::expression::{self, Term, Unknown};
use crate::number::Format;
use crate::scan::{Complaint, Directive, Kind};
use crate::variables::{self, Variables};

pub enum Value {
    Text(u32),
    /// By its terms.
    Number(Range<u32>, Format),
}

pub struct Gap<'a> {
    /// Its place among the regexes.
    pub at: usize,
    pub source: &'a [u8],
    pub value: Value,
}

#[derive(Clone, Copy)]
pub struct Capture {
    pub is_number: bool,
    pub id: u32,
    pub group: u32,
}

/// The parts of all patterns, one pattern's after another's. A check file may have 100,000.
#[derive(Default)]
pub struct Parts<'a> {
    pub regex: Vec<u8>,
    gaps: Vec<Gap<'a>>,
    captures: Vec<Capture>,
    pub terms: Vec<Term<'a>>,
    templates: Vec<Template>,
    /// It tests whether a regex is valid.
    tester: Regex,
}

/// Which of the parts are one pattern's.
#[derive(Clone, Default)]
pub struct Template {
    pub regex: Range<usize>,
    gaps: Range<u32>,
    captures: Range<u32>,
}

pub struct Pattern<'a> {
    pub directive: Directive<'a>,
    /// Where the check file has it.
    pub text: &'a [u8],
    /// `None` if it is from the command line.
    line: Option<NonZeroU32>,
    /// Which of the templates is its own, from 1. `None` if the text is fixed.
    pub template: Option<NonZeroU32>,
}

fn among<'p, T>(all: &'p [T], range: &Range<u32>) -> &'p [T] {
    &all[range.start as usize..range.end as usize]
}

impl<'a> Parts<'a> {
    pub fn template(&self, pattern: &Pattern) -> Option<&Template> {
        pattern.template.map(|number| &self.templates[number.get() as usize - 1])
    }

    fn add_template(&mut self, template: Template) -> Option<NonZeroU32> {
        self.templates.push(template);
        NonZeroU32::new(self.templates.len() as u32)
    }

    pub fn gaps(&self, pattern: &Pattern) -> &[Gap<'a>] {
        self.template(pattern).map_or(&[], |template| among(&self.gaps, &template.gaps))
    }

    pub fn captures(&self, pattern: &Pattern) -> &[Capture] {
        self.template(pattern).map_or(&[], |template| among(&self.captures, &template.captures))
    }

    /// The regex without its gaps, or the fixed text.
    pub fn example<'p>(&'p self, pattern: &Pattern<'p>) -> &'p [u8] {
        self.template(pattern).map_or(pattern.text, |template| &self.regex[template.regex.clone()])
    }

    /// Appends the gap's value. A text goes through `write`.
    pub fn fill(
        &self,
        gap: &Gap<'a>,
        variables: &Variables,
        write: fn(&[u8], &mut Vec<u8>),
        out: &mut Vec<u8>,
    ) -> Result<(), Vec<Unknown<'a>>> {
        match &gap.value {
            Value::Text(id) => variables.texts[*id as usize]
                .value
                .map(|value| write(value, out))
                .ok_or_else(|| vec![Unknown::Undefined(gap.source)]),
            Value::Number(terms, format) => format
                .write(&expression::value(among(&self.terms, terms), variables)?, out)
                .ok_or_else(|| vec![Unknown::Overflow]),
        }
    }
}

/// How reading a pattern ends badly. LLVM prints each kind in its own way.
pub enum Refusal<'a> {
    Plain(Complaint<'a>),
    /// Each is followed by an empty line.
    Spaced(Vec<Complaint<'a>>),
    /// It exits at once, and with 1.
    Fatal(Complaint<'a>),
}

impl<'a> From<Complaint<'a>> for Refusal<'a> {
    fn from(complaint: Complaint<'a>) -> Self {
        Self::Plain(complaint)
    }
}

/// Where the first `{{` or `[[` is.
fn next_block(text: &[u8]) -> Option<usize> {
    memchr::memchr2_iter(b'{', b'[', text).find(|&at| text.get(at + 1) == Some(&text[at]))
}

/// Where the `]]` is that ends a block whose `[[` has been read.
fn block_end(text: &[u8]) -> Result<Option<usize>, Refusal<'_>> {
    let (mut at, mut depth) = (0, 0);
    while let Some(plain) =
        text.get(at..).and_then(|rest| rest.iter().position(|byte| (b'['..=b']').contains(byte)))
    {
        at += plain;
        match &text[at..] {
            [b']', b']', ..] if depth == 0 => return Ok(Some(at)),
            rest @ [b']', ..] if depth == 0 => {
                return Err(Refusal::Fatal((rest, join!["missing closing \"]\" for regex variable"])));
            }
            [b']', ..] => depth -= 1,
            [b'[', ..] => depth += 1,
            _ => at += 1,
        }
        at += 1;
    }
    Ok(None)
}

/// Adds one pattern to the parts.
struct Reader<'a, 'r> {
    parts: &'r mut Parts<'a>,
    variables: &'r mut Variables<'a>,
    line: Option<u32>,
    first_capture: usize,
    groups: u32,
}

impl<'a> Reader<'a, '_> {
    /// `at` is where a fault in it is reported.
    fn add_regex(&mut self, regex: &[u8], at: &'a [u8]) -> Result<(), Complaint<'a>> {
        if !matches!(regex, b".*" | b".+" | b"[0-9]+" | b"%.*") {
            self.parts
                .tester
                .replace(regex, false)
                .map_err(|error| (at, format!("invalid regex: {error}").into()))?;
            self.groups += self.parts.tester.groups() as u32;
        }
        self.parts.regex.extend_from_slice(regex);
        Ok(())
    }

    fn open(&mut self) {
        self.parts.regex.push(b'(');
        self.groups += 1;
    }

    fn open_capture(&mut self, is_number: bool, id: usize) {
        self.open();
        let (id, own) = (id as u32, &self.parts.captures[self.first_capture..]);
        if let Some(earlier) =
            own.iter().position(|earlier| (earlier.is_number, earlier.id) == (is_number, id))
        {
            self.parts.captures.remove(self.first_capture + earlier);
        }
        self.parts.captures.push(Capture { is_number, id, group: self.groups });
    }

    fn add_number(&mut self, source: &'a [u8], is_old_line: bool) -> Result<(), Refusal<'a>> {
        let block = expression::parse(source, is_old_line, self.line, self.variables, &mut self.parts.terms)
            .map_err(Refusal::Spaced)?;
        block.defines.inspect(|&id| self.open_capture(true, id));
        if block.terms.is_empty() {
            self.add_regex(&block.format.regex(), source)?;
        } else {
            self.parts.gaps.push(Gap {
                at: self.parts.regex.len(),
                source,
                value: Value::Number(block.terms.start as u32..block.terms.end as u32, block.format),
            });
        }
        self.parts.regex.extend(block.defines.map(|_| b')'));
        Ok(())
    }

    /// What stands between `[[` and `]]`.
    fn add_block(&mut self, block: &'a [u8]) -> Result<(), Refusal<'a>> {
        let mut rest = block;
        if eat(&mut rest, "#") {
            return self.add_number(rest, false);
        }
        let name = variables::name(&mut rest);
        let colon = rest.iter().position(|&byte| byte == b':');
        if let Some(blank) = rest[..colon.unwrap_or(rest.len())].iter().position(is_blank) {
            return Err((&rest[blank..], join!["unexpected whitespace"]).into());
        }
        let name = name.map_err(|complaint| Refusal::Spaced(vec![complaint]))?;
        let is_pseudo = name.starts_with(b"@");
        if colon.is_some() {
            if is_pseudo || !eat(&mut rest, ":") {
                return Err((name, join!["invalid name in string variable definition"]).into());
            }
            let id = self.variables.declare_text(name)?;
            self.open_capture(false, id);
            if !rest.is_empty() {
                self.add_regex(rest, rest)?;
            }
            self.parts.regex.push(b')');
            return Ok(());
        }
        if is_pseudo {
            return self.add_number(block, true);
        }
        if !rest.is_empty() {
            return Err((name, join!["invalid name in string variable use"]).into());
        }
        let id = self.variables.text(name) as u32;
        match self.parts.captures[self.first_capture..]
            .iter()
            .find(|capture| !capture.is_number && capture.id == id)
        {
            Some(capture) if capture.group > 9 => {
                return Err((name, join!["Can't back-reference more than 9 variables"]).into());
            }
            Some(capture) => self.parts.regex.extend([b'\\', b'0' + capture.group as u8]),
            None => {
                self.parts.gaps.push(Gap { at: self.parts.regex.len(), source: name, value: Value::Text(id) })
            }
        }
        Ok(())
    }

    fn add(&mut self, mut text: &'a [u8]) -> Result<(), Refusal<'a>> {
        let whole = text;
        let last_bar =
            LazyCell::new(|| memchr::memrchr(b'|', whole).map_or(usize::MAX, |at| whole.len() - at));
        while !text.is_empty() {
            let length = if let Some(rest) = text.strip_prefix(b"{{") {
                let end = rest.windows(2).position(|pair| pair == b"}}");
                let regex = &rest
                    [..end.ok_or_else(|| (text, join!["found start of regex string with no end '}}'"]))?];
                // A bar anywhere further on gets it a group, which counts towards the nine that can be referred to.
                let is_grouped = *last_bar <= text.len();
                is_grouped.then(|| self.open());
                self.add_regex(regex, regex)?;
                self.parts.regex.extend(is_grouped.then_some(b')'));
                regex.len() + 4
            } else if let Some(rest) = text.strip_prefix(b"[[").filter(|rest| !rest.starts_with(b"[")) {
                let end = block_end(rest)?
                    .ok_or_else(|| (text, join!["Invalid substitution block, no ]] found"]))?;
                self.add_block(&rest[..end])?;
                end + 4
            } else {
                let length = next_block(&text[1..]).map_or(text.len(), |at| at + 1);
                escape(&text[..length], &mut self.parts.regex);
                length
            };
            text = &text[length..];
        }
        Ok(())
    }
}

impl<'a> Pattern<'a> {
    pub fn new(directive: Directive<'a>, text: &'a [u8], line: Option<u32>) -> Self {
        Self { directive, text, line: line.and_then(NonZeroU32::new), template: None }
    }

    /// If that fails, it keeps what it has read.
    pub fn parse(
        &mut self,
        options: &Options,
        variables: &mut Variables<'a>,
        parts: &mut Parts<'a>,
    ) -> Result<(), Refusal<'a>> {
        let Directive { prefix, kind, is_literal, .. } = self.directive;
        let is_whole_line = options.match_full_lines && kind != Kind::Not;
        if !options.keeps_margins() {
            self.text = trim_end(self.text);
        }
        if self.text.is_empty() != (kind == Kind::Empty) {
            self.template = parts.add_template(Template::default());
            let what = if kind == Kind::Empty {
                "non-empty check string for empty check"
            } else {
                "empty check string"
            };
            return Err((self.text, join!["found ", what, " with prefix '", prefix, ":'"]).into());
        }
        if kind != Kind::Empty && (is_literal || !(is_whole_line || next_block(self.text).is_some())) {
            return Ok(());
        }
        let (start, end) = match (is_whole_line, options.strict_whitespace) {
            _ if kind == Kind::Empty => ("(\n$)", ""),
            (false, _) => ("", ""),
            (true, true) => ("^", "$"),
            (true, false) => ("^ *", " *$"),
        };
        let (regex, gaps, captures) = (parts.regex.len(), parts.gaps.len() as u32, parts.captures.len());
        parts.regex.extend_from_slice(start.as_bytes());
        let read =
            Reader { parts, variables, line: self.line(), first_capture: captures, groups: 0 }.add(self.text);
        parts.regex.extend_from_slice(if read.is_ok() { end.as_bytes() } else { b"" });
        self.template = parts.add_template(Template {
            regex: regex..parts.regex.len(),
            gaps: gaps..parts.gaps.len() as u32,
            captures: captures as u32..parts.captures.len() as u32,
        });
        read
    }

    pub fn line(&self) -> Option<u32> {
        self.line.map(NonZeroU32::get)
    }

    pub fn kind(&self) -> Kind {
        self.directive.kind
    }
}
