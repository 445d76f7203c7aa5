//! The input, with marks under what each directive matched or searched.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::document::{BOLD, CYAN, Document, GREEN, GREY, MAGENTA, ON_CYAN, Printer, RED, RESET};
use crate::scan::Kind;
use crate::script::Script;
use crate::{Dump, Filter, Options};

/// So many rows of dots stand for the lines that are left out, unless those take no more room.
const DOTS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Found,
    Excluded,
    Misplaced,
    Discarded,
    /// A `-NOT` that rightly did not match.
    Absent,
    Missing,
    Invalid,
    Near,
}

impl Mark {
    /// Its first byte, its colour, and its words.
    fn look(self) -> (u8, &'static str, &'static str) {
        match self {
            Self::Found => (b'^', GREEN, ""),
            Self::Excluded => (b'!', RED, "error: no match expected"),
            Self::Misplaced => (b'!', RED, "error: match on wrong line"),
            Self::Discarded => (b'!', CYAN, "discard: overlaps earlier match"),
            Self::Absent => (b'X', GREEN, ""),
            Self::Missing => (b'X', RED, "error: no match found"),
            Self::Invalid => (b'X', RED, "error: match failed for invalid pattern"),
            Self::Near => (b'?', MAGENTA, "possible intended match"),
        }
    }
}

pub struct Annotation {
    pub pattern: usize,
    pub mark: Mark,
    pub range: Range<usize>,
    /// In place of the mark's words, unless it is empty.
    pub note: Vec<u8>,
}

/// What `--dump-input=help` prints. Tests match on it, so it is in LLVM's words.
pub fn legend(has_colour: bool) -> Vec<u8> {
    let (mut printer, mut colours) =
        (Printer::new(has_colour), [BOLD; 8].into_iter().chain([GREEN, RED, MAGENTA, CYAN, ON_CYAN]));
    for (place, piece) in include_str!("dump_legend.txt").split('`').enumerate() {
        if place % 2 == 1 {
            printer.paint(colours.next().unwrap_or(BOLD), piece)
        } else {
            printer.write(piece)
        }
    }
    printer.bytes
}

/// An annotation in lines and columns.
struct Placed<'a> {
    annotation: &'a Annotation,
    label: String,
    start: (usize, usize),
    end: (usize, usize),
    last_line: usize,
}

impl Placed<'_> {
    /// The columns that it marks in one of its lines.
    fn columns(&self, line: usize) -> Range<usize> {
        let first = if line == self.start.0 { self.start.1 } else { 1 };
        first..if line == self.end.0 { self.end.1.max(first + 1) } else { usize::MAX }
    }
}

fn place<'a>(script: &Script, input: &Document, annotations: &'a [Annotation]) -> Vec<Placed<'a>> {
    // The end of the input may be where the last pattern is, and then the two share their numbers.
    let key = |annotation: &Annotation| script.patterns[annotation.pattern].text.as_ptr();
    let mut turns = foldhash::HashMap::<_, (usize, usize)>::default();
    annotations.iter().for_each(|annotation| turns.entry(key(annotation)).or_default().1 += 1);
    let placed = |annotation: &'a Annotation| {
        let pattern = &script.patterns[annotation.pattern];
        let kind = match (pattern.kind(), pattern.directive.suffix()) {
            (Kind::End, _) => "eof".to_owned(),
            (_, suffix) => suffix.get(1..).unwrap_or("check").to_lowercase(),
        };
        let mut label = match script.locate(pattern.text) {
            (0, document, at) => format!("{kind}:{}", document.line_at(at)),
            _ => format!("{kind}:imp{}", annotation.pattern + 1),
        };
        if let Some((turn, 2..)) = turns.get_mut(&key(annotation)) {
            label += &format!("'{turn}");
            *turn += 1;
        }
        let (start, end) = (input.position(annotation.range.start), input.position(annotation.range.end));
        Placed { annotation, label, start, end, last_line: (end.0 - usize::from(end.1 == 1)).max(start.0) }
    };
    annotations.iter().map(placed).collect()
}

struct Sheet<'a> {
    input: &'a Document<'a>,
    placed: Vec<Placed<'a>>,
    /// Those that have not begun, the next last.
    waiting: Vec<usize>,
    /// Those that have, in the order in which they were made.
    begun: BTreeSet<usize>,
    width: usize,
    is_verbose: bool,
}

