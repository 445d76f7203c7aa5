//! Reads `RUN:` and the other directives out of a test. The errors are in lit's words.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::condition;

const KEYWORDS: [&str; 8] =
    ["RUN:", "XFAIL:", "REQUIRES:", "UNSUPPORTED:", "ALLOW_RETRIES:", "END.", "DEFINE:", "REDEFINE:"];

/// A `RUN:`, a `DEFINE:` or a `REDEFINE:`, with the lines that continue it.
pub struct Line {
    pub keyword: &'static str,
    /// A command begins with the `%dbg(…)` that says where it is from.
    pub text: String,
    lines: [usize; 2],
}

#[derive(Default)]
pub struct Directives {
    pub script: Vec<Line>,
    pub xfail: Vec<String>,
    pub requires: Vec<String>,
    pub unsupported: Vec<String>,
    pub retries: Vec<i64>,
}

impl Line {
    pub fn command(origin: &str, text: &str) -> Self {
        Self { keyword: "RUN:", text: format!("%dbg({origin}) {text}"), lines: [0; 2] }
    }

    pub fn location(&self) -> String {
        match self.lines {
            [first, last] if first == last => format!("at line {first}"),
            [first, last] => format!("from line {first} to {last}"),
        }
    }

    fn is_open(&self) -> bool {
        self.text.ends_with('\\')
    }

    /// The name and the value of a definition.
    pub fn definition(&self) -> Result<(&str, &str), String> {
        let (name, value) =
            self.text.split_once('=').ok_or("Substitution's definition does not contain '='")?;
        let name = name.trim();
        let inside = name.strip_prefix("%{").and_then(|name| name.strip_suffix('}')).unwrap_or_default();
        if inside.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
            && inside.chars().all(|it| it.is_ascii_alphanumeric() || "-_:".contains(it))
        {
            return Ok((name, value.trim()));
        }
        Err(format!(
            "Substitution name '{name}' is malformed as it must start with '%{{', it must end with '}}', and the rest \
             must start with a letter or underscore and contain only alphanumeric characters, hyphens, underscores, \
             and colons"
        ))
    }
}

/// Replaces `%(line)`, `%(line+N)` and `%(line-N)`.
fn number_lines(mut text: &str, number: usize) -> String {
    let mut out = String::new();
    while let Some((before, rest)) = text.split_once("%(line") {
        let offset = |inside: &str| {
            let Some((sign, digits)) = inside.trim_start_matches(' ').split_at_checked(1) else {
                return inside.is_empty().then_some(0);
            };
            let digits = digits.trim_start_matches(' ');
            let is_valid = matches!(sign, "+" | "-") && digits.bytes().all(|byte| byte.is_ascii_digit());
            format!("{sign}{digits}").parse::<i64>().ok().filter(|_| is_valid)
        };
        out += before;
        text = match rest.split_once(')').and_then(|(inside, after)| Some((offset(inside)?, after))) {
            Some((offset, after)) => {
                out += &(number as i64).saturating_add(offset).to_string();
                after
            }
            None => {
                out += "%(line";
                rest
            }
        };
    }
    out + text
}

fn add_conditions(list: &mut Vec<String>, text: &str) -> Result<(), String> {
    let mut parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
    if let Some(open) = list.last_mut().filter(|last| last.ends_with('\\')) {
        open.pop();
        *open += parts.next().ok_or("the continuation is empty")?;
    }
    list.extend(parts.map(str::to_owned));
    let whole = list.iter().filter(|it| *it != "*" && !it.ends_with('\\'));
    whole.into_iter().try_for_each(|it| condition::holds(it, &[]).map(drop))
}

impl Directives {
    fn add_to_script(&mut self, keyword: &'static str, text: &str, number: usize) -> Result<(), String> {
        let text = number_lines(text, number);
        match self.script.last_mut().filter(|last| last.keyword == keyword && last.is_open()) {
            Some(_) if keyword != "RUN:" && text.trim().is_empty() => {
                return Err("Substitution's continuation is empty".to_owned());
            }
            Some(last) => {
                last.text.pop();
                last.lines[1] = number;
                last.text = match keyword {
                    "RUN:" => last.text.clone() + text.trim_end(),
                    _ => format!("{} {}", last.text.trim_end(), text.trim()),
                };
            }
            None => {
                let text = if keyword == "RUN:" {
                    Line::command(&format!("RUN: at line {number}"), &text).text
                } else {
                    text
                };
                self.script.push(Line { keyword, text: text.trim_end().to_owned(), lines: [number; 2] });
            }
        }
        let finished = self.script.last().filter(|last| keyword != "RUN:" && !last.is_open());
        finished.map_or(Ok(()), |last| last.definition().map(drop))
    }

    pub fn read(bytes: &[u8], needs_command: bool) -> Result<Self, String> {
        static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
            AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(KEYWORDS).expect("they are few")
        });
        let (mut all, mut number, mut done) = (Self::default(), 1, 0);
        while let Some(found) = FINDER.find(&bytes[done..]) {
            let (keyword, start) = (KEYWORDS[found.pattern()], done + found.end());
            number += memchr::memchr_iter(b'\n', &bytes[done..start]).count();
            done = memchr::memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |length| start + length);
            let text = str::from_utf8(&bytes[start..done])
                .map_err(|_| format!("the {keyword} directive on test line {number} is not UTF-8"))?
                .trim_end_matches('\r');
            match keyword {
                "END." if text.trim().is_empty() => break,
                "END." => Ok(()),
                "XFAIL:" => add_conditions(&mut all.xfail, text),
                "REQUIRES:" => add_conditions(&mut all.requires, text),
                "UNSUPPORTED:" => add_conditions(&mut all.unsupported, text),
                "ALLOW_RETRIES:" => {
                    text.trim().parse().map(|count| all.retries.push(count)).map_err(|_| {
                        format!("INTEGER parser requires the input to be an integer (got {text})")
                    })
                }
                _ => all.add_to_script(keyword, text, number),
            }
            .map_err(|error| format!("{error}\nin {keyword} directive on test line {number}"))?;
        }
        if needs_command && !all.script.iter().any(|line| line.keyword == "RUN:") {
            let is_wide = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
            let hint = if is_wide { ": it is UTF-16, and must be saved as UTF-8" } else { "" };
            return Err(format!("Test has no 'RUN:' line{hint}"));
        }
        if let Some(line) = all.script.iter().find(|line| line.is_open()) {
            return Err(format!(
                "Test has unterminated '{}' directive (with '\\') {}",
                line.keyword,
                line.location()
            ));
        }
        for (keyword, list) in
            [("XFAIL:", &all.xfail), ("REQUIRES:", &all.requires), ("UNSUPPORTED:", &all.unsupported)]
        {
            if list.last().is_some_and(|last| last.ends_with('\\')) {
                return Err(format!("Test has unterminated '{keyword}' lines (with '\\')"));
            }
        }
        if all.retries.len() > 1 {
            return Err("Test has more than one ALLOW_RETRIES lines".to_owned());
        }
        Ok(all)
    }
}
