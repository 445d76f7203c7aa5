//! Diagnostics of the form `file:line:column: error: message`: clang, GCC, TableGen, MLIR, javac
//! and the many tools that imitate them.

use whobroke_model::Kind;

use super::{Recogniser, configure};
use crate::clue::Clue;
use crate::normalise;
use crate::pattern::re;
use crate::scene::Scene;
use crate::window::{Cursor, Line};

pub(super) const DIAGNOSTIC: Recogniser =
    Recogniser { words: &[": error:", ": fatal error:", ": warning: "], read };

struct Diagnostic<'a> {
    file: &'a str,
    line: &'a str,
    severity: &'a str,
    message: &'a str,
}

fn parse(text: &str) -> Option<Diagnostic<'_>> {
    let (head, severity, message) = memchr::memchr_iter(b':', text.as_bytes()).find_map(|colon| {
        let rest = text[colon + 1..].strip_prefix(' ')?;
        let severities =
            ["error:", "fatal error:", "warning:", "note:", "Error:", "Fatal error:", "Fatal Error:"];
        severities.iter().find_map(|&severity| Some((&text[..colon], severity, rest.strip_prefix(severity)?)))
    })?;
    // MLIR adds the place within a part of a split file.
    let head = head.split_once(" offset :").map_or(head, |(place, _)| place);
    let numbered = |head: &'_ str| {
        let (rest, number) = head.rsplit_once(':')?;
        (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'))
            .then_some(rest.len())
    };
    let last = numbered(head)?;
    let (file, line) = match numbered(&head[..last]) {
        Some(first) => (&head[..first], &head[first + 1..last]),
        None => (&head[..last], &head[last + 1..]),
    };
    let file = if file.ends_with("{standard input}") {
        "{standard input}"
    } else {
        file.rsplit([' ', '\t']).next()?
    };
    // A clock, as in `12:30:59: error:`, is not a place.
    file.bytes().any(|byte| byte.is_ascii_alphabetic()).then(|| Diagnostic {
        file,
        line,
        severity,
        message: message.trim(),
    })
}

fn read(at: &Cursor, scene: &mut Scene) -> Option<()> {
    let found = parse(at.line.text)?;
    let own = snippet(at.after(), found.message.is_empty());
    scene.claim(at, at.after().take(own).last().unwrap_or(at.line));
    if matches!(found.severity, "warning:" | "note:") || configure::is_probe(found.file) {
        return Some(());
    }
    let first = at.after().next().map_or("", |line| line.text.trim());
    let message = if found.message.is_empty() { first } else { found.message };
    let clue = Clue::diagnostic(Kind::Compile, "compiler", at.line, found.file, found.line, message);
    let Some(mut clue) = scene.if_new(at, clue) else { return Some(()) };
    clue.show(at.after().take(own.min(4)));
    clue.show(
        at.before().take(8).take_while(is_context).filter(|line| !line.text.starts_with("   ")).take(2),
    );
    let mut end = own;
    for notes in 0..20 {
        let Some(note) =
            at.after().nth(end).filter(|line| parse(line.text).is_some_and(|it| it.severity == "note:"))
        else {
            break;
        };
        let length = snippet(at.after().skip(end + 1), false);
        if notes < 2 && !note.text.contains("see current operation") {
            clue.show(at.after().skip(end).take(1 + length.min(2)));
        }
        // An error inside the standard library is the mistake of whoever instantiated it.
        let file = parse(note.text).map_or("", |it| it.file);
        if clue.cascade.as_deref().is_some_and(is_system) && !is_system(file) {
            clue.show_at(1, note.into());
            clue.cascade = Some(file.to_owned());
        }
        end += 1 + length;
    }
    scene.claim(at, at.after().take(end).last().unwrap_or(at.line));
    if !scene.in_job() {
        clue.reproduce = command(at, found.file);
    }
    scene.add(at, clue);
    Some(())
}

fn is_system(file: &str) -> bool {
    file.contains("/include/c++/") || file.starts_with("/usr/include/")
}

/// How many lines of quoted source follow a diagnostic.
fn snippet<'a>(after: impl Iterator<Item = Line<'a>> + Clone, message_follows: bool) -> usize {
    let has_gutter = |line: &Line| {
        line.text
            .trim_start_matches([' ', '+'])
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .trim_start()
            .starts_with('|')
    };
    let is_caret =
        |line: Line| line.text.contains('^') && line.text.bytes().all(|byte| b" \t^~".contains(&byte));
    if message_follows {
        return after.take_while(|line| line.indent() > 0).take(12).count();
    }
    match after.clone().take_while(has_gutter).take(12).count() {
        0 if after.clone().nth(1).is_some_and(is_caret) => 2,
        count => count,
    }
}

/// Lines that say how the compiler got to the error.
fn is_context(line: &Line) -> bool {
    re!(r"^In file included from |^ +from \S+:\d|: In (?:\w+ )*(?:function|instantiation|constructor)|:  +required (?:from|by)").is_match(line.text)
}

/// make echoes the command some lines above its output.
fn command(at: &Cursor, file: &str) -> Option<String> {
    let context = at.before().take_while(is_context).last();
    let outermost = context.and_then(|line| re!(r"^In file included from (\S+?):\d").extract(line.text));
    let name = normalise::file_name(outermost.unwrap_or(file));
    let compiles = re!(
        r"^(?:cd \S+ && |libtool: compile: +|\+ )?(?:ccache |sccache )?\S*(?:cc|\+\+|clang|tblgen)(?:-[\d.]+)? +\S"
    );
    let names = |line: &Line| {
        line.text.contains(name) && line.text.split(' ').any(|word| normalise::file_name(word) == name)
    };
    let line = at.before().take(20).find(|line| compiles.is_match(line.text) && names(line))?;
    Some(line.text.trim_start_matches("libtool: compile:").trim_start_matches(['+', ' ']).to_owned())
}
