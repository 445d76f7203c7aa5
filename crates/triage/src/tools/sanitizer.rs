//! Reports of ASan, HWASan, LSan, MSan, TSan and UBSan, from their first line to `SUMMARY:`.

use whobroke_model::Kind;

use super::Recogniser;
use super::frames::Frame;
use crate::clue::Clue;
use crate::pattern::re;
use crate::scene::Scene;
use crate::window::{Cursor, Line};

const RULE: &str = "sanitizer";

pub(super) const REPORT: Recogniser = Recogniser { words: &["sanitizer: ", ": runtime error: "], read };

fn read(at: &Cursor, scene: &mut Scene) -> Option<()> {
    let (clue, last) = report(at.line, at.after())?;
    scene.claim(at, last);
    scene.add(at, clue);
    Some(())
}

/// The first report among `lines`.
pub(super) fn find<'a>(mut lines: impl Iterator<Item = Line<'a>> + Clone) -> Option<Clue> {
    std::iter::from_fn(|| Some((lines.next()?, lines.clone())))
        .find_map(|(line, after)| Some(report(line, after)?.0))
}

/// The report that starts at `first`, and its last line.
fn report<'a>(first: Line<'a>, after: impl Iterator<Item = Line<'a>> + Clone) -> Option<(Clue, Line<'a>)> {
    let text = first.text;
    let undefined = re!(r"(?<file>\S+?):(?<line>\d+)(?::\d+)?: runtime error: (?<message>.*)").captures(text);
    let report =
        re!(r"(?:ERROR|WARNING|^SUMMARY): (?<tool>\w+Sanitizer): (?<bug>.*?)(?: on | \(|:| 0x| /|$)")
            .captures(text);
    if undefined.is_none() && report.is_none() {
        return None;
    }
    let block =
        if text.starts_with("SUMMARY") { Vec::new() } else { block(after.clone(), undefined.is_some()) };
    let own = |line: &Line<'_>| Frame::parse(line.text).is_some_and(|frame| frame.is_own());
    let top = block.iter().find(|line| own(line)).and_then(|line| Frame::parse(line.text));
    let mut clue = if let Some(found) = undefined {
        let message = format!("runtime error: {}", found.text("message"));
        let clue =
            Clue::diagnostic(Kind::Sanitizer, RULE, first, found.text("file"), found.text("line"), &message);
        // The operands differ from run to run, and so may their signs.
        Clue { cascade: None, identity: clue.identity.replace("-#", "#"), ..clue }
    } else {
        let found = report?;
        let place = top.as_ref().map(|frame| format!(" in {}", frame.function())).unwrap_or_default();
        let clue = Clue::new(
            Kind::Sanitizer,
            RULE,
            first,
            &format!("{}: {}{place}", found.text("tool"), found.text("bug")),
        );
        let (file, line) = top.as_ref().and_then(Frame::location).unwrap_or_default();
        // An abort has its own message, and with no frame nothing says that two tests share a bug.
        let vague = found.text("bug") == "ABRT" || (top.is_none() && text.starts_with("SUMMARY"));
        if vague { clue.weak(0.95) } else { clue.at(file, line) }
    };
    let summary = block.last().filter(|line| line.text.starts_with("SUMMARY"));
    let mut stacks = block
        .split(|line| line.text.is_empty())
        .filter(|stack| stack.iter().any(|line| Frame::parse(line.text).is_some()));
    let mut show = |clue: &mut Clue, frames: usize| {
        let stack = stacks.next().unwrap_or_default();
        clue.show(stack.iter().copied().take_while(|line| Frame::parse(line.text).is_none()).take(2));
        clue.show(stack.iter().copied().filter(own).take(frames));
    };
    show(&mut clue, 4);
    if let Some(&summary) = summary {
        clue.show_at(3, summary.into());
    }
    show(&mut clue, 2);
    show(&mut clue, 2);
    let legend =
        after.skip(block.len()).take(60).find(|line| summary.is_some() && line.text.ends_with("==ABORTING"));
    Some((clue, legend.or(block.last().copied()).unwrap_or(first)))
}

/// UBSan may print a single line, so its block ends with the first that is not part of a stack.
fn block<'a>(after: impl Iterator<Item = Line<'a>> + Clone, undefined: bool) -> Vec<Line<'a>> {
    let in_stack = |line: &Line| line.text.is_empty() || line.indent() > 0 || line.text.contains(": note: ");
    let is_next =
        |line: &Line| re!(r"(?:ERROR|WARNING): \w+Sanitizer|: runtime error: |^\*{20}").is_match(line.text);
    let lines = after.take_while(|line| !is_next(line));
    let stack =
        lines.clone().take_while(|line| in_stack(line) || (!undefined && !line.text.starts_with("SUMMARY")));
    let length = stack.count();
    match lines.clone().nth(length) {
        Some(summary) if summary.text.starts_with("SUMMARY") => lines.take(length + 1).collect(),
        // The report is cut short, so only its first stack is surely its own.
        _ => lines
            .take(length)
            .enumerate()
            .take_while(|(index, line)| *index < 4 || in_stack(line))
            .map(|(_, line)| line)
            .collect(),
    }
}
