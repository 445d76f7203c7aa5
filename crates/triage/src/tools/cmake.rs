//! CMake's errors and warnings: a header, then indented paragraphs and perhaps a call stack.

use whobroke_model::Kind;

use super::{Recogniser, configure};
use crate::clue::Clue;
use crate::normalise;
use crate::pattern::re;
use crate::scene::Scene;
use crate::window::{Cursor, Line};

pub(super) const MESSAGE: Recogniser =
    Recogniser { words: &["cmake error", "cmake warning", "cmake deprecation"], read };

fn read(at: &Cursor, scene: &mut Scene) -> Option<()> {
    let header = re!(r"CMake (?<severity>Error|Warning|Deprecation \w+)(?: \(dev\))?(?: (?:at|in) (?<file>.+?)(?::(?<line>\d+))?(?: \(\w+\))?:$|: ?(?<message>.*))")
        .captures(at.line.text)?;
    let is_stack = |line: &Line| line.text.trim_start().starts_with("Call Stack");
    let indent = at.line.indent();
    let block =
        at.after().take_while(|line| line.text.is_empty() || line.indent() > indent || is_stack(line));
    scene.claim(at, block.clone().last().unwrap_or(at.line));
    if header.text("severity") != "Error" || configure::is_probe(header.text("file")) {
        return Some(());
    }
    let body = block.clone().take_while(|line| !is_stack(line));
    let paragraph = body.clone().take_while(Line::has_content).map(|line| line.text.trim());
    let mut message =
        std::iter::once(header.text("message")).chain(paragraph.take(6)).collect::<Vec<_>>().join(" ");
    // "Cannot find source file:" names the file in a paragraph of its own.
    if message.ends_with(':') {
        let detail = body.clone().skip_while(Line::has_content).find(Line::has_content);
        message = format!("{message} {}", detail.map_or("", |line| line.text.trim()));
    }
    let mut clue =
        Clue::new(Kind::Configure, "cmake", at.line, &message).at(header.text("file"), header.text("line"));
    clue.identity = format!("{}\n{}", normalise::file_name(header.text("file")), clue.identity);
    clue.show(body.filter(Line::has_content).take(12));
    clue.show(block.skip_while(|line| !is_stack(line)).take(4));
    scene.add(at, clue);
    Some(())
}
