//! Python's tracebacks, whose last line is the message, and the headers that unittest puts on them.

use whobroke_model::Kind;

use super::Recogniser;
use crate::clue::Clue;
use crate::pattern::re;
use crate::scene::Scene;
use crate::window::{Cursor, Line};

pub(super) const TRACEBACK: Recogniser = Recogniser { words: &["traceback (most recent call last)"], read };

fn read(at: &Cursor, scene: &mut Scene) -> Option<()> {
    let frames: Vec<Line> = at.indented().collect();
    let last = at.after().nth(frames.len())?;
    let message = last.text.trim();
    let kind = match re!(r"^([\w.]+)(?::|$)").extract(message)?.rsplit('.').next()? {
        "ModuleNotFoundError" => Kind::Dependency,
        "MemoryError" | "OutOfMemoryError" => Kind::Oom,
        "ConnectionError" | "URLError" | "HTTPError" | "gaierror" | "MaxRetryError" => Kind::Network,
        _ => Kind::Other,
    };
    let rest = at.after().skip(frames.len() + 1);
    let chained = rest
        .clone()
        .take(3)
        .any(|line| re!(r"^\s*(?:During handling|The above exception)").is_match(line.text));
    // A wrapper script's traceback only repeats that its child failed.
    let weight = if chained || message.contains("CalledProcessError") { 0.6 } else { 0.95 };
    let mut clue = Clue::new(kind, "python", last, message).weak(weight);
    let place = re!(r#"File "(?<file>.*)", line (?<line>\d+)"#);
    if let Some(found) = frames.iter().rev().find_map(|line| place.captures(line.text)) {
        clue = clue.at(found.text("file"), found.text("line"));
    }
    clue.show(
        frames.iter().rev().copied().filter(|line| !line.text.trim_start().starts_with(['^', '~'])).take(4),
    );
    clue.show(rest.take_while(|line| line.has_content() && !line.text.starts_with(['=', '$'])).take(2));
    clue.show([at.line]);
    scene.claim(at, last);
    let header = at
        .before()
        .take(3)
        .find_map(|line| Some((line, re!(r"^(?:FAIL|ERROR)(?: \[.*\])?: (.*)").extract(line.text)?)));
    if let Some((header, test)) =
        header.filter(|_| at.before().next().is_some_and(|line| line.text.starts_with("-----")))
    {
        let named = Clue::mention(Kind::Test, "python", header, test);
        clue.show_at(1, header.into());
        clue = Clue {
            headline: clue.headline,
            rows: clue.rows,
            location: clue.location,
            mention: false,
            ..named
        };
    }
    scene.add(at, clue);
    Some(())
}
