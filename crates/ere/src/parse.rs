//! Reads a regex. What is refused, and in which words, is as in LLVM.

use std::ops::Range;

use crate::program::{Look, Op, Program, Set, UNBOUNDED};

const MAX_COUNT: u16 = 255;
const MAX_DEPTH: usize = 250;
/// Counts multiply a regex.
const MAX_OPS: usize = 200_000;
/// How many states LLVM holds in one word, besides the two at the ends.
const SMALL: usize = 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid collating element")]
    Collation,
    #[error("invalid character class")]
    Class,
    #[error("trailing backslash (\\)")]
    Backslash,
    #[error("invalid backreference number")]
    Backref,
    #[error("brackets ([ ]) not balanced")]
    Brackets,
    #[error("parentheses not balanced")]
    Parentheses,
    #[error("braces not balanced")]
    Braces,
    #[error("invalid repetition count(s)")]
    Count,
    #[error("invalid character range")]
    Range,
    #[error("repetition-operator operand invalid")]
    Operand,
    #[error("empty (sub)expression")]
    Empty,
    #[error("it nests over {MAX_DEPTH} deep, or its counts multiply to over {MAX_OPS} parts")]
    TooLarge,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// For each byte, 2 if it has a meaning by itself, and 1 if it closes something.
pub(crate) const SYNTAX: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 128 {
        table[byte as usize] = match byte {
            b'(' | b')' | b'^' | b'$' | b'|' | b'*' | b'+' | b'?' | b'.' | b'[' | b'\\' | b'{' => 2,
            b']' | b'}' => 1,
            _ => 0,
        };
        byte += 1;
    }
    table
};

fn is_repeat(text: &[u8]) -> bool {
    matches!(text, [b'*' | b'+' | b'?', ..] | [b'{', b'0'..=b'9', ..])
}

pub(crate) struct Parser<'a> {
    pub rest: &'a [u8],
    pub ignore_case: bool,
    program: &'a mut Program,
    /// A byte may be added to the last operation.
    is_text_open: bool,
    /// The operations inside each of the first nine groups that has closed, if the regex may refer to one,
    /// and their states.
    bodies: Vec<(usize, Vec<Op>, usize)>,
    may_refer: bool,
    /// How many states LLVM would have made so far.
    states: usize,
    /// How many `^` and `$` have been read.
    anchors: [usize; 2],
}

pub(crate) fn parse(pattern: &[u8], ignore_case: bool, program: &mut Program) -> Result<()> {
    program.ops.clear();
    program.bytes.clear();
    (program.groups, program.slots, program.has_backrefs) = (0, 0, false);
    let may_refer =
        memchr::memchr_iter(b'\\', pattern).any(|at| pattern.get(at + 1).is_some_and(u8::is_ascii_digit));
    let mut parser = Parser {
        rest: pattern,
        ignore_case,
        program,
        is_text_open: false,
        bodies: Vec::new(),
        may_refer,
        states: 0,
        anchors: [0; 2],
    };
    parser.branches(0)?;
    let (written, is_small) = (parser.anchors, parser.states <= SMALL);
    let copies =
        |wanted| program.ops.iter().filter(|op| matches!(op, Op::Look(look) if *look == wanted)).count();
    let [starts, ends] =
        if is_small && written != [0; 2] { [Look::LineStart, Look::LineEnd].map(copies) } else { [0; 2] };
    (program.is_small, program.ration) =
        (is_small, (starts > written[0] || ends > written[1]).then_some(written));
    let kinds_of_ways = 2 + program.ration.map_or(0, |_| starts + ends);
    program.is_straight = program.ration.is_none();
    for op in &mut program.ops {
        program.is_straight &= match &*op {
            Op::Look(look) => !look.is_of_words(),
            other => matches!(other, Op::Text(_) | Op::Run { .. } | Op::Open(_) | Op::Close(_)),
        };
        let (slot, count) = match op {
            Op::Run { min, max, slot, .. } if min != max => (slot, 1),
            Op::Either { slot, .. } | Op::Again { slot, .. } => (slot, kinds_of_ways),
            _ => continue,
        };
        *slot = program.slots as u32;
        program.slots += count;
    }
    Ok(())
}

