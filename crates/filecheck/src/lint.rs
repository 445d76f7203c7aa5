//! Finds what looks like a directive and checks nothing.
//!
//! Only a comment that starts with such a word is looked at. The prefixes in use are those that the
//! file's own RUN lines name, so a file without any is left alone unless prefixes are given.

use std::collections::{BTreeMap, BTreeSet};

use crate::document::{Document, Level, Printer, offset};
use crate::scan::{Head, SUFFIXES, head, is_in_word};
use crate::{File, Options};

/// Words that switch a directive off on purpose, and lit's own.
const MEANT: [&str; 16] = [
    "TODO",
    "FIXME",
    "XXX",
    "DISABLED",
    "DISABLE",
    "COM",
    "NOTE",
    "RUN",
    "XFAIL",
    "REQUIRES",
    "UNSUPPORTED",
    "DEFINE",
    "REDEFINE",
    "END",
    "ALLOW_RETRIES",
    "SKIP",
];

/// Words that sentences have, and that code seldom has.
const ENGLISH: &str = "about after also always an are be because been before but by can cannot could did does doesn't \
    don't each has have here it its like lines may must only should that the then there these they this those uses \
    was we when whether which will won't would";
/// These are code too, but not as a pattern's first word.
const OPENERS: &str =
    "a all and as at both directive directives for if in is line no of on or prefix so with";

type Words<'a> = BTreeSet<&'a str>;

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| is_in_word(byte)).count())
}

/// The lists that follow an option in the text, whether or not its name goes on with `es`.
fn lists<'a>(text: &'a str, option: &'static str) -> impl Iterator<Item = &'a str> {
    text.split(option).skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix("es").unwrap_or(rest).trim_start_matches(['=', ' ', '\t', '"', '\'']);
        rest.split(|letter| " \t\"'`|;&)<>\r\n".contains(letter)).next()
    })
}

fn prefix_lists(text: &str) -> impl Iterator<Item = &str> {
    lists(text, "-check-prefix")
}

/// lit's commands in the file, with their continued lines joined as lit joins them.
fn commands(text: &str) -> String {
    let command = |line: &'_ str| {
        let (rest, joint) = [("RUN:", ""), ("DEFINE:", " ")]
            .into_iter()
            .find_map(|(keyword, joint)| Some((line.split_once(keyword)?.1.trim_end(), joint)))?;
        Some(rest.strip_suffix('\\').map_or([rest, "\n"], |start| [start, joint]).concat())
    };
    text.lines().filter_map(command).collect()
}

/// Whether what follows a prefix without a colon reads as a sentence about it, and not as a pattern.
fn is_prose(rest: &str) -> bool {
    let is_among = |list: &str, word: &str| list.split(' ').any(|known| known == word);
    let mut words = rest.split_whitespace().map(|word| word.trim_matches(['(', ',', '.', ':']));
    let opens = words.clone().next().is_some_and(|first| is_among(OPENERS, first));
    let ends = rest.trim_end().strip_suffix(['.', '?']).is_some_and(|start| !start.ends_with(['.', ' ']));
    !has_block(rest) && !rest.contains('%') && (opens || ends || words.any(|word| is_among(ENGLISH, word)))
}

fn has_block(text: &str) -> bool {
    text.contains("{{") || text.contains("[[")
}

/// Where a directive may start in the line, and whether that is in a comment.
fn starts(line: &str, semicolon_comments: bool) -> impl Iterator<Item = (&str, bool)> {
    let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
    let start = line.trim_start_matches([';', '#', '/', '*', '!', '@', '%', '-', '<', ' ', '\t']);
    let lead = &line[..line.len() - start.len()];
    // Outside a comment it may be a label, or a key of YAML.
    let is_comment = lead.contains([';', '#', '/', '*', '!', '@']);
    // `#include`, `@global` and `*pointer` start code, and a comment may follow that.
    let is_all_comment = lead.contains([';', '/']) || (is_comment && lead.ends_with([' ', '\t']));
    let marks = ["//", "/*", "# ", ";"].into_iter().filter(|&mark| mark != ";" || semicolon_comments);
    let trailing = marks.filter_map(|mark| start.find(mark)).min().filter(|_| !is_all_comment);
    let trailing = trailing.map(|at| (start[at..].trim_start_matches([';', '#', '/', '*', ' ', '\t']), true));
    [(start, is_comment)].into_iter().chain(trailing)
}

struct Prefixes<'a> {
    enabled: Words<'a>,
    /// Those that the file names elsewhere, as in a RUN line that is switched off.
    dormant: Words<'a>,
    /// lit fills some in, so there may be more.
    is_open: bool,
}

