//! Turns a test's directives into commands. The errors are in lit's words.

use std::collections::HashMap;
use std::path::Path;

use super::condition;
use super::directives::Line;
use super::rules::{Rules, Untranslatable};
use crate::paths::{real, text};

/// What `%%` is while the others are replaced.
const PERCENT: &str = "#_MARKER_#";
const MAX_LINE: usize = 16 << 20;
const MAX_DEPTH: usize = 300;

pub enum Error {
    Invalid(String),
    Untranslatable,
}

impl From<Untranslatable> for Error {
    fn from(_: Untranslatable) -> Self {
        Self::Untranslatable
    }
}

impl<T: Into<String>> From<T> for Error {
    fn from(message: T) -> Self {
        Self::Invalid(message.into())
    }
}

pub struct Substituter<'a> {
    pub rules: &'a Rules,
    pub features: &'a [String],
    pub recursion_limit: Option<usize>,
    pub source: &'a str,
    /// `%t` without its `.tmp`.
    pub scratch: &'a str,
    /// Whether there is a `%T`, which lit 22 took away.
    pub has_scratch_directory: bool,
    /// In the order in which they apply, which is before all others.
    pub defined: Vec<(String, String)>,
    /// By the rule's place.
    pub redefined: HashMap<usize, String>,
}

macro_rules! builtins {
    ($($letter:literal),*) => {
        [
            "%{pathsep}", "%basename_t", "%{s:basename}", "%{s:stem}", "%{t:stem}", "%{fs-src-root}", "%{fs-tmp-root}",
            "%{fs-sep}", "%/et",
            $(
                concat!("%", $letter), concat!("%/", $letter), concat!("%{", $letter, ":real}"),
                concat!("%{/", $letter, ":real}"), concat!("%{/", $letter, ":regex_replacement}"), concat!("%:", $letter),
            )*
        ]
    };
}

const BUILTINS: [&str; 39] = builtins!("s", "S", "p", "t", "T");

fn hide_percents(line: String) -> Result<String, Error> {
    if line.len() > MAX_LINE {
        return Err("substitutions make a line of more than 16 MiB".into());
    }
    Ok(if line.contains("%%") { line.replace("%%", PERCENT) } else { line })
}

