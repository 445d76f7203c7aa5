//! A lazy DFA that says where the next match ends, at the earliest. It costs too much to build for a
//! short search, and it knows no word edges or back-references, so it only rules places out.

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{Builder, Transition};
use regex_automata::util::look;
use regex_automata::util::primitives::StateID;

use crate::program::{Look, Op, Program, Set, UNBOUNDED};

pub(crate) struct Scanner(DFA, Cache);

fn one_of(nfa: &mut Builder, set: &Set, next: StateID) -> Option<StateID> {
    let bytes: Vec<u8> = (0..=u8::MAX).filter(|&byte| set.has(byte)).collect();
    let ranges = bytes.chunk_by(|a, b| a + 1 == *b).map(|run| Transition {
        start: run[0],
        end: run[run.len() - 1],
        next,
    });
    nfa.add_sparse(ranges.collect()).ok()
}

impl Scanner {
    /// `None` if the regex is too large.
    pub fn new(program: &Program) -> Option<Self> {
        let mut nfa = Builder::new();
        nfa.set_size_limit(Some(1 << 20)).ok()?;
        nfa.start_pattern().ok()?;
        let mut entries: Vec<StateID> =
            program.ops.iter().map(|_| nfa.add_empty().ok()).collect::<Option<_>>()?;
        entries.push(nfa.add_match().ok()?);
        for (pc, op) in program.ops.iter().enumerate() {
            let mut state = entries[pc + 1];
            match *op {
                Op::Text(ref bytes) => {
                    for &byte in program.bytes[bytes.clone()].iter().rev() {
                        state = nfa.add_range(Transition { start: byte, end: byte, next: state }).ok()?;
                    }
                }
                Op::Run { ref set, min, max, .. } => {
                    if max == UNBOUNDED {
                        state = nfa.add_union(vec![state]).ok()?;
                        let more = one_of(&mut nfa, set, state)?;
                        nfa.patch(state, more).ok()?;
                    }
                    for _ in (min..max).take_while(|_| max != UNBOUNDED) {
                        let more = one_of(&mut nfa, set, state)?;
                        state = nfa.add_union(vec![more, entries[pc + 1]]).ok()?;
                    }
                    state = (0..min).try_fold(state, |next, _| one_of(&mut nfa, set, next))?;
                }
                Op::Look(Look::LineStart) => state = nfa.add_look(state, look::Look::StartLF).ok()?,
                Op::Look(Look::LineEnd) => state = nfa.add_look(state, look::Look::EndLF).ok()?,
                Op::Either { second, .. } => state = nfa.add_union(vec![state, entries[pc + second]]).ok()?,
                Op::Jump(ahead) => state = entries[pc + ahead],
                Op::Again { back, .. } => state = nfa.add_union(vec![entries[pc - back], state]).ok()?,
                _ => {}
            }
            nfa.patch(entries[pc], state).ok()?;
        }
        nfa.finish_pattern(entries[0]).ok()?;
        let anywhere = nfa.add_union(vec![entries[0]]).ok()?;
        let any_byte = nfa.add_range(Transition { start: 0, end: u8::MAX, next: anywhere }).ok()?;
        nfa.patch(anywhere, any_byte).ok()?;
        let dfa = DFA::builder().build_from_nfa(nfa.build(entries[0], anywhere).ok()?).ok()?;
        let cache = dfa.create_cache();
        Some(Self(dfa, cache))
    }

    /// `None` if no match starts at `from` or later.
    pub fn earliest_end(&mut self, text: &[u8], from: usize) -> Option<usize> {
        let found = self.0.try_search_fwd(&mut self.1, &Input::new(text).range(from..).earliest(true));
        found.map_or(Some(from), |found| found.map(|end| end.offset()))
    }
}
