//! A mismatch as a short diff: `-` is what the directives expect, and `+` is what the input has.

use std::ops::Range;

use whobroke_model::{Fault, Mismatch};

use crate::document::{BOLD, CYAN, GREEN, Printer, RED};
use crate::matcher::Matcher;
use crate::pattern::Pattern;
use crate::scan::Kind;

/// So many directives and lines are compared, and so many equal lines stand around a difference.
const COMPARED: usize = 12;
const CONTEXT: usize = 2;
const WIDTH: usize = 200;

enum Row<'p, 'a> {
    /// A line of the input, by its number.
    Same(usize),
    Actual(usize),
    Expected(&'p Pattern<'a>),
    Gap,
}

/// One line that is safe for a terminal.
fn shown(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * WIDTH)]);
    let mut letters = text.trim_matches([' ', '\n']).chars();
    let mut line = String::new();
    for letter in letters.by_ref().take(WIDTH) {
        if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line.extend(letters.next().map(|_| '…'));
    line
}

impl<'a> Matcher<'a> {
    fn fits(&mut self, pattern: &Pattern<'a>, number: usize) -> bool {
        let line = self.input.line(number);
        let line = line.start..line.end - usize::from(self.input.text[line].ends_with(b"\n"));
        if pattern.kind() == Kind::Empty {
            line.is_empty()
        } else {
            matches!(self.peek(pattern, line), Ok(Some(_)))
        }
    }

    /// Lines up directives for consecutive lines with the input's, up to the end of the first difference.
    fn align<'p>(&mut self, patterns: &[&'p Pattern<'a>], lines: Range<usize>) -> Vec<Row<'p, 'a>> {
        let mut places: Vec<(usize, usize)> =
            (0..patterns.len()).flat_map(|place| (0..lines.len()).map(move |line| (place, line))).collect();
        places.sort_by_key(|&(place, line)| (place + line, place.abs_diff(line)));
        let again =
            places.into_iter().skip(1).find(|&(place, line)| self.fits(patterns[place], lines.start + line));
        let (missing, extra) = again.unwrap_or((1, lines.len().min(1)));
        let rest = patterns[missing..].iter().zip(lines.start + extra..lines.end).take(CONTEXT);
        let same: Vec<_> = rest
            .take_while(|(pattern, number)| self.fits(pattern, *number))
            .map(|(_, number)| Row::Same(number))
            .collect();
        patterns[..missing]
            .iter()
            .copied()
            .map(Row::Expected)
            .chain(lines.take(extra).map(Row::Actual))
            .chain(same)
            .collect()
    }

    fn rows<'p>(
        &mut self,
        pattern: &'p Pattern<'a>,
        mismatch: &Mismatch,
        within: Range<usize>,
    ) -> Vec<Row<'p, 'a>>
    where
        'a: 'p,
    {
        let (from, end) =
            (mismatch.from.line as usize, self.input.line_at(within.end).min(self.input.lines()) + 1);
        let same =
            |lines: Range<usize>| (lines.start.max(1)..lines.end.min(self.input.lines() + 1)).map(Row::Same);
        let before = |line: usize| same(line.saturating_sub(CONTEXT)..line);
        let around = |line: usize| {
            before(line).chain([Row::Expected(pattern), Row::Actual(line)]).chain(same(line + 1..line + 2))
        };
        match (pattern.kind(), mismatch.actual.as_ref().map(|actual| actual.line as usize)) {
            (Kind::Next | Kind::Empty, _) if mismatch.fault != Fault::OnSameLine => {
                let (script, mut rows): (_, Vec<_>) = (self.script, before(from + 1).collect());
                let later = &script.patterns[script.patterns.element_offset(pattern).unwrap_or_default()..];
                let later = later
                    .iter()
                    .filter(|it| it.kind() != Kind::Same)
                    .take_while(|it| matches!(it.kind(), Kind::Next | Kind::Empty));
                rows.extend(self.align(
                    &later.take(COMPARED).collect::<Vec<_>>(),
                    from + 1..end.min(from + 1 + COMPARED),
                ));
                rows
            }
            (Kind::Next | Kind::Empty | Kind::Same, _) => around(from).collect(),
            (_, Some(line)) if line > from + CONTEXT + 1 => {
                [Row::Same(from), Row::Gap].into_iter().chain(around(line)).collect()
            }
            (_, Some(line)) => around(line).collect(),
            (_, None) => before(from + 1)
                .chain([Row::Expected(pattern)])
                .chain(same(from + 1..end.min(from + 1 + CONTEXT)))
                .collect(),
        }
    }

    /// `within` is the part of the input that was searched.
    pub fn diff(&mut self, pattern: &Pattern<'a>, mismatch: &Mismatch, within: Range<usize>) -> Vec<u8> {
        let (mut printer, has_given_up) = (Printer::new(self.options.colour), self.report.has_given_up);
        let count =
            mismatch.count.map(|(turn, count)| format!(" ({turn} out of {count})")).unwrap_or_default();
        let (_, _, at) = self.script.locate(pattern.text);
        let column = self.script.locate(pattern.text).1.position(at).1;
        printer.paint(
            BOLD,
            format!("{}:{}:{column}: ", shown(mismatch.file.as_bytes()), mismatch.expected.line),
        );
        printer.paint(RED, "error: ");
        printer.paint(BOLD, format!("{}{count}\n", mismatch.message()));
        for row in self.rows(pattern, mismatch, within) {
            let line = |sign, number| {
                format!("{sign} {number:>6} | {}\n", shown(&self.input.text[self.input.line(number)]))
            };
            match row {
                Row::Same(number) => printer.write(line(' ', number)),
                Row::Actual(number) => printer.paint(GREEN, line('+', number)),
                Row::Gap => printer.write("         ⋮\n"),
                Row::Expected(pattern) => {
                    let text = match pattern.kind() {
                        Kind::Empty => "(an empty line)".to_owned(),
                        Kind::Not => format!("(not: {})", shown(pattern.text)),
                        _ => shown(pattern.text),
                    };
                    printer.paint(RED, format!("-        | {text}\n"));
                }
            }
        }
        for (source, value) in &mismatch.values {
            printer
                .paint(CYAN, format!("  with {} = {}\n", shown(source.as_bytes()), shown(value.as_bytes())));
        }
        self.report.has_given_up = has_given_up;
        printer.bytes
    }
}
