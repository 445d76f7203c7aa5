//! Runs a script over the input.

use std::ops::Range;

use whobroke_ere::{Regex, escape};
use whobroke_model::Fault;

use crate::document::{Document, Printer};
use crate::expression::Unknown;
use crate::number::Integer;
use crate::pattern::{Capture, Pattern};
use crate::report::Report;
use crate::scan::{Complaint, Kind};
use crate::script::Script;
use crate::variables::{Earlier, Variables};
use crate::{Options, Outcome};

/// Where it matched. The error is why the pattern could not be tried.
pub type Search<'a> = Result<Option<Range<usize>>, Vec<Complaint<'a>>>;

pub struct Matcher<'a> {
    pub options: &'a Options,
    pub script: &'a Script<'a>,
    pub input: &'a Document<'a>,
    pub variables: Variables<'a>,
    pub report: Report,
    /// What the last match captured.
    pub captured: Vec<(Capture, Range<usize>)>,
    /// What those captures replaced.
    pub replaced: Vec<Earlier<'a>>,
    /// The last regex, as text and as read. They are kept for their memory.
    source: Vec<u8>,
    regex: Regex,
}

pub fn run<'a>(
    options: &'a Options,
    script: &'a Script<'a>,
    variables: Variables<'a>,
    input: &'a Document<'a>,
    printer: Printer,
) -> Outcome {
    let mut matcher = Matcher {
        options,
        script,
        input,
        variables,
        report: Report::new(printer),
        captured: Vec::new(),
        replaced: Vec::new(),
        source: Vec::new(),
        regex: Regex::default(),
    };
    matcher.all_steps();
    matcher.conclude()
}

/// Where the first line ends, and whether another does. A carriage return ends one too, or joins a line feed.
fn line_breaks(text: &[u8]) -> Option<(usize, bool)> {
    let at = memchr::memchr2(b'\n', b'\r', text)?;
    let end = at + if matches!(text[at..], [b'\n', b'\r', ..] | [b'\r', b'\n', ..]) { 2 } else { 1 };
    Some((end, memchr::memchr2(b'\n', b'\r', &text[end..]).is_some()))
}

