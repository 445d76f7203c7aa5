//! The conditions of `REQUIRES:`, `UNSUPPORTED:`, `XFAIL:` and `%if`. The errors are in lit's words.

use crate::pythonic::repr;
use crate::regex;

const MAX_DEPTH: usize = 300;

/// The first token, and what follows it. At the end the token is empty.
fn token(text: &str) -> Result<(&str, &str), String> {
    let rest = text.trim_start();
    let length = match rest.as_bytes() {
        [b'(' | b')' | b'!', ..] => 1,
        [b'&', b'&', ..] | [b'|', b'|', ..] => 2,
        _ => {
            let mut after = rest;
            loop {
                after =
                    after.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || "-+=._".contains(it));
                match braces(after) {
                    Some((_, next)) => after = next,
                    None => break rest.len() - after.len(),
                }
            }
        }
    };
    if length == 0 && !text.is_empty() {
        return Err(format!("couldn't parse text: {}", repr(text)));
    }
    Ok((&rest[..length], rest[length..].trim_start()))
}

/// The regex in the `{{…}}` that the text begins with, and the rest.
fn braces(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix("{{")?;
    let first = inside.chars().next()?.len_utf8();
    let end = first + inside[first..].find("}}")?;
    Some((&inside[..end], &inside[end + 2..]))
}

fn is_name(token: &str) -> bool {
    !["", "&&", "||", "!", "(", ")"].contains(&token)
}

fn shown(token: &str) -> String {
    if token.is_empty() { "<end of expression>".to_owned() } else { repr(token) }
}

struct Parser<'a> {
    next: &'a str,
    rest: &'a str,
    features: &'a [String],
    depth: usize,
}

impl Parser<'_> {
    fn accept(&mut self, wanted: &str) -> Result<bool, String> {
        let is_there = self.next == wanted;
        if is_there {
            (self.next, self.rest) = token(self.rest)?;
        }
        Ok(is_there)
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        let complaint = || format!("expected: {}\nhave: {}", shown(wanted), shown(self.next));
        if self.next == wanted { self.accept(wanted).map(drop) } else { Err(complaint()) }
    }

    fn any(&mut self) -> Result<bool, String> {
        let mut value = self.all()?;
        while self.accept("||")? {
            value |= self.all()?;
        }
        Ok(value)
    }

    fn all(&mut self) -> Result<bool, String> {
        let mut value = self.one()?;
        while self.accept("&&")? {
            value &= self.one()?;
        }
        Ok(value)
    }

    fn one(&mut self) -> Result<bool, String> {
        self.depth += 1;
        let name = self.next;
        let value = if self.depth > MAX_DEPTH {
            return Err(format!("it nests over {MAX_DEPTH} deep"));
        } else if self.accept("!")? {
            !self.one()?
        } else if self.accept("(")? {
            let value = self.any()?;
            self.expect(")").map(|()| value)?
        } else if is_name(name) {
            let value = self.has(name)?;
            self.accept(name).map(|_| value)?
        } else {
            return Err(format!("expected: '!', '(', '{{{{', or identifier\nhave: {}", shown(name)));
        };
        self.depth -= 1;
        Ok(value)
    }

    fn has(&self, mut name: &str) -> Result<bool, String> {
        let mut features = self.features.iter().map(String::as_str).chain(["true"]);
        if !name.contains("{{") {
            return Ok(features.any(|feature| feature == name));
        }
        let mut pattern = String::new();
        while let Some((at, (inside, after))) =
            name.find("{{").and_then(|at| Some((at, braces(&name[at..])?)))
        {
            pattern += &format!("{}(?:{inside})", fancy_regex::escape(&name[..at]));
            name = after;
        }
        pattern += &fancy_regex::escape(name);
        let regex = regex::compile(r"\A", &pattern, r"\z").map_err(|error| format!("bad regex: {error}"))?;
        Ok(features.any(|feature| regex.is_match(feature).unwrap_or(false)))
    }
}

pub fn holds(condition: &str, features: &[String]) -> Result<bool, String> {
    let evaluate = || {
        let (next, rest) = token(condition)?;
        let mut parser = Parser { next, rest, features, depth: 0 };
        let value = parser.any()?;
        parser.expect("").map(|()| value)
    };
    evaluate().map_err(|error| format!("{error}\nin expression: {}", repr(condition)))
}

/// The features that a condition names.
pub fn names(mut condition: &str) -> impl Iterator<Item = &str> {
    let tokens = std::iter::from_fn(move || {
        let (first, rest) = token(condition).ok().filter(|(first, _)| !first.is_empty())?;
        condition = rest;
        Some(first)
    });
    tokens.filter(|token| is_name(token))
}