impl Parser<'_> {
    pub fn eat(&mut self, start: &[u8]) -> bool {
        self.rest.strip_prefix(start).inspect(|rest| self.rest = rest).is_some()
    }

    fn push(&mut self, op: Op) {
        self.is_text_open = false;
        self.program.ops.push(op);
    }

    fn branches(&mut self, depth: usize) -> Result<()> {
        let mut jumps = Vec::new();
        loop {
            let start = self.program.ops.len();
            while self.rest.first().is_some_and(|&next| next != b'|' && (next != b')' || depth == 0)) {
                self.piece(depth)?;
            }
            let length = self.program.ops.len() - start;
            if length == 0 {
                return Err(Error::Empty);
            }
            if !self.eat(b"|") {
                break;
            }
            self.program.ops.insert(start, Op::Either { second: length + 2, slot: 0 });
            self.states += if jumps.is_empty() { 4 } else { 2 };
            jumps.push(self.program.ops.len());
            self.push(Op::Jump(0));
        }
        let end = self.program.ops.len();
        jumps.into_iter().for_each(|pc| self.program.ops[pc] = Op::Jump(end - pc));
        Ok(())
    }

    fn look(&mut self, look: Look) {
        self.states += 1;
        self.anchors[0] += usize::from(look == Look::LineStart);
        self.anchors[1] += usize::from(look == Look::LineEnd);
        self.push(Op::Look(look));
    }

    fn is_at_repeat(&self) -> bool {
        is_repeat(self.rest)
    }

    fn text(&mut self, bytes: &[u8]) {
        let start = self.program.bytes.len();
        self.states += bytes.len();
        self.program.bytes.extend_from_slice(bytes);
        match self.program.ops.last_mut() {
            Some(Op::Text(last)) if self.is_text_open => last.end += bytes.len(),
            _ => self.push(Op::Text(start..start + bytes.len())),
        }
        self.is_text_open = true;
    }

    fn one_of(&mut self, set: Set) -> Result<()> {
        self.states += 1;
        let (min, max) = self.counts(1)?.unwrap_or((1, 1));
        if max > 0 {
            self.push(Op::Run { set, min, max, slot: 0 });
        }
        Ok(())
    }

    fn byte(&mut self, byte: u8) -> Result<()> {
        if self.ignore_case && byte.is_ascii_alphabetic() {
            return self.one_of(Set::of(byte).in_both_cases());
        }
        if self.is_at_repeat() {
            return self.one_of(Set::of(byte));
        }
        self.text(&[byte]);
        Ok(())
    }

    /// An atom and its count.
    fn piece(&mut self, depth: usize) -> Result<()> {
        // The last of a run of plain bytes may have a count.
        let plain = if self.ignore_case {
            0
        } else {
            self.rest.iter().position(|&byte| SYNTAX[usize::from(byte)] == 2).unwrap_or(self.rest.len())
        };
        let plain = plain - usize::from(plain > 0 && is_repeat(&self.rest[plain..]));
        if plain > 0 {
            let (bytes, rest) = self.rest.split_at(plain);
            self.rest = rest;
            self.text(bytes);
            return Ok(());
        }
        if self.is_at_repeat() {
            return Err(Error::Operand);
        }
        let (start, states, byte) = (self.program.ops.len(), self.states, self.rest[0]);
        self.rest = &self.rest[1..];
        match byte {
            b'(' => self.group(depth + 1)?,
            b')' => return Err(Error::Parentheses),
            b'^' if self.is_at_repeat() => return Err(Error::Operand),
            b'^' => self.look(Look::LineStart),
            b'$' => self.look(Look::LineEnd),
            b'.' => return self.one_of(Set::DOT),
            b'[' if self.eat(b"[:<:]]") => self.look(Look::WordStart),
            b'[' if self.eat(b"[:>:]]") => self.look(Look::WordEnd),
            b'[' => return self.bracket().and_then(|set| self.one_of(set)),
            b'\\' => match *self.rest.split_off_first().ok_or(Error::Backslash)? {
                digit @ b'1'..=b'9' => self.refer(usize::from(digit - b'0'))?,
                other => return self.byte(other),
            },
            other => return self.byte(other),
        }
        match self.counts(self.states - states)? {
            Some((min, max)) => self.repeat(start, min, max),
            None => Ok(()),
        }
    }

    fn group(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::TooLarge);
        }
        self.program.groups += 1;
        let (group, start, states) = (self.program.groups, self.program.ops.len() + 1, self.states);
        self.push(Op::Open(group));
        if self.rest.first().ok_or(Error::Parentheses)? != &b')' {
            self.branches(depth)?;
        }
        if self.may_refer && group <= 9 {
            self.bodies.push((group, self.program.ops[start..].to_vec(), self.states - states));
        }
        self.states += 2;
        self.push(Op::Close(group));
        self.eat(b")").then_some(()).ok_or(Error::Parentheses)
    }

    fn refer(&mut self, group: usize) -> Result<()> {
        let (_, body, states) =
            self.bodies.iter().find(|(number, ..)| *number == group).ok_or(Error::Backref)?.clone();
        self.states += states + 2;
        self.push(Op::Back { group, skip: body.len() });
        self.program.ops.extend(body);
        self.program.has_backrefs = true;
        if self.program.ops.len() > MAX_OPS { Err(Error::TooLarge) } else { Ok(()) }
    }

    fn number(&mut self) -> Result<u16> {
        let mut number = 0;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            (number, self.rest) = (number * 10 + u16::from(digit - b'0'), rest);
            if number > MAX_COUNT {
                return Err(Error::Count);
            }
        }
        Ok(number)
    }

    /// Reads the count, if any, of an atom with so many states.
    fn counts(&mut self, states: usize) -> Result<Option<(u16, u16)>> {
        if !self.is_at_repeat() {
            return Ok(None);
        }
        let is_star = self.rest[0] == b'*';
        let (min, max) = match self.rest.split_off_first() {
            Some(b'*') => (0, UNBOUNDED),
            Some(b'+') => (1, UNBOUNDED),
            Some(b'?') => (0, 1),
            _ => {
                let min = self.number()?;
                let max = match self.eat(b",") {
                    true if self.rest.first().is_some_and(u8::is_ascii_digit) => self.number()?,
                    true => UNBOUNDED,
                    false => min,
                };
                if min > max || !self.eat(b"}") {
                    return Err(if min > max || self.rest.contains(&b'}') {
                        Error::Count
                    } else {
                        Error::Braces
                    });
                }
                (min, max)
            }
        };
        // A loop takes two more states, and each optional copy four, but that of a star only two.
        let (copies, loops) = if max == UNBOUNDED { (min.max(1), 1) } else { (max, 0) };
        let more = 2 * loops + if is_star { 2 } else { 4 } * usize::from(copies - min);
        self.states = self.states - states + states * usize::from(copies) + more;
        if self.is_at_repeat() { Err(Error::Operand) } else { Ok(Some((min, max))) }
    }

    fn make_optional(&mut self, part: Range<usize>) {
        self.program.ops.insert(part.start, Op::Either { second: part.len() + 2, slot: 0 });
        self.push(Op::Jump(1));
    }

    /// Spells out the count of the operations from `start` on. The copies that must match come first
    /// and last, with the optional ones between, which decides what a repeated group captures.
    fn repeat(&mut self, start: usize, min: u16, max: u16) -> Result<()> {
        let body = self.program.ops.split_off(start);
        let copies = if max == UNBOUNDED { min.max(1) } else { max };
        if start + (body.len() + 2) * usize::from(copies) > MAX_OPS {
            return Err(Error::TooLarge);
        }
        for copy in 1..=copies {
            let (at, is_loop) = (self.program.ops.len(), copy == copies && max == UNBOUNDED);
            self.program.ops.extend(is_loop.then_some(Op::Loop(body.len() + 1)));
            self.program.ops.extend_from_slice(&body);
            self.program.ops.extend(is_loop.then_some(Op::Again { back: body.len(), slot: 0 }));
            if (min..copies).contains(&copy) {
                self.make_optional(at..self.program.ops.len());
            }
        }
        if min == 0 && max > 0 {
            self.make_optional(start..self.program.ops.len());
        }
        Ok(())
    }
}
