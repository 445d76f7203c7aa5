//! A sliding window over the log, so that a recogniser can read around a line and keep no state.
//!
//! A cursor sees exactly `AHEAD` lines forward and `BEHIND` lines back, so what is found does not
//! depend on when the window slides.

use std::ops::Range;

use crate::clean::{Cleaner, Origin};
use crate::pattern::re;

const AHEAD: usize = 300;
const BEHIND: usize = 60;
const BATCH_LINES: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    pub number: u64,
    /// Position in the stream. Unlike `number`, no two lines share it.
    pub seq: u64,
    pub quoted: bool,
}

impl Line<'_> {
    pub fn indent(&self) -> usize {
        self.text.bytes().take_while(u8::is_ascii_whitespace).map(|b| if b == b'\t' { 8 } else { 1 }).sum()
    }

    /// Blank lines and CI markup prove nothing.
    pub fn has_content(&self) -> bool {
        let markup =
            ["travis_time:", "travis_fold:", "##[endgroup]", "section_start:", "section_end:", "@@@"];
        !self.text.is_empty() && !markup.iter().any(|markup| self.text.starts_with(markup))
    }
}

struct Slot {
    start: usize,
    end: usize,
    number: u64,
    origin: Origin,
}

#[derive(Default)]
pub(crate) struct Window {
    cleaner: Cleaner,
    text: String,
    slots: Vec<Slot>,
    /// How many lines have left the window.
    gone: u64,
    /// The first slot not yet visited.
    next: usize,
}

impl Window {
    /// Adds a line, and visits those whose surroundings are now known.
    pub fn push(&mut self, number: u64, raw: &[u8], visit: &mut impl FnMut(Batch)) {
        let start = self.text.len();
        let origin = self.cleaner.clean(raw, &mut self.text);
        let mut slot = Slot { start, end: self.text.len(), number, origin };
        if let Some(drawn) = self.slots.last().filter(|last| last.number == number) {
            if slot.start == slot.end {
                return;
            }
            if is_progress(&self.text[drawn.start..drawn.end]) {
                self.text.drain(drawn.start..start);
                (slot.start, slot.end) = (drawn.start, self.text.len());
                self.slots.pop();
            }
        }
        self.slots.push(slot);
        self.text.push('\n');
        if self.slots.len() >= BATCH_LINES || self.text.len() >= BATCH_BYTES {
            // The newest line may yet be redrawn, so no cursor may see it.
            self.visit_until(self.slots.len() - AHEAD - 1, visit);
            self.slide();
        }
    }

    /// Visits the remaining lines, and returns a cursor on an empty line after the last.
    pub fn finish(&mut self, visit: &mut impl FnMut(Batch)) -> Cursor<'_> {
        self.visit_until(self.slots.len(), visit);
        let end = self.text.len();
        self.slots.push(Slot { start: end, end, number: 0, origin: Origin::default() });
        self.cursor(self.slots.len() - 1)
    }

    fn visit_until(&mut self, end: usize, visit: &mut impl FnMut(Batch)) {
        if self.next < end {
            visit(Batch { window: self, slots: self.next..end });
        }
        self.next = end;
    }

    fn slide(&mut self) {
        let count = self.next.saturating_sub(BEHIND);
        let bytes = self.slots[count].start;
        self.text.drain(..bytes);
        self.slots.drain(..count);
        for slot in &mut self.slots {
            slot.start -= bytes;
            slot.end -= bytes;
        }
        self.next -= count;
        self.gone += count as u64;
    }

    fn cursor(&self, index: usize) -> Cursor<'_> {
        let Origin { lane, flagged, .. } = self.slots[index].origin;
        Cursor { window: self, index, line: self.line(index), lane, flagged }
    }

    fn line(&self, index: usize) -> Line<'_> {
        let slot = &self.slots[index];
        let text = &self.text[slot.start..slot.end];
        Line { text, number: slot.number, seq: self.gone + index as u64 + 1, quoted: slot.origin.quoted }
    }
}

/// Whether a line that is about to be overwritten was only a progress meter.
fn is_progress(text: &str) -> bool {
    text.len() < 4
        || (re!(r"\d ?%|\d/\d|\d ?[kKMG]i?B\b").is_match(text)
            && !re!(r"(?i)error|fail|fatal| of \d|Test +#").is_match(text))
}

/// Lines that are ready to be read.
pub(crate) struct Batch<'a> {
    window: &'a Window,
    slots: Range<usize>,
}

impl<'a> Batch<'a> {
    /// Each line ends in LF.
    pub fn text(&self) -> &'a [u8] {
        let slots = &self.window.slots;
        &self.window.text.as_bytes()[slots[self.slots.start].start..=slots[self.slots.end - 1].end]
    }

    /// Each line, with its place in `text`.
    pub fn lines(&self) -> impl Iterator<Item = (Range<usize>, Cursor<'a>)> + use<'a> {
        let window = self.window;
        let first = window.slots[self.slots.start].start;
        self.slots.clone().map(move |index| {
            let slot = &window.slots[index];
            (slot.start - first..slot.end - first, window.cursor(index))
        })
    }
}

/// One line, with access to its neighbours in the same lane.
pub(crate) struct Cursor<'a> {
    window: &'a Window,
    index: usize,
    pub line: Line<'a>,
    pub lane: u32,
    pub flagged: bool,
}

impl<'a> Cursor<'a> {
    pub fn after(&self) -> impl Iterator<Item = Line<'a>> + Clone + use<'a> {
        self.lines(self.index + 1..self.window.slots.len().min(self.index + 1 + AHEAD), self.lane)
    }

    /// The nearest line comes first.
    pub fn before(&self) -> impl Iterator<Item = Line<'a>> + Clone + use<'a> {
        self.before_in(self.lane)
    }

    pub fn before_in(&self, lane: u32) -> impl Iterator<Item = Line<'a>> + Clone + use<'a> {
        self.lines(self.index.saturating_sub(BEHIND)..self.index, lane).rev()
    }

    /// The following lines that are indented further than this one, and the blank lines among them.
    pub fn indented(&self) -> impl Iterator<Item = Line<'a>> + use<'a> {
        let indent = self.line.indent();
        self.after().take_while(move |line| line.text.is_empty() || line.indent() > indent)
    }

    fn lines(
        &self,
        range: Range<usize>,
        lane: u32,
    ) -> impl DoubleEndedIterator<Item = Line<'a>> + Clone + use<'a> {
        let window = self.window;
        range.filter(move |&index| window.slots[index].origin.lane == lane).map(|index| window.line(index))
    }
}
