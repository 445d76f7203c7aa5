//! Tells of matches and mismatches: in LLVM's diagnostics, in notes for the dump, and as data.

use std::ops::Range;

use whobroke_model::{Fault, Mismatch};

use crate::document::{Level, Printer, escaped};
use crate::dump::{Annotation, Mark};
use crate::matcher::Matcher;
use crate::pattern::{Capture, Gap, Pattern, Value};
use crate::scan::{Complaint, Kind};
use crate::{Dialect, Dump, Outcome, fuzzy};

pub struct Report {
    printer: Printer,
    /// What was printed before the input was read, and then the diffs.
    diffs: Printer,
    annotations: Vec<Annotation>,
    pub mismatches: Vec<Mismatch>,
    /// A pattern was past our limits, so there is no verdict.
    pub has_given_up: bool,
}

impl Report {
    pub fn new(printer: Printer) -> Self {
        let diffs = Printer { bytes: printer.bytes.clone(), ..printer };
        Self { printer, diffs, annotations: Vec::new(), mismatches: Vec::new(), has_given_up: false }
    }
}

fn lossy(text: &[u8]) -> String {
    String::from_utf8_lossy(text).into_owned()
}

fn headline(pattern: &Pattern, turn: u32, verb: &str) -> Vec<u8> {
    let (adjective, count) =
        (if pattern.kind() == Kind::Not { "excluded" } else { "expected" }, pattern.directive.count);
    let turn = if count > 1 { format!(" ({turn} out of {count})") } else { String::new() };
    join![pattern.directive.name(), ": ", adjective, " string ", verb, " in input", turn]
}

impl<'a> Matcher<'a> {
    fn has_dump(&self) -> bool {
        self.options.dump != Dump::Never
    }

    fn annotate(&mut self, pattern: &Pattern, mark: Mark, range: Range<usize>, note: &[u8]) {
        if self.has_dump() {
            let place = self.script.patterns.element_offset(pattern).unwrap_or_default();
            self.report.annotations.push(Annotation { pattern: place, mark, range, note: note.to_vec() });
        }
    }

    /// Changes the marks of the pattern's latest annotations.
    fn revise(&mut self, pattern: &Pattern, mark: Mark) {
        let place = self.script.patterns.element_offset(pattern);
        let latest = self
            .report
            .annotations
            .iter_mut()
            .rev()
            .take_while(|annotation| Some(annotation.pattern) == place);
        latest.for_each(|annotation| annotation.mark = mark);
    }

    fn say(&mut self, at: &[u8], level: Level, message: impl AsRef<[u8]>) {
        self.script.diagnose(&mut self.report.printer, at, level, message);
    }

    fn note(&mut self, range: Range<usize>, message: impl AsRef<[u8]>) {
        self.report.printer.diagnose(self.input, range, Level::Note, message);
    }