impl<'a> Prefixes<'a> {
    fn new(text: &'a str, commands: &'a str, given: impl Iterator<Item = &'a str>) -> Self {
        let mut enabled: Words =
            prefix_lists(commands).flat_map(|list| list.split(',')).chain(given).collect();
        let calls = || commands.split(['\n', '|']).flat_map(|part| part.split("FileCheck").skip(1));
        let has_substitution = |call: &str| call.split_whitespace().any(|word| word.starts_with("%{"));
        // A substitution such as `%check_clang_tidy` may run FileCheck, with prefixes of its own.
        let is_hidden = |line: &str| {
            let is_script = |word: &str| {
                word.starts_with('%')
                    && !word[1..].starts_with(['s', 'S', 't', 'p', 'T', '/'])
                    && word.to_lowercase().contains("check")
            };
            line.split_whitespace().any(is_script)
        };
        let is_open = enabled.iter().any(|prefix| prefix.contains(['%', '$']))
            || calls().any(has_substitution)
            || commands.lines().any(is_hidden);
        if is_open || calls().any(|call| prefix_lists(call).next().is_none()) {
            enabled.insert("CHECK");
        }
        let mut dormant: Words = prefix_lists(text).flat_map(|list| list.split(',')).collect();
        let is_switched_off = |line: &str| {
            line.contains("| FileCheck") && !line.contains("RUN:") && prefix_lists(line).next().is_none()
        };
        dormant.extend(text.lines().any(is_switched_off).then_some("CHECK"));
        dormant.extend(lists(commands, "-comment-prefix").flat_map(|list| list.split(',')));
        Self { enabled, dormant, is_open }
    }

    /// The enabled prefix that the word starts with, and the rest.
    fn split(&self, word: &'a str) -> Option<(&'a str, &'a str)> {
        let ends = word.match_indices(['-', '_']).map(|(at, _)| at).chain([word.len()]);
        ends.rev().map(|end| word.split_at(end)).find(|(start, _)| self.enabled.contains(start))
    }
}

/// The word without a suffix such as `-NEXT`.
fn stem(word: &str) -> &str {
    let counted = word.trim_end_matches(|letter: char| letter.is_ascii_digit()).strip_suffix("-COUNT-");
    counted
        .or_else(|| SUFFIXES.iter().find_map(|(suffix, _)| word.strip_suffix(suffix)?.strip_suffix('-')))
        .unwrap_or(word)
}

/// Whether they differ only in digits.
fn is_sibling(one: &str, other: &str) -> bool {
    let is_letter = |byte: &u8| !byte.is_ascii_digit();
    one.bytes().filter(is_letter).eq(other.bytes().filter(is_letter))
}

/// Whether one slip of the fingers turns the one into the other. `GFX9` and `GFX8` are two prefixes.
fn is_slip(typed: &str, meant: &str) -> bool {
    meant.len() > 2
        && !is_sibling(typed, meant)
        && strsim::osa_distance(&typed.to_uppercase(), &meant.to_uppercase()) <= 1
}

enum Fault<'a> {
    Wrong(String),
    /// A prefix that is not enabled, and whether it has a suffix here.
    Stranger(&'a str, bool),
}

