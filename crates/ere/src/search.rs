//! Finds the leftmost match, by trying only the places that the regex's texts allow.

use std::ops::{ControlFlow, Range};

use crate::backrefs::Backtracker;
use crate::lull;
use crate::program::{Op, Program, UNBOUNDED};
use crate::scanner::Scanner;
use crate::walk::{Trail, Walker};
use crate::{Groups, TooHard};

/// After so many tries in vain, with so much text left, a scanner pays for itself.
const TRIES_BEFORE_SCANNER: usize = 4000;
const TEXT_FOR_SCANNER: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Memory {
    trail: Trail,
    landmarks: Vec<Landmark>,
    groups: Vec<Option<Range<usize>>>,
}

/// A text that every match has.
struct Landmark {
    bytes: Range<usize>,
    /// How much of a match lies before it, at least and at most, and whether that is on its line.
    least: usize,
    most: usize,
    is_on_first_line: bool,
    /// Up to here, its last sighting allows a match to start.
    allows: Option<usize>,
}

impl Landmark {
    /// The first place from `start` on where it allows a match to start.
    fn next(&mut self, program: &Program, text: &[u8], start: usize) -> Option<usize> {
        if self.allows.is_some_and(|last| start <= last) {
            return Some(start);
        }
        let from = start + self.least;
        let at = from + crate::find_bytes(text.get(from..)?, &program.bytes[self.bytes.clone()])?;
        self.allows = Some(at - self.least);
        let first = start.max(at.saturating_sub(self.most));
        Some(if self.is_on_first_line && first < at { line_start(text, first..at) } else { first })
    }
}

/// The start of the last line that begins in the range, or else of the range.
pub(crate) fn line_start(text: &[u8], within: Range<usize>) -> usize {
    within.start + memchr::memrchr(b'\n', &text[within]).map_or(0, |last| last + 1)
}

/// One at the very start comes first, and then the longest.
fn find_landmarks(program: &Program, landmarks: &mut Vec<Landmark>) {
    landmarks.clear();
    let (mut pc, mut least, mut most, mut is_on_first_line) = (0, 0, 0_usize, true);
    while let Some(op) = program.ops.get(pc) {
        let (min, max) = match op {
            Op::Text(bytes) => {
                landmarks.push(Landmark {
                    bytes: bytes.clone(),
                    least,
                    most,
                    is_on_first_line,
                    allows: None,
                });
                (bytes.len(), bytes.len())
            }
            Op::Run { min, max, .. } => {
                (usize::from(*min), if *max == UNBOUNDED { usize::MAX } else { usize::from(*max) })
            }
            Op::Either { .. } | Op::Loop(_) | Op::Back { .. } => (0, usize::MAX),
            _ => (0, 0),
        };
        let next = program.end_of(pc);
        is_on_first_line &=
            next == program.ops.len() || !program.ops[pc..next].iter().any(|op| program.takes_line_feed(op));
        (pc, least, most) = (next, least + min, most.saturating_add(max));
    }
    landmarks.sort_unstable_by_key(|landmark| (landmark.most > 0, usize::MAX - landmark.bytes.len()));
}

/// Where the longest match from just here ends, if each back-reference may match whatever its group could.
fn longest(walker: &mut Walker, start: usize) -> Option<usize> {
    let (program, length, mut longest) = (walker.program, walker.text.len(), None);
    walker.advance(start);
    walker.walk(0..program.ops.len(), start, length, |end| {
        longest = longest.max(Some(end));
        if program.is_straight || end == length { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    longest
}

/// Whether what `longest` has just found holds a match. If so, it fills as many groups as there is room for.
fn confirm(
    walker: &mut Walker,
    backtracker: &mut Backtracker,
    Range { start, mut end }: Range<usize>,
    groups: &mut Groups,
) -> Result<bool, TooHard> {
    let (program, length) = (walker.program, walker.text.len());
    let all = 0..program.ops.len();
    if program.has_backrefs {
        let ends = walker.ends(all, start, length);
        walker.restart(start);
        backtracker.spend(ends[0] - start)?;
        // At the very end of the text, LLVM takes its guess for a match.
        let mut found = (start == length).then_some(start);
        for end in ends {
            if backtracker.exactly(start..end, groups)? {
                found = Some(end);
                break;
            }
        }
        let Some(exact) = found else { return Ok(false) };
        end = exact;
    } else if groups.len() > 1 && program.is_straight {
        for op in &program.ops {
            if let &Op::Close(group) = op {
                groups[group] = Some(walker.trail.marks[2 * group]..walker.trail.marks[2 * group + 1]);
            }
        }
    } else if groups.len() > 1 {
        walker.divide(all, start..end, groups);
    }
    groups[0] = Some(start..end);
    Ok(true)
}

pub(crate) fn search<'m>(
    program: &Program,
    memory: &'m mut Memory,
    text: &[u8],
    wants_groups: bool,
) -> Result<Option<&'m Groups>, TooHard> {
    let Memory { trail, landmarks, groups } = memory;
    groups.clear();
    groups.resize(if wants_groups { program.groups + 1 } else { 1 }, None);
    // Most searches end at the first try, and a text at the very start is landmark enough for that.
    landmarks.clear();
    if let Some(Op::Text(bytes)) = program.ops.iter().find(|op| !matches!(op, Op::Open(_))) {
        landmarks.push(Landmark {
            bytes: bytes.clone(),
            least: 0,
            most: 0,
            is_on_first_line: true,
            allows: None,
        });
    }
    let first_try_for_all = if landmarks.is_empty() { 0 } else { 2 };
    let (mut walker, mut backtracker) = (Walker::new(program, text, trail), Backtracker::new(program, text));
    let (mut scanner, mut scanned) = (None, 0);
    let (mut start, mut tries) = (0, 0);
    // Where LLVM would have begun this search, until its last lull is known.
    let mut origin = Some(0);
    while start <= text.len() {
        let before = start;
        if tries == first_try_for_all {
            find_landmarks(program, landmarks);
        }
        // The longer a search goes on, the more landmarks it heeds.
        for landmark in landmarks.iter_mut().take(1 + tries / 2) {
            let Some(next) = landmark.next(program, text, start) else { return Ok(None) };
            start = next;
        }
        if tries == TRIES_BEFORE_SCANNER && text.len() - start > TEXT_FOR_SCANNER {
            let is_one_line = !program.ops.iter().any(|op| program.takes_line_feed(op));
            scanner = Scanner::new(program).map(|scanner| (scanner, is_one_line));
        }
        if let Some((scanner, is_one_line)) = scanner.as_mut().filter(|_| start > scanned) {
            let Some(end) = scanner.earliest_end(text, start) else { return Ok(None) };
            (start, scanned) = (if *is_one_line { line_start(text, start..end) } else { start }, end);
        }
        tries += 1;
        if tries > 2 && start > before {
            continue;
        }
        if let Some(end) = longest(&mut walker, start) {
            if !program.is_straight
                && let Some(lull) = origin.take().and_then(|origin| lull::last(program, text, origin, start))
            {
                start = lull;
                walker.restart(start);
                continue;
            }
            if confirm(&mut walker, &mut backtracker, start..end, groups)? {
                return Ok(Some(groups));
            }
            origin = Some(start + 1);
        }
        start += 1;
    }
    Ok(None)
}
