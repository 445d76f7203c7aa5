//! A config's substitutions. Each applies to what the ones before it made, so one search finds the first that
//! can match, and the search is repeated only after the line has changed.

use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use fancy_regex::{Captures, Regex};
use serde::Deserialize;

use crate::regex::{self, Translated};

/// What a rule would do is known only to Python.
pub struct Untranslatable;

#[derive(Clone, Deserialize)]
pub struct Written {
    pub pattern: String,
    pub replacement: String,
    /// Whether `\1` in the replacement is a group.
    pub has_groups: bool,
}

pub struct Rule {
    pub written: Written,
    translated: Option<Translated>,
    regex: OnceLock<Option<Regex>>,
}

fn expand(template: &str, groups: &Captures, out: &mut String) -> Option<()> {
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('\\') {
        *out += before;
        let group = |name: &str| match name.parse::<usize>() {
            Ok(number) => (number < groups.len()).then(|| groups.get(number).map_or("", |it| it.as_str())),
            Err(_) => groups.name(name).map(|it| it.as_str()),
        };
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let (text, length) = match after.bytes().next()? {
            b'1'..=b'9' if digits < 3 => (group(&after[..digits])?, digits),
            b'g' => after
                .strip_prefix("g<")?
                .split_once('>')
                .and_then(|(name, _)| Some((group(name)?, name.len() + 3)))?,
            b'\\' => ("\\", 1),
            b'n' => ("\n", 1),
            b't' => ("\t", 1),
            other if other.is_ascii_alphanumeric() => return None,
            _ => ("\\", 0),
        };
        *out += text;
        rest = &after[length..];
    }
    *out += rest;
    Some(())
}

impl Rule {
    /// `replacement` stands in for the rule's own, as after `REDEFINE:`. `None` if nothing matches.
    pub fn apply(&self, line: &str, replacement: Option<&str>) -> Result<Option<String>, Untranslatable> {
        let translated = self.translated.as_ref().ok_or(Untranslatable)?;
        let has_groups = self.written.has_groups && replacement.is_none();
        let replacement = replacement.unwrap_or(&self.written.replacement);
        if translated.is_literal && !has_groups {
            return Ok(Some(line.replace(&translated.required, replacement)));
        }
        let regex = self
            .regex
            .get_or_init(|| regex::build(&translated.source).ok())
            .as_ref()
            .ok_or(Untranslatable)?;
        let (mut out, mut done) = (String::new(), 0);
        for groups in regex.captures_iter(line) {
            let groups = groups.map_err(|_| Untranslatable)?;
            // The two engines go on differently after an empty match.
            let whole = groups.get(0).filter(|whole| whole.start() < whole.end()).ok_or(Untranslatable)?;
            out += &line[done..whole.start()];
            match has_groups {
                true => expand(replacement, &groups, &mut out).ok_or(Untranslatable)?,
                false => out += replacement,
            }
            done = whole.end();
        }
        Ok((done > 0).then(|| out + &line[done..]))
    }
}

#[derive(Default)]
pub struct Rules {
    pub all: Vec<Rule>,
    index: OnceLock<Index>,
}

struct Index {
    finder: Option<AhoCorasick>,
    /// The rule of each text that `finder` has.
    owners: Vec<usize>,
    /// The rules that no text gives away.
    always: Vec<usize>,
}

impl Rules {
    pub fn new(written: Vec<Written>) -> Self {
        let rule = |written: Written| Rule {
            translated: regex::translate(&written.pattern),
            written,
            regex: OnceLock::new(),
        };
        Self { all: written.into_iter().map(rule).collect(), index: OnceLock::new() }
    }

    /// The places of the rules from `first` on that may match, in order.
    pub fn candidates(&self, line: &str, first: usize) -> Vec<usize> {
        let index = self.index.get_or_init(|| {
            let required = |place: usize| self.all[place].translated.as_ref().map_or("", |it| &it.required);
            let (always, owners): (Vec<_>, Vec<_>) =
                (0..self.all.len()).partition(|&place| required(place).is_empty());
            match AhoCorasick::new(owners.iter().map(|&place| required(place))) {
                Ok(finder) => Index { finder: Some(finder), owners, always },
                Err(_) => Index { finder: None, owners, always: (0..self.all.len()).collect() },
            }
        });
        let found = index.finder.iter().flat_map(|finder| finder.find_overlapping_iter(line));
        let mut places: Vec<usize> = found
            .map(|found| index.owners[found.pattern()])
            .chain(index.always.iter().copied())
            .filter(|&place| place >= first)
            .collect();
        places.sort_unstable();
        places.dedup();
        places
    }
}
