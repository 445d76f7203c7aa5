//! Command lines, as LLVM's tools read them: one dash or two, `=` or a space, and `@file`.

use std::io;

/// How many files of arguments one command may name, so that one which names itself is an error.
const MAX_FILES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Nothing,
    /// `=true`, `=0` and the like, or nothing for true.
    Truth,
    Value,
    /// A value right after its name, as in `-DX=1`.
    Joined,
}

pub type Table = [(&'static str, Takes)];

/// An option, and what is attached to it.
type Given<'w> = (&'static str, Takes, Option<&'w [u8]>);

pub enum Argument {
    Positional(Vec<u8>),
    /// A true `Truth` has the value `1`, and a false one an empty value.
    Named(&'static str, Vec<u8>),
    /// A message, with its line feeds.
    Wrong(Vec<u8>),
}

/// The system's own words for an error.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

/// Splits at white space, but not in quotes or after a backslash.
pub fn split(mut text: &[u8]) -> Vec<Vec<u8>> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(&byte) = text.split_off_first() {
        match byte {
            b'\\' => word.push(text.split_off_first().copied().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            b' ' | b'\t' | b'\r' | b'\n' if quote.is_none() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// Replaces each `@file` by what the file holds. One that does not exist stays.
pub fn expand(
    mut words: Vec<Vec<u8>>,
    mut read: impl FnMut(&[u8]) -> io::Result<Vec<u8>>,
) -> Result<Vec<Vec<u8>>, Vec<u8>> {
    let (mut place, mut files) = (0, 0);
    while let Some(word) = words.get(place) {
        // `@-` names a file, and must not use up standard input.
        match word.strip_prefix(b"@").map(|name| (name, read(if name == b"-" { b"./-" } else { name }))) {
            Some((name, Ok(_))) if files == MAX_FILES => {
                return Err(join!["recursive expansion of: '", name, "'\n"]);
            }
            Some((_, Ok(bytes))) => {
                files += 1;
                let mut text = Vec::new();
                let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new()
                    .utf8_passthru(true)
                    .strip_bom(true)
                    .build(&bytes[..]);
                io::Read::read_to_end(&mut decoder, &mut text)
                    .map_err(|error| join![reason(&error), "\n"])?;
                let is_utf16 = matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
                if is_utf16 && memchr::memmem::find(&text, "\u{fffd}".as_bytes()).is_some() {
                    return Err(join!["Could not convert UTF16 to UTF8\n"]);
                }
                words.splice(place..=place, split(&text));
            }
            Some((name, Err(error))) if error.kind() != io::ErrorKind::NotFound => {
                return Err(join!["cannot not open file '", name, "': ", reason(&error), "\n"]);
            }
            _ => place += 1,
        }
    }
    Ok(words)
}

pub struct Reader<'a> {
    /// As it was called.
    pub program: &'a [u8],
    pub table: &'a Table,
}

fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() > 1 { "--" } else { "-" })
}

impl Reader<'_> {
    pub fn name(&self) -> &[u8] {
        self.program.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn complain(&self, option: &str, message: &[u8]) -> Vec<u8> {
        join![self.name(), ": for the ", dashed(option), " option: ", message, "\n"]
    }

    pub fn too_many(&self, most: usize) -> Vec<u8> {
        join![
            self.name(),
            ": Too many positional arguments specified!\nCan specify at most ",
            most.to_string(),
            " positional arguments: See: ",
            self.program,
            " --help\n"
        ]
    }

    fn find(&self, name: &[u8]) -> Option<(&'static str, Takes)> {
        self.table.iter().copied().find(|(known, _)| known.as_bytes() == name)
    }

    /// The options in one word without its dashes. Those of one letter may stand together.
    fn options<'w>(&self, mut word: &'w [u8]) -> Option<Vec<Given<'w>>> {
        let mut options = Vec::new();
        loop {
            let (name, value) =
                memchr::memchr(b'=', word).map_or((word, None), |at| (&word[..at], Some(&word[at + 1..])));
            let whole = self
                .find(name)
                .filter(|&(name, takes)| takes != Takes::Joined && (options.is_empty() || name.len() == 1));
            if let Some((name, takes)) = whole {
                options.push((name, takes, value));
                return Some(options);
            }
            let (name, takes) = self.find(word.get(..1)?)?;
            word = &word[1..];
            if takes == Takes::Joined {
                options.push((name, takes, Some(word).filter(|value| !value.is_empty())));
                return Some(options);
            }
            options.push((name, takes, None));
        }
    }

    fn unknown(&self, word: &[u8], bare: &[u8]) -> Vec<u8> {
        let (name, value) = bare.split_at(memchr::memchr(b'=', bare).unwrap_or(bare.len()));
        let value = if value.len() > 1 { value } else { b"" };
        let distance = |&&(known, takes): &&(&str, Takes)| {
            strsim::generic_levenshtein(
                &known.as_bytes().to_vec(),
                &if takes == Takes::Nothing { bare } else { name }.to_vec(),
            )
        };
        let guess =
            self.table.iter().min_by_key(distance).filter(|_| !bare.is_empty()).map(|&(known, takes)| {
                let guess = join![known, if takes == Takes::Nothing { b"" } else { value }];
                join![
                    self.name(),
                    ": Did you mean '",
                    if guess.len() > 1 { "--" } else { "-" },
                    guess,
                    "'?\n"
                ]
            });
        join![
            self.name(),
            ": Unknown command line argument '",
            word,
            "'.  Try: '",
            self.program,
            " --help'\n",
            guess.unwrap_or_default()
        ]
    }

    pub fn read(&self, words: Vec<Vec<u8>>) -> Vec<Argument> {
        let (mut arguments, mut words) = (Vec::new(), words.into_iter());
        while let Some(word) = words.next() {
            if word == b"--" {
                arguments.extend(words.by_ref().map(Argument::Positional));
                break;
            }
            let Some(bare) =
                word.strip_prefix(b"--").or(word.strip_prefix(b"-")).filter(|bare| !bare.is_empty())
            else {
                arguments.push(Argument::Positional(word));
                continue;
            };
            let Some(options) = self.options(bare) else {
                arguments.push(Argument::Wrong(self.unknown(&word, bare)));
                continue;
            };
            for (name, takes, value) in options {
                let value = match (takes, value) {
                    (Takes::Nothing, Some(value)) => {
                        Err(join!["does not allow a value! '", value, "' specified."])
                    }
                    (Takes::Nothing | Takes::Truth, None)
                    | (Takes::Truth, Some(b"" | b"1" | b"true" | b"True" | b"TRUE")) => Ok(join!["1"]),
                    (Takes::Truth, Some(b"0" | b"false" | b"False" | b"FALSE")) => Ok(Vec::new()),
                    (Takes::Truth, Some(value)) => {
                        Err(join!["'", value, "' is invalid value for boolean argument! Try 0 or 1"])
                    }
                    (_, Some(value)) => Ok(value.to_vec()),
                    (_, None) => (takes == Takes::Value)
                        .then(|| words.next())
                        .flatten()
                        .ok_or_else(|| join!["requires a value!"]),
                };
                arguments.push(value.map_or_else(
                    |message| Argument::Wrong(self.complain(name, &message)),
                    |value| Argument::Named(name, value),
                ));
            }
        }
        arguments
    }
}
