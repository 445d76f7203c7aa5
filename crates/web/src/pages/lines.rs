//! Lines of a stored log, read and searched at a cost that does not grow with the log.

use std::time::{Duration, Instant};

use anstream::adapter::WinconBytes;
use anstyle::{Effects, Style};
use maud::{Markup, html};
use regex::bytes::RegexBuilder;
use tokio::sync::Semaphore;
use whobroke_store::{StepId, Store};
use whobroke_triage::safe;

use crate::problem::{Problem, Result};

/// A longer line is cut.
const LONGEST: usize = 16 << 10;
/// One page keeps and reads at most so many bytes.
const KEPT: usize = 512 << 10;
const READ: usize = 8 << 20;
const HITS: usize = 200;
/// After this long, a search shows what it has and offers to go on.
const SEARCH_TIME: Duration = Duration::from_secs(3);
static SEARCHES: Semaphore = Semaphore::const_new(2);

#[derive(Default)]
pub struct Line {
    pub number: u64,
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Line {
    fn extend(&mut self, bytes: &[u8]) {
        let room = LONGEST - self.bytes.len();
        self.is_cut |= bytes.len() > room;
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    /// What a terminal would show. `style` is the one in force, before and after.
    pub fn render(&self, style: &mut Style) -> Markup {
        // A parser of its own for each line, so that a sequence which never ends hides no other.
        let text =
            [style.render().to_string().as_bytes(), String::from_utf8_lossy(&self.bytes).as_bytes(), b"\n"]
                .concat();
        let (mut spans, mut is_overwritten) = (Vec::<(Style, String)>::new(), false);
        for (next, text) in WinconBytes::new().extract_next(&text) {
            *style = next;
            for (place, piece) in text.trim_end_matches('\n').split('\r').enumerate() {
                is_overwritten |= place > 0;
                if !piece.is_empty() {
                    spans.truncate(if std::mem::take(&mut is_overwritten) { 0 } else { spans.len() });
                    spans.push((next, safe(piece)));
                }
            }
        }
        html! {
            @for (style, text) in spans {
                @match classes(style).as_str() { "" => (text), classes => span class=(classes) { (text) } }
            }
            @if self.is_cut { em.muted { " … the rest of this line is only in the raw log" } }
        }
    }
}

/// Colours become the sixteen of the style sheet, which can be read on both of its backgrounds.
fn classes(style: Style) -> String {
    let colour = style.get_fg_color().or(style.get_bg_color());
    let colour = colour.map(|colour| {
        format!("c{}", anstyle_lossy::color_to_ansi(colour, anstyle_lossy::palette::VGA) as u8 % 8)
    });
    let effects =
        [(Effects::BOLD, "b"), (Effects::DIMMED, "d"), (Effects::ITALIC, "i"), (Effects::UNDERLINE, "u")];
    let effects =
        effects.iter().filter(|(effect, _)| style.get_effects().contains(*effect)).map(|(_, class)| *class);
    colour.as_deref().into_iter().chain(effects).collect::<Vec<_>>().join(" ")
}

/// Up to `most` lines from `first` on; fewer if they are very long.
pub async fn read(store: &Store, step: StepId, first: u64, most: u64) -> Result<Vec<Line>> {
    let mut reader = store.log_reader(step, first, Some(most)).await?;
    let (mut lines, mut line) = (Vec::new(), Line { number: first, ..Line::default() });
    let (mut kept, mut read) = (0, 0);
    while read < READ
        && let Some(bytes) = reader.next().await?
    {
        read += bytes.len();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes) {
            line.extend(&bytes[start..end]);
            (kept, start) = (kept + line.bytes.len(), end + 1);
            let next = Line { number: line.number + 1, ..Line::default() };
            lines.push(std::mem::replace(&mut line, next));
            if kept > KEPT {
                return Ok(lines);
            }
        }
        line.extend(&bytes[start..]);
    }
    lines.extend((!line.bytes.is_empty()).then_some(line));
    Ok(lines)
}

/// The lines from `first` on that hold the text in any case, and the line to go on from, if any.
pub async fn search(store: &Store, step: StepId, first: u64, text: &str) -> Result<(Vec<Line>, Option<u64>)> {
    let letters: Vec<String> = text.chars().map(|letter| regex::escape(&letter.to_string())).collect();
    let compile = |between| {
        let pattern = RegexBuilder::new(&letters.join(between)).case_insensitive(true).build();
        pattern
            .ok()
            .filter(|_| letters.len() <= 500 && !text.contains('\n'))
            .ok_or_else(|| Problem::invalid("search for at most 500 letters of one line"))
    };
    let (plain, coloured) = (compile("")?, compile(r"(?:\x1b\[[0-9;]*[mK])*")?);
    let _turn = SEARCHES.acquire().await;
    let (mut reader, started) = (store.log_reader(step, first, None).await?, Instant::now());
    // `rest` is the unfinished line at the end of what has been read, or the end of that line.
    let (mut hits, mut number, mut rest) = (Vec::<Line>::new(), first, Vec::new());
    loop {
        let next = reader.next().await?;
        rest.extend_from_slice(next.as_deref().unwrap_or_default());
        let pattern = if memchr::memchr(0x1b, &rest).is_some() { &coloured } else { &plain };
        let whole =
            memchr::memrchr(b'\n', &rest).filter(|_| next.is_some()).map_or(rest.len(), |last| last + 1);
        let (mut counted, mut from) = (0, 0);
        while let Some(found) = pattern.find_at(&rest[..whole], from) {
            let start = memchr::memrchr(b'\n', &rest[..found.start()]).map_or(0, |before| before + 1);
            let end =
                memchr::memchr(b'\n', &rest[found.end()..]).map_or(rest.len(), |after| found.end() + after);
            number += memchr::memchr_iter(b'\n', &rest[counted..start]).count() as u64;
            (counted, from) = (start, end);
            if hits.last().is_none_or(|last| last.number != number) {
                let mut line = Line { number, ..Line::default() };
                line.extend(&rest[start.max(found.start().saturating_sub(LONGEST / 16))..end]);
                hits.push(line);
            }
            if hits.len() == HITS {
                return Ok((hits, Some(number + 1)));
            }
        }
        number += memchr::memchr_iter(b'\n', &rest[counted..]).count() as u64;
        let last_line = memchr::memrchr(b'\n', &rest).map_or(0, |last| last + 1);
        rest.drain(..last_line.max(rest.len().saturating_sub(4 * LONGEST)));
        if next.is_none() || started.elapsed() > SEARCH_TIME {
            return Ok((hits, next.map(|_| number.max(first + 1))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(lines: &[&[u8]]) -> Vec<String> {
        let mut style = Style::new();
        lines
            .iter()
            .map(|bytes| Line { bytes: bytes.to_vec(), ..Line::default() }.render(&mut style).into_string())
            .collect()
    }

    #[test]
    fn colours_become_classes_and_last_until_they_are_reset() {
        assert_eq!(
            shown(&[b"a \x1b[1;31m<b>", b"c\x1b[0m d", b"\x1b[38;2;0;170;0me\x1b[m"]),
            [
                "a <span class=\"c1 b\">&lt;b&gt;</span>",
                "<span class=\"c1 b\">c</span> d",
                "<span class=\"c2\">e</span>"
            ]
        );
    }

    #[test]
    fn a_line_shows_what_a_terminal_would() {
        assert_eq!(shown(&[b"10%\r50%\r100%\r", b"dos\r", b"\xff\x07x"]), ["100%", "dos", "\u{fffd}x"]);
        assert_eq!(shown(&[b"a\x1b]0;never ended", b"error"]), ["a", "error"]);
    }
}