impl Sheet<'_> {
    fn margin(&self, text: &str, end: &str, printer: &mut Printer) {
        printer.switch(GREY);
        printer.repeat(b' ', self.width.saturating_sub(text.len()));
        printer.write(text);
        printer.write(end);
        printer.switch(RESET);
    }

    /// Lines must come in order.
    fn line(&mut self, number: usize, printer: &mut Printer) {
        while let Some(next) = self.waiting.pop_if(|next| self.placed[*next].start.0 <= number) {
            self.begun.insert(next);
        }
        self.begun.retain(|&one| self.placed[one].last_line >= number);
        let (text, here) =
            (&self.input.text[self.input.line(number)], self.begun.iter().map(|&one| &self.placed[one]));
        self.margin(itoa::Buffer::new().format(number), ": ", printer);
        printer.switch(BOLD);
        let shown = text.strip_suffix(b"\n").map_or([text, b""], |line| [line, b" "]);
        if self.is_verbose && printer.has_colour {
            let mut was_matched = false;
            printer.switch(ON_CYAN);
            for (column, &byte) in (1..).zip(shown.into_iter().flatten()) {
                let is_matched = here
                    .clone()
                    .any(|one| one.annotation.mark == Mark::Found && one.columns(number).contains(&column));
                if std::mem::replace(&mut was_matched, is_matched) != is_matched {
                    printer.switch(if is_matched { RESET } else { ON_CYAN });
                }
                printer.write([byte]);
            }
        } else {
            shown.iter().for_each(|part| printer.write(part));
        }
        printer.switch(RESET);
        printer.write("\n");
        for one in here {
            let (Annotation { mark, note, .. }, columns) = (one.annotation, one.columns(number));
            let (lead, colour, words) = mark.look();
            let (lead, words) = match &note[..] {
                _ if number > one.start.0 => (b'~', &b""[..]),
                [] => (lead, words.as_bytes()),
                note => (if one.start == one.end { b' ' } else { lead }, note),
            };
            let last = columns.start.max(text.len().min(columns.end - 1));
            printer.switch(colour);
            printer.write(&one.label);
            printer.repeat(b' ', self.width + 2 - one.label.len() + columns.start - 1);
            printer.write([lead]);
            printer.repeat(b'~', last - columns.start);
            if !words.is_empty() {
                printer.repeat(b' ', text.len().saturating_sub(last) + 1);
                printer.write(words);
            }
            printer.write("\n");
            printer.switch(RESET);
        }
    }

    fn leave_out(&mut self, lines: Range<usize>, printer: &mut Printer) {
        if lines.len() <= DOTS {
            let mut aside = Printer::new(printer.has_colour);
            lines.for_each(|number| self.line(number, &mut aside));
            if memchr::memchr_iter(b'\n', &aside.bytes).count() <= DOTS {
                return printer.write(aside.bytes);
            }
        }
        for _ in 0..DOTS {
            self.margin(".", "", printer);
            printer.write("\n");
        }
    }
}

pub fn print(
    options: &Options,
    script: &Script,
    input: &Document,
    annotations: &[Annotation],
    printer: &mut Printer,
) {
    printer.write(join![
        "\nInput file: ",
        input.name,
        "\nCheck file: ",
        script.name,
        "\n\n-dump-input=help explains the following input dump.\n\nInput was:\n<<<<<<\n"
    ]);
    printer.paint(BOLD, "");
    let placed = place(script, input, annotations);
    let end = placed.iter().map(|one| one.last_line).fold(input.lines(), usize::max) + 1;
    let width =
        placed.iter().map(|one| one.label.len()).fold(input.lines().to_string().len(), usize::max) + 3;
    let filter =
        options.dump_filter.unwrap_or(if options.dump == Dump::Always { Filter::All } else { Filter::Error });
    let wanted = |one: &Placed| match filter {
        Filter::Error if matches!(one.annotation.mark, Mark::Found | Mark::Absent | Mark::Discarded) => None,
        Filter::AnnotationFull => Some((one.start.0, one.last_line)),
        _ => Some((one.start.0, one.start.0)),
    };
    let mut stretches: Vec<_> =
        placed.iter().filter_map(wanted).chain((filter == Filter::All).then_some((1, end))).collect();
    stretches.sort_unstable();
    let mut waiting: Vec<usize> = (0..placed.len()).collect();
    waiting.sort_by_key(|&one| usize::MAX - placed[one].start.0);

    let mut sheet =
        Sheet { input, placed, waiting, begun: BTreeSet::new(), width, is_verbose: options.verbosity > 0 };
    let (context, mut next) = (options.dump_context.unwrap_or(5) as usize, 1);
    for (first, last) in stretches {
        let shown = first.saturating_sub(context).max(next)..(last + context + 1).clamp(next, end);
        sheet.leave_out(next..shown.start, printer);
        next = shown.end;
        shown.for_each(|number| sheet.line(number, printer));
    }
    sheet.leave_out(next..end, printer);
    printer.write(">>>>>>\n");
}