    /// Each gap that has a value now: what the pattern says, the value, and whether that is a text.
    fn values(&self, pattern: &Pattern<'a>) -> Vec<(&'a [u8], Vec<u8>, bool)> {
        let value = |gap: &Gap<'a>| {
            let mut value = Vec::new();
            self.script
                .parts
                .fill(gap, &self.variables, |text, out| out.extend_from_slice(text), &mut value)
                .ok()?;
            Some((gap.source, value, matches!(gap.value, Value::Text(_))))
        };
        self.script.parts.gaps(pattern).iter().filter_map(value).collect()
    }

    fn value_notes(&self, pattern: &Pattern<'a>) -> impl Iterator<Item = Vec<u8>> + use<'a> {
        let dialect = self.options.dialect;
        self.values(pattern).into_iter().map(move |(source, value, is_text)| {
            let (shown, remark) = if is_text && dialect == Dialect::Llvm19 {
                let mut regex = Vec::new();
                whobroke_ere::escape(&value, &mut regex);
                (escaped(&regex), "")
            } else if value.iter().any(|&byte| byte == b'"' || !(b' '..=b'~').contains(&byte)) {
                (escaped(&value), " (escaped value)")
            } else {
                (value, "")
            };
            join!["with \"", escaped(source), "\" equal to \"", shown, "\"", remark]
        })
    }

    fn record(
        &mut self,
        pattern: &Pattern<'a>,
        fault: Fault,
        turn: u32,
        within: Range<usize>,
        actual: Option<usize>,
    ) {
        let ((_, document, at), count) = (self.script.locate(pattern.text), pattern.directive.count);
        let is_misplaced = matches!(fault, Fault::OnSameLine | Fault::NotOnNextLine | Fault::NotOnSameLine);
        let directive = &pattern.directive;
        // The pattern was sought with the values from before its own captures.
        self.variables.exchange(&mut self.replaced);
        let mismatch = Mismatch {
            directive: lossy(&if is_misplaced {
                join![directive.prefix, directive.suffix()]
            } else {
                directive.name()
            }),
            fault,
            count: (count > 1).then_some((turn, count)),
            file: lossy(document.name),
            expected: document.excerpt(at),
            from: self.input.excerpt(within.start),
            actual: actual.map(|at| self.input.excerpt(at)),
            values: self
                .values(pattern)
                .iter()
                .map(|(source, value, _)| (lossy(source), lossy(value)))
                .collect(),
        };
        if self.options.diff {
            let diff = self.diff(pattern, &mismatch, within);
            self.report.diffs.write(diff);
        }
        self.variables.exchange(&mut self.replaced);
        self.report.mismatches.push(mismatch);
    }

    pub fn report_match(&mut self, pattern: &Pattern<'a>, turn: u32, found: &Range<usize>) {
        let is_error = pattern.kind() == Kind::Not;
        if !is_error && self.options.verbosity <= u8::from(pattern.kind() == Kind::End) {
            return;
        }
        let start = found.start;
        let mut notes: Vec<_> = self.value_notes(pattern).map(|note| (start..start, note)).collect();
        let named = |(capture, range): &(Capture, Range<usize>)| {
            let name = if capture.is_number {
                self.variables.numbers[capture.id as usize].name
            } else {
                self.variables.texts[capture.id as usize].name
            };
            (range.start, capture.is_number, name, range.end)
        };
        let mut captures: Vec<_> = self.captured.iter().map(named).collect();
        captures.sort_unstable();
        notes.extend(
            captures
                .into_iter()
                .map(|(start, _, name, end)| (start..end, join!["captured var \"", name, "\""])),
        );

        let mark = if is_error { Mark::Excluded } else { Mark::Found };
        self.annotate(pattern, mark, found.clone(), b"");
        notes.iter().for_each(|(range, note)| self.annotate(pattern, mark, range.clone(), note));
        if is_error || !self.has_dump() {
            self.say(
                pattern.text,
                if is_error { Level::Error } else { Level::Remark },
                headline(pattern, turn, "found"),
            );
            self.note(found.clone(), "found here");
            notes.into_iter().for_each(|(range, note)| self.note(range, note));
        }
        if is_error {
            self.record(pattern, Fault::Excluded, turn, found.clone(), Some(start));
        }
    }

    /// `complaints` say why it could not be sought, if it could not.
    pub fn report_absence(
        &mut self,
        pattern: &Pattern<'a>,
        turn: u32,
        within: Range<usize>,
        complaints: Vec<Complaint>,
    ) {
        let is_expected = pattern.kind() != Kind::Not;
        let mark = match is_expected {
            _ if !complaints.is_empty() => Mark::Invalid,
            true => Mark::Missing,
            false if self.options.verbosity > 1 => Mark::Absent,
            false => return,
        };
        let (start, values): (_, Vec<_>) = (within.start..within.start, self.value_notes(pattern).collect());
        self.annotate(pattern, mark, within.clone(), b"");
        for note in complaints.iter().map(|(_, message)| message).chain(&values) {
            self.annotate(pattern, mark, start.clone(), note);
        }
        if mark == Mark::Absent && self.has_dump() {
            return;
        }
        complaints.iter().for_each(|(at, message)| self.say(at, Level::Error, message));
        if complaints.is_empty() {
            self.say(
                pattern.text,
                if is_expected { Level::Error } else { Level::Remark },
                headline(pattern, turn, "not found"),
            );
            self.note(start.clone(), "scanning from here");
        }
        values.into_iter().for_each(|note| self.note(start.clone(), note));
        let example = self.script.parts.example(pattern);
        let nearest = is_expected
            .then(|| fuzzy::nearest(example, &self.input.text[within.clone()], self.options.dialect));
        let nearest = nearest.flatten().map(|at| within.start + at);
        if let Some(at) = nearest.filter(|&at| at > within.start) {
            self.annotate(pattern, Mark::Near, at..at, b"");
            self.note(at..at, "possible intended match here");
        }
        if mark != Mark::Absent {
            let fault =
                complaints.first().map_or(Fault::NotFound, |(_, message)| Fault::Invalid(lossy(message)));
            self.record(pattern, fault, turn, within, nearest);
        }
    }

    pub fn report_overlap(&mut self, pattern: &Pattern, earlier: Range<usize>) {
        match self.has_dump() {
            _ if self.options.verbosity < 2 => {}
            true => self.revise(pattern, Mark::Discarded),
            false => self.note(earlier, "match discarded, overlaps earlier DAG match here"),
        }
    }

    /// `within` starts where the previous match ended, and `next_line` is a line that lies between the two.
    pub fn report_misplaced(
        &mut self,
        pattern: &Pattern<'a>,
        fault: Fault,
        within: Range<usize>,
        found: Range<usize>,
        next_line: Option<usize>,
    ) {
        self.record(pattern, fault, 1, within.clone(), Some(found.start));
        self.say(
            pattern.text,
            Level::Error,
            self.report.mismatches.last().map(Mismatch::message).unwrap_or_default(),
        );
        self.note(found.start..found.start, "'next' match was here");
        self.note(within.start..within.start, "previous match ended here");
        next_line.inspect(|&at| self.note(at..at, "non-matching line after previous match is here"));
        if self.options.verbosity > 0 {
            self.revise(pattern, Mark::Misplaced)
        } else {
            self.annotate(pattern, Mark::Misplaced, found, b"")
        }
    }

    pub fn conclude(self) -> Outcome {
        let Report { printer, diffs, annotations, mismatches, has_given_up } = self.report;
        let mut printer = if self.options.diff { diffs } else { printer };
        let code = if has_given_up { 2 } else { u8::from(!mismatches.is_empty()) };
        if self.options.dump == Dump::Always || (self.options.dump == Dump::Fail && code == 1) {
            crate::dump::print(self.options, self.script, self.input, &annotations, &mut printer);
        }
        Outcome { code, stdout: Vec::new(), stderr: printer.bytes, mismatches }
    }
}