impl Substituter<'_> {
    fn builtins(&self) -> &'static [&'static str] {
        &BUILTINS[..BUILTINS.len() - if self.has_scratch_directory { 0 } else { 6 }]
    }

    fn builtin(&self, name: &str) -> String {
        let part = |path: &str, of: fn(&Path) -> Option<&std::ffi::OsStr>| {
            text(of(Path::new(path)).unwrap_or_default())
        };
        let folder = |path: &str| text(Path::new(path).parent().unwrap_or(Path::new("/")));
        let path = match name {
            "%{pathsep}" => return ":".to_owned(),
            "%basename_t" | "%{t:stem}" => return part(self.scratch, Path::file_name),
            "%{s:basename}" => return part(self.source, Path::file_name),
            "%{s:stem}" => return part(self.source, Path::file_stem),
            "%{fs-src-root}" | "%{fs-tmp-root}" | "%{fs-sep}" => return "/".to_owned(),
            "%/et" => return format!("{}.tmp", self.scratch.replace('\\', &"\\".repeat(8))),
            _ => match name.trim_start_matches(['%', '{', '/', ':']).as_bytes()[0] {
                b's' => self.source.to_owned(),
                b't' => format!("{}.tmp", self.scratch),
                b'T' => folder(self.scratch),
                _ => folder(self.source),
            },
        };
        let path = if name.ends_with(":real}") { text(real(path)) } else { path };
        let path = if name.contains('/') { path.replace('\\', "/") } else { path };
        match name {
            _ if name.ends_with("replacement}") => path.replace('@', r"\@").replace('&', r"\&"),
            _ if name.starts_with("%:") => path[1..].to_owned(),
            _ => path,
        }
    }

    fn define(&mut self, line: &Line) -> Result<(), Error> {
        let (name, value) = line.definition()?;
        let own = self.defined.iter().map(|(name, _)| name.as_str());
        let all = own
            .chain(self.rules.all.iter().map(|rule| rule.written.pattern.as_str()))
            .chain(self.builtins().iter().copied());
        let existing: Vec<(usize, &str)> =
            all.enumerate().filter(|(_, pattern)| pattern.contains(name)).collect();
        let listed: String =
            existing.iter().map(|(_, pattern)| format!("\nExisting pattern: {pattern}")).collect();
        let here = format!("'{}' directive {}", line.keyword, line.location());
        match (line.keyword, &existing[..]) {
            ("DEFINE:", []) => self.defined.insert(0, (name.to_owned(), value.to_owned())),
            ("DEFINE:", _) => {
                return Err(format!(
                    "Substitution whose pattern contains '{name}' is already defined before {here}{listed}"
                )
                .into());
            }
            (_, []) => return Err(format!("No substitution for '{name}' is defined before {here}").into()),
            (_, &[(place, pattern)]) if pattern == name => match place.checked_sub(self.defined.len()) {
                None => self.defined[place].1 = value.to_owned(),
                Some(place) => drop(self.redefined.insert(place, value.to_owned())),
            },
            (_, [_]) => {
                return Err(format!(
                    "Existing substitution whose pattern contains '{name}' does not have the pattern specified by \
                     {here}\nExpected pattern: {name}{listed}"
                )
                .into());
            }
            _ => {
                return Err(format!(
                    "Multiple substitutions whose patterns contain '{name}' are defined before {here}{listed}"
                )
                .into());
            }
        }
        Ok(())
    }

    /// Replaces each `%if`, up to the `%}` that ends the text if it is within one.
    fn choose(&self, rest: &mut &str, depth: usize) -> Result<String, Error> {
        let mut out = String::new();
        let branch = |rest: &mut &str, keyword: &str| -> Result<String, Error> {
            let text = self.choose(rest, depth + 1)?;
            *rest = rest
                .strip_prefix("%}")
                .ok_or_else(|| format!("'%}}' is missing for {keyword} substitution"))?;
            Ok(text)
        };
        loop {
            let end = rest.find("%}").filter(|_| depth > 0).into_iter().chain(rest.find("%if ")).min();
            out += &rest[..end.unwrap_or(rest.len())];
            *rest = &rest[end.unwrap_or(rest.len())..];
            let Some(after) = rest.strip_prefix("%if ") else { return Ok(out) };
            if depth > MAX_DEPTH {
                return Err(format!("%if nests over {MAX_DEPTH} deep").into());
            }
            let condition;
            (condition, *rest) = after.split_once("%{").ok_or("'%{' is missing for %if substitution")?;
            let (then, mut otherwise) = (branch(rest, "%if")?, String::new());
            if let Some(after) = rest.trim_start().strip_prefix("%else") {
                *rest =
                    after.trim_start().strip_prefix("%{").ok_or("'%{' is missing for %else substitution")?;
                otherwise = branch(rest, "%else")?;
            }
            out += &if condition::holds(condition, self.features)? { then } else { otherwise };
        }
    }

    fn once(&self, line: &str) -> Result<String, Error> {
        let mut line = hide_percents(line.to_owned())?;
        if line.contains("%if ") {
            line = hide_percents(self.choose(&mut line.as_str(), 0)?)?;
        }
        for (name, value) in &self.defined {
            if line.contains(name) {
                line = hide_percents(line.replace(name, value))?;
            }
        }
        let mut candidates = self.rules.candidates(&line, 0).into_iter();
        while let Some(place) = candidates.next() {
            if let Some(changed) =
                self.rules.all[place].apply(&line, self.redefined.get(&place).map(String::as_str))?
            {
                line = hide_percents(changed)?;
                candidates = self.rules.candidates(&line, place + 1).into_iter();
            }
        }
        for (name, place) in self.builtins().iter().zip(self.rules.all.len()..) {
            if line.contains(name) {
                let value = self.redefined.get(&place).cloned().unwrap_or_else(|| self.builtin(name));
                line = hide_percents(line.replace(name, &value))?;
            }
        }
        Ok(line.trim().to_owned())
    }

    fn command(&self, original: &str) -> Result<String, Error> {
        let mut line = self.once(original)?;
        if let Some(limit) = self.recursion_limit {
            let (mut before, mut steps) = (original.to_owned(), 0..limit);
            while line != before && steps.next().is_some() {
                let next = self.once(&line)?;
                before = std::mem::replace(&mut line, next);
            }
            if line != before {
                return Err(format!(
                    "Recursive substitution of '{original}' did not complete in the provided recursion limit ({limit})"
                )
                .into());
            }
        }
        Ok(line.replace(PERCENT, "%"))
    }

    pub fn commands(mut self, script: &[Line]) -> Result<Vec<Command>, Error> {
        let mut commands = Vec::new();
        for line in script {
            match line.keyword {
                "RUN:" => commands.push(Command::new(&self.command(&line.text)?)),
                _ => self.define(line)?,
            }
        }
        Ok(commands)
    }
}

#[derive(Clone)]
pub struct Command {
    /// Such as `RUN: at line 3`.
    pub origin: String,
    pub text: String,
}

impl Command {
    fn new(line: &str) -> Self {
        let marked = line.strip_prefix("%dbg(").and_then(|rest| rest.split_once(')'));
        let (origin, text) =
            marked.filter(|(origin, _)| !origin.contains(['\'', '"'])).unwrap_or(("command line", line));
        Self { origin: origin.to_owned(), text: text.to_owned() }
    }
}
