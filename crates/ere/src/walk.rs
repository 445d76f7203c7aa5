//! Follows a program through a text, greediest way first, and never from the same state twice. That
//! bounds the work by the size of the program times that of the text.

use std::ops::{ControlFlow, Range};

use crate::program::{Op, Passed, Program, Set, UNBOUNDED};

/// Where an operation has been entered: a bit for each slot and place.
#[derive(Default)]
struct Visited {
    /// The first place. It is a multiple of 64.
    base: usize,
    slots: usize,
    words: Vec<u64>,
}

impl Visited {
    fn word(&mut self, slot: u32, at: usize) -> &mut u64 {
        let block = (at - self.base) / 64;
        if block * self.slots >= self.words.len() {
            self.words.resize((block + 1) * self.slots, 0);
        }
        &mut self.words[block * self.slots + slot as usize]
    }

    /// Returns whether it is the first time.
    fn enter(&mut self, slot: u32, at: usize) -> bool {
        let (word, bit) = (self.word(slot, at), 1 << (at % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }

    /// Enters each place from `at` on that a run of the set leads to, up to one that has been entered.
    /// Returns the last, if any.
    fn run(&mut self, slot: u32, set: &Set, text: &[u8], mut at: usize) -> Option<usize> {
        let mut last = None;
        loop {
            let (word, bit) = (self.word(slot, at), at % 64);
            let free = ((*word >> bit).trailing_zeros() as usize).min(64 - bit);
            if free == 0 {
                return last;
            }
            let length = set.span(&text[at..], free as u16);
            let places = free.min(length + 1);
            *word |= u64::MAX >> (64 - places) << bit;
            last = Some(at + places - 1);
            if length < free {
                return last;
            }
            at += free;
        }
    }
}

/// A way that is still to be tried from each of these places, the last first.
struct Pending {
    pc: usize,
    first: usize,
    last: usize,
    anchors: Anchors,
}

/// Where a way last passed an anchor, and what it passed there.
type Anchors = (usize, Passed);

#[derive(Default)]
pub(crate) struct Trail {
    visited: Visited,
    pending: Vec<Pending>,
    /// The start and end of each group on the last way. Only a straight program has no stale ones.
    pub marks: Vec<usize>,
}

pub(crate) struct Walker<'a> {
    pub program: &'a Program,
    pub text: &'a [u8],
    pub trail: &'a mut Trail,
}

impl<'a> Walker<'a> {
    pub fn new(program: &'a Program, text: &'a [u8], trail: &'a mut Trail) -> Self {
        trail.visited.slots = program.slots;
        trail.marks.resize(2 * program.groups + 2, 0);
        let mut walker = Self { program, text, trail };
        walker.restart(0);
        walker
    }

    /// Forgets all states. No walk may then start before `at`.
    pub fn restart(&mut self, at: usize) {
        self.trail.visited.words.clear();
        self.trail.visited.base = at / 64 * 64;
    }

    /// Forgets the states before `at`, if they are all there are.
    pub fn advance(&mut self, at: usize) {
        let Visited { base, slots, words } = &self.trail.visited;
        if (at - base) / 64 * slots >= words.len() {
            self.restart(at);
        }
    }

    /// Every place up to `limit` where the operations can end, the furthest first.
    pub fn ends(&mut self, ops: Range<usize>, at: usize, limit: usize) -> Vec<usize> {
        let mut ends = Vec::new();
        self.restart(at);
        self.walk(ops, at, limit, |end| {
            ends.push(end);
            ControlFlow::Continue(())
        });
        ends.sort_unstable_by(|a, b| b.cmp(a));
        ends.dedup();
        ends
    }

