//! LLVM's match is not always the leftmost. It scans to the earliest end of any match, and looks for the
//! start from the last lull before that: a place where its states are just those that it began with.
//!
//! Mostly no match is under way at a lull. But the state after a choice's last branch is also the state
//! after the choice. If the regex may skip that choice at its start, the branch leaves no trace, and so
//! `(a*|b)c` matches only the `c` of `bc`.

use std::collections::HashSet;

use crate::program::{Op, Passed, Program, UNBOUNDED};
use crate::search::line_start;

/// An operation, and how many bytes it has taken.
type Way = (usize, usize);

/// Adds all that the ways lead to without a byte. Anchors are passed only at a given place in a text.
fn spread(program: &Program, ways: Vec<Way>, place: Option<(&[u8], usize)>) -> HashSet<Way> {
    let mut pending: Vec<_> = ways.into_iter().map(|way| (way, Passed::default())).collect();
    let mut seen = HashSet::new();
    while let Some(((pc, taken), mut passed)) = pending.pop() {
        let Some(op) = seen.insert(((pc, taken), passed)).then(|| program.ops.get(pc)).flatten() else {
            continue;
        };
        let next = match *op {
            Op::Text(ref bytes) => [(taken == bytes.len()).then_some(pc + 1), None],
            Op::Run { min, .. } => [(taken >= min.into()).then_some(pc + 1), None],
            Op::Look(look) => {
                let Some(after) = place.and_then(|(text, at)| program.pass(look, text, at, passed)) else {
                    continue;
                };
                passed = after;
                [Some(pc + 1), None]
            }
            Op::Either { second, .. } => [Some(pc + 1), Some(pc + second)],
            Op::Again { back, .. } => [Some(pc + 1), Some(pc - back)],
            Op::Jump(ahead) => [Some(pc + ahead), None],
            Op::Open(_) | Op::Close(_) | Op::Back { .. } | Op::Loop(_) => [Some(pc + 1), None],
        };
        pending.extend(next.into_iter().flatten().map(|pc| ((pc, 0), passed)));
    }
    seen.into_iter().map(|(way, _)| way).collect()
}

/// The way that has taken the last byte of the last branch, for the choice that this jump leaves.
fn last_byte(program: &Program, jump: usize) -> Option<Way> {
    let Op::Jump(ahead) = *program.ops.get(jump)? else { return None };
    let mut parts =
        std::iter::successors(Some(jump + 1), |&pc| (pc < jump + ahead).then(|| program.end_of(pc)));
    let pc = parts.find(|&pc| pc + 1 == jump + ahead)?;
    match program.ops[pc] {
        Op::Text(ref bytes) => Some((pc, bytes.len())),
        Op::Run { min: 1.., max, .. } if max != UNBOUNDED => Some((pc, max.into())),
        _ => None,
    }
}

fn take(program: &Program, (pc, taken): Way, byte: u8) -> Option<Way> {
    match *program.ops.get(pc)? {
        Op::Text(ref bytes) => {
            (program.bytes[bytes.clone()].get(taken) == Some(&byte)).then_some((pc, taken + 1))
        }
        Op::Run { ref set, min, max: UNBOUNDED, .. } => {
            set.has(byte).then_some((pc, (taken + 1).min(min.into())))
        }
        Op::Run { ref set, max, .. } => (set.has(byte) && taken < max.into()).then_some((pc, taken + 1)),
        _ => None,
    }
}

/// The last lull of a search from `origin`, if it lies after `start`, where the leftmost match starts.
pub(crate) fn last(program: &Program, text: &[u8], origin: usize, start: usize) -> Option<usize> {
    // Only a choice that comes before the first byte can be skipped.
    let mut parts =
        std::iter::successors(Some(0), |&pc| (pc < program.ops.len()).then(|| program.end_of(pc)));
    let first = parts.find(|&pc| !matches!(program.ops.get(pc), Some(Op::Open(_) | Op::Close(_))))?;
    if matches!(program.ops.get(first)?, Op::Text(_) | Op::Look(_) | Op::Run { min: 1.., .. })
        || !program.ops.iter().any(|op| matches!(op, Op::Jump(2..)))
    {
        return None;
    }
    let fresh = spread(program, vec![(0, 0)], None);
    let traceless: HashSet<Way> = fresh.iter().filter_map(|&(pc, _)| last_byte(program, pc)).collect();
    if traceless.is_empty() {
        return None;
    }
    let is_one_line = !program.ops.iter().any(|op| program.takes_line_feed(op));
    let from = if is_one_line { line_start(text, origin..start) } else { origin };
    let (mut ways, mut lull) = (Vec::new(), from);
    for at in from..=text.len() {
        if ways.iter().all(|way| traceless.contains(way)) {
            lull = at;
        }
        ways.push((0, 0));
        let all = spread(program, ways, Some((text, at)));
        let Some(&byte) = text.get(at).filter(|_| !all.contains(&(program.ops.len(), 0))) else { break };
        ways = all.into_iter().filter_map(|way| take(program, way, byte)).collect();
    }
    (lull > start).then_some(lull)
}