/// `rest` is what follows the comment's first word.
fn judge<'a>(word: &'a str, rest: &'a str, prefixes: &Prefixes<'a>) -> Option<Fault<'a>> {
    let (stem, has_colon) = (stem(word), rest.starts_with(':') || rest.starts_with("{LITERAL}:"));
    let meant = |directive: String| {
        Some(Fault::Wrong(format!("`{word}` is not a directive; did you mean `{directive}:`?")))
    };
    let next = split_word(rest.trim_start_matches([' ', '\t', ':', '-']));
    let is_suffix = |word: &str| SUFFIXES.iter().any(|(suffix, _)| *suffix == word);
    if prefixes.enabled.contains(stem) || prefixes.enabled.contains(word) {
        let is_directive =
            matches!(head(b"", &mut join![word[stem.len()..], rest].as_slice()), Some(Head::Good(_)))
                || has_colon;
        // A prefix such as `X86` is also a name, so two plain words after it are no pattern yet.
        let is_name = stem == word
            && !word.starts_with("CHECK")
            && rest
                .split_whitespace()
                .take(3)
                .all(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()));
        return match () {
            () if stem == word && is_suffix(next.0) && next.1.starts_with(':') => {
                Some(Fault::Wrong(format!("`{}` is not a suffix here; did you mean `{word}-{0}:`?", next.0)))
            }
            () if is_directive
                || is_name
                || is_prose(rest)
                || (stem == word && !rest.starts_with([' ', '\t', ';', '{'])) =>
            {
                None
            }
            () if stem == word && (rest.trim().is_empty() || rest.trim_start().starts_with("= ")) => None,
            () => Some(Fault::Wrong(format!("`{word}` needs a colon right after it to be a directive"))),
        };
    }
    // An `X` before a prefix is a usual way to switch it off.
    if stem.strip_prefix('X').is_some_and(|rest| prefixes.enabled.contains(rest)) {
        return None;
    }
    if !has_colon || prefixes.dormant.contains(stem) || word.split('-').any(|part| MEANT.contains(&part)) {
        return None;
    }
    if let Some((prefix, tail)) = prefixes.split(word).filter(|(_, tail)| stem == word && !tail.is_empty()) {
        if let Some((suffix, _)) = SUFFIXES.iter().find(|(suffix, _)| {
            (is_slip(tail.trim_start_matches(['-', '_']), suffix) && (suffix.len() > 3 || tail.len() <= 4))
                || tail[1..] == **suffix
        }) {
            return meant(format!("{prefix}-{suffix}"));
        }
        if tail[1..].starts_with("COUNT") {
            return meant(format!("{prefix}-COUNT-<n>"));
        }
    }
    let glued = SUFFIXES.iter().find_map(|(suffix, _)| {
        Some((word.strip_suffix(suffix).filter(|start| prefixes.enabled.contains(start))?, suffix))
    });
    if let Some((prefix, suffix)) = glued {
        return meant(format!("{prefix}-{suffix}"));
    }
    // "Check: …" is a sentence too.
    let is_shouted = stem != word || word.bytes().filter(u8::is_ascii_uppercase).count() > 1;
    match prefixes
        .enabled
        .iter()
        .find(|prefix| prefix.len() > 3 && is_slip(stem, prefix))
        .filter(|_| is_shouted)
    {
        Some(prefix) if prefix.starts_with("CHECK") && !stem.starts_with("CHECK") => {
            meant(format!("{prefix}{}", &word[stem.len()..]))
        }
        _ => (!prefixes.is_open && is_shouted).then_some(Fault::Stranger(stem, stem != word)),
    }
}

pub fn report(options: &Options, file: &File, printer: &mut Printer) {
    let text = String::from_utf8_lossy(&file.bytes);
    let (commands, given) =
        (commands(&text), options.check_prefixes.iter().filter_map(|prefix| str::from_utf8(prefix).ok()));
    if !commands.contains("FileCheck") && options.check_prefixes.is_empty() {
        return;
    }
    let prefixes = Prefixes::new(&text, &commands, given);
    let (mut faults, mut strangers) = (BTreeMap::new(), BTreeMap::<&str, (&str, usize, bool)>::new());
    // In C and its like, a semicolon ends a statement.
    let first_command = text.lines().find(|line| line.contains("RUN:"));
    let semicolon_comments = !first_command.is_some_and(|line| line.trim_start().starts_with(['/', '*']));
    for line in text.lines().filter(|line| !line.contains("RUN:") && !line.contains("COM:")) {
        for (start, is_comment) in starts(line, semicolon_comments) {
            let (word, rest) = split_word(start);
            match judge(word, rest, &prefixes) {
                Some(Fault::Wrong(message)) if is_comment || rest.starts_with(':') || stem(word) != word => {
                    faults.insert(offset(text.as_bytes(), word.as_bytes()), (word.len(), message));
                }
                Some(Fault::Stranger(prefix, has_suffix)) if is_comment || has_suffix => {
                    let (_, count, is_sure) = strangers.entry(prefix).or_insert((word, 0, false));
                    let is_kin = |known: &&str| {
                        (known.len() > 3 && is_slip(prefix, known))
                            || (is_sibling(prefix, known) && !is_prose(rest))
                    };
                    *count += 1;
                    *is_sure |= has_suffix
                        || prefix.starts_with("CHECK")
                        || has_block(rest)
                        || prefixes.enabled.iter().any(is_kin);
                }
                // A comment's mark further on is a part of this directive's pattern.
                None if rest.starts_with([':', '{']) && prefixes.enabled.contains(stem(word)) => {}
                _ => continue,
            }
            break;
        }
    }
    for (prefix, (word, count, _)) in strangers.into_iter().filter(|(_, (.., is_sure))| *is_sure) {
        let which = if count == 1 {
            "this directive checks".to_owned()
        } else {
            format!("its {count} directives check")
        };
        faults.insert(
            offset(text.as_bytes(), word.as_bytes()),
            (word.len(), format!("no RUN line enables `{prefix}`, so {which} nothing")),
        );
    }
    let document = Document::new(&file.name, text.as_bytes());
    for (at, (length, message)) in faults {
        printer.diagnose(&document, at..at + length, Level::Warning, message);
    }
}
