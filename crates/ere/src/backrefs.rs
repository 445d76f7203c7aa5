//! Matching with back-references, by plain backtracking. What a state leads to depends on the captures,
//! so none can be ruled out for having been tried.

use std::ops::Range;

use crate::Groups;
use crate::program::{Look, Op, Program, UNBOUNDED};

/// How many steps one search may take.
pub const BUDGET: u64 = 200_000_000;

/// How many back-references to an empty capture LLVM lets one way pass.
const MAX_EMPTY: usize = 101;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("matching its back-references takes over {BUDGET} steps; use fewer or narrower wildcards")]
pub struct TooHard;

enum Undo {
    /// Try from each of these places, the last first.
    Try {
        pc: usize,
        depth: usize,
        first: usize,
        last: usize,
    },
    Mark(usize, Option<usize>),
}

pub(crate) struct Backtracker<'a> {
    program: &'a Program,
    text: &'a [u8],
    steps: u64,
    undo: Vec<Undo>,
    /// The start and end of each group. In place of the whole match's start, how many back-references were empty.
    marks: Vec<Option<usize>>,
    /// For each depth of loops, where the last round began. An empty round ends its loop. LLVM does
    /// not restore these when it backtracks, and that changes what matches.
    rounds: Vec<usize>,
}

impl<'a> Backtracker<'a> {
    pub fn new(program: &'a Program, text: &'a [u8]) -> Self {
        Self { program, text, steps: 0, undo: Vec::new(), marks: Vec::new(), rounds: Vec::new() }
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), TooHard> {
        self.steps += steps as u64;
        if self.steps > BUDGET { Err(TooHard) } else { Ok(()) }
    }

    /// Whether it matches just this part of the text. If so, `groups` gets the captures of the greediest way.
    pub fn exactly(&mut self, part: Range<usize>, groups: &mut Groups) -> Result<bool, TooHard> {
        self.marks.clear();
        self.marks.resize(2 * self.program.groups + 2, None);
        self.undo.push(Undo::Try { pc: 0, depth: 0, first: part.start, last: part.start });
        while let Some(undo) = self.undo.pop() {
            self.spend(1)?;
            match undo {
                Undo::Mark(place, old) => self.marks[place] = old,
                Undo::Try { pc, depth, first, last } => {
                    self.undo.extend((last > first).then(|| Undo::Try { pc, depth, first, last: last - 1 }));
                    if self.follow(pc, depth, last, part.end) == Some(part.end) {
                        for (group, pair) in groups.iter_mut().zip(self.marks.chunks(2)) {
                            *group = pair[0].zip(pair[1]).map(|(start, end)| start..end);
                        }
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    fn begin_round(&mut self, depth: usize, at: usize) {
        self.rounds.resize(self.rounds.len().max(depth + 1), 0);
        self.rounds[depth] = at;
    }

    fn mark(&mut self, place: usize, at: usize) {
        self.undo.push(Undo::Mark(place, self.marks[place].replace(at)));
    }

    fn follow(&mut self, mut pc: usize, mut depth: usize, mut at: usize, limit: usize) -> Option<usize> {
        let (program, text) = (self.program, &self.text[..limit]);
        let after = |at: usize, bytes: &[u8]| text[at..].starts_with(bytes).then_some(at + bytes.len());
        while let Some(op) = program.ops.get(pc) {
            self.steps += 1;
            match *op {
                Op::Text(ref bytes) => at = after(at, &program.bytes[bytes.clone()])?,
                Op::Run { ref set, min, max, .. } => {
                    let (first, last) = (at + usize::from(min), at + set.span(&text[at..], max));
                    self.steps += (last - at) as u64 / 4;
                    if max == UNBOUNDED && last + 1 >= first {
                        self.begin_round(depth + 1, last);
                    }
                    self.undo.extend((last > first).then(|| Undo::Try {
                        pc: pc + 1,
                        depth,
                        first,
                        last: last - 1,
                    }));
                    at = (last >= first).then_some(last)?;
                }
                // Here LLVM sees no line after a last line feed.
                Op::Look(Look::LineStart) if at > 0 && at == self.text.len() => return None,
                Op::Look(look) => look.holds(self.text, at).then_some(())?,
                Op::Open(group) => self.mark(2 * group, at),
                Op::Close(group) => self.mark(2 * group + 1, at),
                Op::Back { group, skip } => {
                    let captured = text.get(self.marks[2 * group]?..self.marks[2 * group + 1]?)?;
                    if captured.is_empty() {
                        let empty = self.marks[0].unwrap_or(0) + 1;
                        (empty <= MAX_EMPTY).then(|| self.mark(0, empty))?;
                    }
                    at = after(at, captured)?;
                    pc += skip;
                }
                Op::Either { second, .. } => {
                    self.undo.push(Undo::Try { pc: pc + second, depth, first: at, last: at })
                }
                Op::Jump(ahead) => pc += ahead - 1,
                Op::Loop(_) => {
                    depth += 1;
                    self.begin_round(depth, at);
                }
                Op::Again { .. } if self.rounds[depth] == at => depth -= 1,
                Op::Again { back, .. } => {
                    self.rounds[depth] = at;
                    self.undo.push(Undo::Try { pc: pc + 1, depth: depth - 1, first: at, last: at });
                    pc -= back + 1;
                }
            }
            pc += 1;
        }
        Some(at)
    }
}