impl<'a> Matcher<'a> {
    /// Puts the pattern's regex, with its gaps filled, in `self.source`.
    fn fill(&mut self, pattern: &Pattern<'a>) -> Result<(), Vec<Complaint<'a>>> {
        self.source.clear();
        let Some(template) = self.script.parts.template(pattern) else {
            escape(pattern.text, &mut self.source);
            return Ok(());
        };
        let (parts, mut copied, mut complaints) = (&self.script.parts, template.regex.start, Vec::new());
        if let Some(line) = pattern.line().filter(|_| !parts.gaps(pattern).is_empty()) {
            self.variables.numbers[self.variables.line].value = Some(Integer::Small(line.into()));
        }
        for gap in parts.gaps(pattern) {
            self.source.extend_from_slice(&parts.regex[std::mem::replace(&mut copied, gap.at)..gap.at]);
            let Err(unknowns) = parts.fill(gap, &self.variables, escape, &mut self.source) else { continue };
            complaints.extend(unknowns.into_iter().map(|unknown| match unknown {
                Unknown::Undefined(name) => (name, join!["undefined variable: ", name]),
                Unknown::Overflow => {
                    (gap.source, join!["unable to substitute variable or numeric expression: overflow error"])
                }
            }));
        }
        self.source.extend_from_slice(&parts.regex[copied..template.regex.end]);
        if complaints.is_empty() { Ok(()) } else { Err(complaints) }
    }

    /// The first match in this part of the input. It sets no variable.
    pub fn peek(&mut self, pattern: &Pattern<'a>, within: Range<usize>) -> Search<'a> {
        let text = &self.input.text[within.clone()];
        let shifted = |range: Range<usize>| within.start + range.start..within.start + range.end;
        self.captured.clear();
        if pattern.kind() == Kind::End {
            return Ok(Some(shifted(text.len()..text.len())));
        }
        if pattern.template.is_none() && !self.options.ignore_case {
            return Ok(
                whobroke_ere::find_bytes(text, pattern.text).map(|at| shifted(at..at + pattern.text.len()))
            );
        }
        self.fill(pattern)?;
        let mut give_up = |error: &dyn std::fmt::Display| {
            self.report.has_given_up = true;
            vec![(pattern.text, format!("cannot match the pattern: {error}").into())]
        };
        match self.regex.replace(&self.source, self.options.ignore_case) {
            Ok(()) => {}
            Err(error @ whobroke_ere::Error::TooLarge) => return Err(give_up(&error)),
            // Parts that are each valid need not be so together, and then LLVM finds nothing.
            Err(_) => return Ok(None),
        }
        let captures = self.script.parts.captures(pattern);
        if captures.is_empty() {
            // The line feed before an empty line is not a part of its match.
            let skip = usize::from(pattern.kind() == Kind::Empty);
            return Ok(self
                .regex
                .find(text)
                .map_err(|error| give_up(&error))?
                .map(|range| shifted(range.start + skip..range.end)));
        }
        Ok(self.regex.captures(text).map_err(|error| give_up(&error))?.map(|groups| {
            let group = |number: usize| {
                shifted(groups.get(number).cloned().flatten().unwrap_or(text.len()..text.len()))
            };
            self.captured.extend(captures.iter().map(|&capture| (capture, group(capture.group as usize))));
            group(0)
        }))
    }

    fn search(&mut self, pattern: &Pattern<'a>, within: Range<usize>) -> Search<'a> {
        self.replaced.clear();
        let found = self.peek(pattern, within)?;
        for (capture, range) in &self.captured {
            let text = &self.input.text[range.clone()];
            self.replaced.push(if capture.is_number {
                let value = self.variables.numbers[capture.id as usize].format.read(text);
                self.variables.set_number(capture.id as usize, value, self.options.dialect)
            } else {
                self.variables.set_text(capture.id as usize, text)
            });
        }
        Ok(found)
    }

    /// Reports it if there is no match. `turn` counts the matches of a `-COUNT`.
    fn require(&mut self, pattern: &Pattern<'a>, turn: u32, within: Range<usize>) -> Option<Range<usize>> {
        match self.search(pattern, within.clone()) {
            Ok(Some(found)) => Some(found),
            other => {
                self.report_absence(pattern, turn, within, other.err().unwrap_or_default());
                None
            }
        }
    }

    /// From the start of the first match to the end of the last.
    fn all_turns(&mut self, pattern: &Pattern<'a>, mut within: Range<usize>) -> Option<Range<usize>> {
        let mut start = None;
        for turn in 1..=pattern.directive.count {
            let found = self.require(pattern, turn, within.clone())?;
            self.report_match(pattern, turn, &found);
            within.start = found.end;
            start.get_or_insert(found.start);
        }
        Some(start?..within.start)
    }

    /// `None` if any of the patterns is there. All of those are reported.
    fn forbid(&mut self, patterns: [&[Pattern<'a>]; 2], within: Range<usize>) -> Option<()> {
        let failures = self.report.mismatches.len();
        for pattern in patterns[0].iter().chain(patterns[1]) {
            match self.search(pattern, within.clone()) {
                Ok(Some(found)) => self.report_match(pattern, 1, &found),
                other => self.report_absence(pattern, 1, within.clone(), other.err().unwrap_or_default()),
            }
        }
        (self.report.mismatches.len() == failures).then_some(())
    }

    /// Matches `-DAG`s in any order and without overlaps. Returns the stretch that they cover.
    fn any_order(&mut self, group: &[Pattern<'a>], within: Range<usize>) -> Option<Range<usize>> {
        let mut taken: Vec<Range<usize>> = Vec::new();
        for pattern in group {
            let (mut from, mut place) = (within.start, 0);
            let found = loop {
                let found = self.require(pattern, 1, from..within.end)?;
                if self.options.verbosity > 1 {
                    self.report_match(pattern, 1, &found);
                }
                place += taken[place..].partition_point(|earlier| earlier.end <= found.start);
                match taken
                    .get(place)
                    .filter(|earlier| earlier.start < found.end && !self.options.allow_dag_overlap)
                {
                    Some(earlier) => {
                        self.report_overlap(pattern, earlier.clone());
                        (from, place) = (earlier.end, place + 1);
                    }
                    None => break found,
                }
            };
            match taken.first_mut().filter(|_| self.options.allow_dag_overlap) {
                Some(all) => *all = all.start.min(found.start)..all.end.max(found.end),
                None => taken.insert(place, found.clone()),
            }
            if self.options.verbosity < 2 {
                self.report_match(pattern, 1, &found);
            }
        }
        Some(taken.first()?.start..taken.last()?.end)
    }

    /// Returns where its match ends.
    fn step(&mut self, step: &[Pattern<'a>], mut within: Range<usize>) -> Option<usize> {
        let (script, (pattern, before)) = (self.script, step.split_last()?);
        let mut forbidden = [&script.patterns[..script.implicit], &[]];
        for group in before.chunk_by(|a, b| a.kind() == b.kind()) {
            if group[0].kind() == Kind::Not {
                forbidden[1] = group;
                continue;
            }
            let covered = self.any_order(group, within.clone())?;
            self.forbid(std::mem::take(&mut forbidden), within.start..covered.start)?;
            within.start = covered.end;
        }
        let found = self.all_turns(pattern, within.clone())?;
        let skipped = within.start..found.start;
        let breaks = || line_breaks(&self.input.text[skipped.clone()]);
        let misplaced = match pattern.kind() {
            Kind::Next | Kind::Empty => match breaks() {
                None => Some((Fault::OnSameLine, None)),
                Some((end, is_further)) => {
                    is_further.then_some((Fault::NotOnNextLine, Some(skipped.start + end)))
                }
            },
            Kind::Same => breaks().map(|_| (Fault::NotOnSameLine, None)),
            _ => None,
        };
        if let Some((fault, next_line)) = misplaced {
            self.report_misplaced(pattern, fault, within, found, next_line);
            return None;
        }
        self.forbid(forbidden, skipped)?;
        Some(found.end)
    }

    /// Labels are found first, and divide the input. After a mismatch, the next part is still checked.
    fn all_steps(&mut self) {
        let (script, length, mut start) = (self.script, self.input.text.len(), 0);
        let is_label = |pattern: &Pattern| pattern.kind() == Kind::Label;
        for (place, part) in script.patterns[script.implicit..].split_inclusive(is_label).enumerate() {
            let label = part.last().filter(|last| is_label(last));
            let end = match label.map(|label| self.all_turns(label, start..length)) {
                Some(Some(found)) => found.end,
                Some(None) => return,
                None => length,
            };
            if place > 0 && self.options.enable_var_scope {
                self.variables.forget_locals();
            }
            let mut steps = part.split_inclusive(|pattern| pattern.kind().is_step());
            steps.try_fold(start, |start, step| self.step(step, start..end));
            start = end;
        }
    }
}