    /// Whether they can end just at `limit`, other than through states that were tried before.
    pub fn reaches(&mut self, ops: Range<usize>, at: usize, limit: usize) -> bool {
        self.walk(ops, at, limit, |end| {
            if end == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    /// Calls `arrive` with the end of each way, until that breaks. Returns whether it did.
    pub fn walk(
        &mut self,
        ops: Range<usize>,
        at: usize,
        limit: usize,
        mut arrive: impl FnMut(usize) -> ControlFlow<()>,
    ) -> bool {
        self.trail.pending.clear();
        let mut next = (ops.start, at, Anchors::default());
        loop {
            if self.follow(next, ops.end, limit).is_some_and(|end| arrive(end).is_break()) {
                return true;
            }
            let Some(way) = self.trail.pending.last_mut() else { return false };
            // Only a place where the next text starts is worth going back to.
            let mut ahead = self.program.ops[way.pc..ops.end].iter();
            if let Some(Op::Text(bytes)) = ahead.find(|op| !matches!(op, Op::Open(_) | Op::Close(_))) {
                let wanted = &self.program.bytes[bytes.clone()];
                let (first, last) = (wanted[0], wanted[wanted.len() - 1]);
                let firsts = &self.text[way.first..];
                let lasts = firsts.get(wanted.len() - 1..).unwrap_or_default();
                let count = lasts.len().min(way.last - way.first + 1);
                let mut places = firsts[..count].iter().zip(&lasts[..count]);
                way.last = way.first + places.rposition(|pair| pair == (&first, &last)).unwrap_or(0);
            }
            next = (way.pc, way.last, way.anchors);
            if way.last > way.first {
                way.last -= 1;
            } else {
                self.trail.pending.pop();
            }
        }
    }

    /// Takes the greediest way to `stop`, and notes the others.
    fn follow(
        &mut self,
        (mut pc, mut at, mut anchors): (usize, usize, Anchors),
        stop: usize,
        limit: usize,
    ) -> Option<usize> {
        let (program, text) = (self.program, &self.text[..limit]);
        while pc != stop {
            let mut later = |pc, first, last| self.trail.pending.push(Pending { pc, first, last, anchors });
            let passed = if anchors.0 == at { anchors.1 } else { Passed::default() };
            match &program.ops[pc] {
                Op::Text(bytes) => {
                    let wanted = &program.bytes[bytes.clone()];
                    let is_there = text.get(at) == wanted.first()
                        && (wanted.len() == 1 || text[at..].starts_with(wanted));
                    at = is_there.then_some(at + wanted.len())?
                }
                &Op::Run { ref set, mut min, max, slot } => {
                    let is_hindered = passed != Passed::default();
                    if is_hindered && min == 0 {
                        later(pc + 1, at, at);
                        min = 1;
                    }
                    let first = at + usize::from(min);
                    text.get(at..first)?.iter().all(|&byte| set.has(byte)).then_some(())?;
                    let mut last = first;
                    if min < max {
                        if max == UNBOUNDED {
                            last = self.trail.visited.run(slot, set, text, first)?;
                        } else {
                            (is_hindered || self.trail.visited.enter(slot, at)).then_some(())?;
                            last += set.span(&text[first..], max - min);
                        }
                    }
                    if last > first {
                        later(pc + 1, first, last - 1);
                    }
                    at = last;
                }
                Op::Look(look) => anchors = (at, program.pass(*look, self.text, at, passed)?),
                Op::Open(group) => self.trail.marks[2 * group] = at,
                Op::Close(group) => self.trail.marks[2 * group + 1] = at,
                Op::Back { .. } | Op::Loop(_) => {}
                Op::Either { second, slot } => {
                    self.trail.visited.enter(slot + passed.slot(), at).then_some(())?;
                    later(pc + second, at, at);
                }
                Op::Jump(ahead) => pc += ahead - 1,
                Op::Again { back, slot } => {
                    self.trail.visited.enter(slot + passed.slot(), at).then_some(())?;
                    later(pc + 1, at, at);
                    pc -= back + 1;
                }
            }
            pc += 1;
        }
        Some(at)
    }
}
