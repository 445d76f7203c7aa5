//! A regex as a flat list of operations. Distances are relative, so a part can be copied.

use std::ops::Range;

pub(crate) const UNBOUNDED: u16 = u16::MAX;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Set([u64; 4]);

impl Set {
    pub const DOT: Self = Self([!(1 << b'\n'), !0, !0, !0]);

    pub fn of(byte: u8) -> Self {
        let mut set = Self::default();
        set.add(byte);
        set
    }

    pub fn add(&mut self, byte: u8) {
        self.0[usize::from(byte >> 6)] |= 1 << (byte & 63);
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 6)] >> (byte & 63) & 1 == 1
    }

    pub fn in_both_cases(mut self) -> Self {
        const CAPITALS: u64 = 0x07ff_fffe;
        self.0[1] |= (self.0[1] & CAPITALS) << 32 | (self.0[1] >> 32) & CAPITALS;
        self
    }

    /// All other bytes but the line feed.
    pub fn negated(self) -> Self {
        Self(std::array::from_fn(|word| !self.0[word] & Self::DOT.0[word]))
    }

    /// How many bytes at the start of the text are in it, up to `most`.
    pub fn span(&self, text: &[u8], most: u16) -> usize {
        let text = if most == UNBOUNDED { text } else { &text[..text.len().min(most.into())] };
        let end = if *self == Self::DOT {
            memchr::memchr(b'\n', text)
        } else {
            text.iter().position(|&byte| !self.has(byte))
        };
        end.unwrap_or(text.len())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Look {
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
}

impl Look {
    pub fn is_of_words(self) -> bool {
        matches!(self, Self::WordStart | Self::WordEnd)
    }

    pub fn holds(self, text: &[u8], at: usize) -> bool {
        let (before, after) = (text[..at].last(), text.get(at));
        let is_word =
            |byte: Option<&u8>| byte.is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match self {
            Self::LineStart => before.is_none_or(|&byte| byte == b'\n'),
            Self::LineEnd => after.is_none_or(|&byte| byte == b'\n'),
            Self::WordStart => !is_word(before) && is_word(after),
            Self::WordEnd => is_word(before) && !is_word(after),
        }
    }
}

/// The anchors that a way has passed since its last byte.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Passed {
    /// It stays 0 unless the program has a `ration`.
    lines: u8,
    has_word_edge: bool,
}

impl Passed {
    /// Which of an operation's slots is for ways like this.
    pub fn slot(self) -> u32 {
        if self.has_word_edge { 1 } else { u32::from(self.lines) + u32::from(self.lines > 0) }
    }
}

#[derive(Clone)]
pub(crate) enum Op {
    /// These of the program's bytes.
    Text(Range<usize>),
    Run {
        set: Set,
        min: u16,
        max: u16,
        slot: u32,
    },
    Look(Look),
    Open(usize),
    Close(usize),
    /// A back-reference. The operations that it skips are a copy of the group's, and stand in for it
    /// where captures are not tracked.
    Back {
        group: usize,
        skip: usize,
    },
    /// Goes on, or else to the second branch. The first branch ends in a `Jump` over the second.
    Either {
        second: usize,
        slot: u32,
    },
    Jump(usize),
    /// Opens what is matched at least once. Its `Again` is so far ahead.
    Loop(usize),
    Again {
        back: usize,
        slot: u32,
    },
}

#[derive(Default)]
pub(crate) struct Program {
    pub ops: Vec<Op>,
    pub bytes: Vec<u8>,
    pub groups: usize,
    /// Each operation that chooses has slots, in which a walk notes where it has been.
    pub slots: usize,
    /// It has only texts, runs and line anchors. Of any two ways in which such a regex matches from one
    /// place, taking each boundary from the one that has it later is a third. So the greediest way
    /// is also the longest, and has the right captures.
    pub is_straight: bool,
    pub has_backrefs: bool,
    /// LLVM holds its states in one word, and then passes only one anchor in each of its steps.
    pub is_small: bool,
    /// How many such steps LLVM takes at the start of a line and at the end: one for each `^` and `$` as
    /// written. `None` if that is enough, as it is unless a count or a back-reference has copied one.
    pub ration: Option<[usize; 2]>,
}

impl Program {
    /// Takes a way past an anchor, if LLVM would. At each place that tests line anchors and then, in one
    /// step, word edges. So `[[:>:]]$` never matches, and nor do `(^){2}` and `[[:<:]][[:<:]]` if they are small.
    pub fn pass(&self, look: Look, text: &[u8], at: usize, passed: Passed) -> Option<Passed> {
        look.holds(text, at).then_some(())?;
        if look.is_of_words() {
            return (!passed.has_word_edge || !self.is_small)
                .then_some(Passed { lines: 0, has_word_edge: true });
        }
        (!passed.has_word_edge).then_some(())?;
        let Some([starts, ends]) = self.ration else { return Some(passed) };
        let steps = starts * usize::from(Look::LineStart.holds(text, at))
            + ends * usize::from(Look::LineEnd.holds(text, at));
        (usize::from(passed.lines) < steps).then_some(Passed { lines: passed.lines + 1, ..passed })
    }

    /// Where the choice, the loop or the single operation at `pc` ends.
    #[inline]
    pub fn end_of(&self, pc: usize) -> usize {
        match self.ops[pc] {
            Op::Either { second, .. } => match self.ops[pc + second - 1] {
                Op::Jump(ahead) => pc + second - 1 + ahead,
                _ => unreachable!("a first branch ends in a jump"),
            },
            Op::Loop(ahead) => pc + ahead + 1,
            Op::Back { skip, .. } => pc + skip + 1,
            _ => pc + 1,
        }
    }

    pub fn takes_line_feed(&self, op: &Op) -> bool {
        match op {
            Op::Text(bytes) => self.bytes[bytes.clone()].contains(&b'\n'),
            Op::Run { set, .. } => set.has(b'\n'),
            _ => false,
        }
    }
}
