//! A mismatch as a short diff: `-` is what the directives expect, and `+` is what the input has.

use std::ops::Range;

use whobroke_model::{Fault, Mismatch};

use crate::document::{BOLD, CYAN, GREEN, Printer, RED, trim_end, trim_start};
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

impl Row<'_, '_> {
    fn line(&self) -> Option<usize> {
        match *self {
            Self::Same(number) | Self::Actual(number) => Some(number),
            Self::Expected(_) | Self::Gap => None,
        }
    }
}

/// One line that is safe for a terminal. Blanks at its end show as dots.
fn shown(text: &[u8]) -> String {
    let blanks = text.iter().rev().take_while(|&&byte| byte == b' ').count();
    let text = String::from_utf8_lossy(&text[..(text.len() - blanks).min(4 * WIDTH + 4)]);
    let mut letters = text.chars().chain(std::iter::repeat_n('·', blanks));
    let mut line = String::new();
    for letter in letters.by_ref().take(WIDTH) {
        if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line.extend(letters.next().map(|_| '…'));
    line
}

/// How much of their start two lines must lose for their first difference to show.
fn hidden_start(expected: &[u8], actual: &[u8]) -> usize {
    let common = expected.iter().zip(actual).take_while(|(one, other)| one == other).count();
    let is_letter_start = |&at: &usize| expected[at] & 0xc0 != 0x80;
    if common < WIDTH * 3 / 4 { 0 } else { (0..=common - WIDTH / 4).rfind(is_letter_start).unwrap_or(0) }
}

impl<'a> Matcher<'a> {
    /// What a row quotes. Its margins stay where they can be the difference.
    fn quoted(&self, row: &Row<'_, 'a>) -> &'a [u8] {
        let text = match *row {
            Row::Same(number) | Row::Actual(number) => &self.input.text[self.input.line(number)],
            Row::Expected(pattern) => pattern.text,
            Row::Gap => b"",
        };
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        if self.options.strict_whitespace { text } else { trim_end(trim_start(text)) }
    }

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
        // A guess on the line of the previous match would blame a line that is right.
        let is_taken = mismatch.fault != Fault::Excluded && within.start > self.input.line(from).start;
        let actual = mismatch.actual.as_ref().map(|actual| actual.line as usize);
        let actual = actual.filter(|&line| line > from || !is_taken);
        match (pattern.kind(), actual) {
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
                let last = rows.iter().filter_map(Row::line).max().unwrap_or(from);
                if let Some(line) =
                    actual.filter(|&line| mismatch.fault == Fault::NotOnNextLine && line > last)
                {
                    rows.extend((line > last + 1).then_some(Row::Gap));
                    rows.push(Row::Same(line));
                }
                rows
            }
            (Kind::Same, _) if mismatch.fault != Fault::NotOnSameLine => {
                before(from + 1).chain([Row::Expected(pattern)]).collect()
            }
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
        let rows = self.rows(pattern, mismatch, within);
        let expected = rows.iter().position(|row| matches!(row, Row::Expected(_)));
        let actual = rows.iter().position(|row| matches!(row, Row::Actual(_)));
        let hidden = expected.zip(actual).map_or(0, |(expected, actual)| {
            hidden_start(self.quoted(&rows[expected]), self.quoted(&rows[actual]))
        });
        for (place, row) in rows.iter().enumerate() {
            let text = match self.quoted(row) {
                text if hidden > 0 && [expected, actual].contains(&Some(place)) => {
                    format!("…{}", shown(&text[hidden..]))
                }
                text => shown(text),
            };
            match row {
                Row::Same(number) => printer.write(format!("  {number:>6} | {text}\n")),
                Row::Actual(number) => printer.paint(GREEN, format!("+ {number:>6} | {text}\n")),
                Row::Gap => printer.write("         ⋮\n"),
                Row::Expected(pattern) => {
                    let text = match pattern.kind() {
                        Kind::Empty => "(an empty line)".to_owned(),
                        Kind::Not => format!("(not: {text})"),
                        Kind::Same => format!("(on the same line: {text})"),
                        _ => text,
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
