//! The commands that act on the shell itself, and cannot be piped. The errors are in lit's words.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::syntax::{Simple, Word};
use super::transcript::Ended;
use super::{Abort, State, getopt, redirect};
use crate::capture::Capture;
use crate::paths::{real, text};
use crate::pythonic::{os_error, repr};

pub const NAMES: [&str; 11] =
    ["cd", "pushd", "popd", "export", "echo", "@echo", "mkdir", "rm", "umask", "ulimit", ":"];

fn refuse<T>(message: impl Into<String>) -> Result<T, Abort> {
    Err(Abort::Refused(message.into()))
}

/// lit breaks down on a glob where it does not expand one.
pub fn plain(word: &Word) -> Result<&str, Abort> {
    if word.is_glob {
        return Err(Abort::Broken(format!("lit expands no glob here, so {} needs quotes", word.text)));
    }
    Ok(&word.text)
}

/// Python's `unicode_escape`, which takes each byte for a letter.
fn unescape(word: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), word.bytes().map(char::from).peekable());
    while let Some(letter) = rest.next() {
        if letter != '\\' {
            out.push(letter);
            continue;
        }
        let letter = rest.next()?;
        let simple =
            "abfnrtv\\'\"".find(letter).and_then(|place| "\x07\x08\x0c\n\r\t\x0b\\'\"".chars().nth(place));
        let (digits, radix) = match letter {
            '0'..='7' => {
                let more = std::iter::from_fn(|| rest.next_if(|it| it.is_digit(8))).take(2);
                ([letter].into_iter().chain(more).collect::<String>(), 8)
            }
            'x' | 'u' | 'U' => {
                let count = 2 << "xuU".find(letter)?;
                (Some(rest.by_ref().take(count).collect::<String>()).filter(|it| it.len() == count)?, 16)
            }
            _ => {
                out += &simple.map_or_else(|| format!("\\{letter}"), String::from);
                continue;
            }
        };
        out.push(char::from_u32(u32::from_str_radix(&digits, radix).ok()?)?);
    }
    Some(out)
}

fn echo(name: &str, words: &[&str], simple: &Simple, state: &State) -> Result<Ended, Abort> {
    let redirect::Redirected { files: [None, file, None], joins_pipe: false } =
        redirect::open(simple, state, &mut Vec::new())?
    else {
        return refuse(format!("stdin and stderr redirects not supported for {name}"));
    };
    let (flags, words) =
        words.split_at(words.iter().take_while(|word| matches!(**word, "-e" | "-n")).count());
    let word = |word: &&str| if flags.contains(&"-e") { unescape(word) } else { Some((*word).to_owned()) };
    let words: Option<Vec<String>> = words.iter().map(word).collect();
    let line =
        words.ok_or_else(|| Abort::Broken("echo -e has an escape that is cut short".to_owned()))?.join(" ");
    let line = line + if flags.contains(&"-n") { "" } else { "\n" };
    match file {
        Some(mut file) => Ok(file.write_all(line.as_bytes()).map(|()| Ended::default())?),
        None => Ok(Ended { output: Capture::of(line), ..Ended::default() }),
    }
}

impl State {
    /// As the builtins resolve a name: through links, unless it is absolute.
    pub(super) fn resolve(&self, name: &str) -> PathBuf {
        if name.starts_with('/') { name.into() } else { real(self.directory.join(name)) }
    }

    /// Applies what `env` is given, and returns the command after that.
    pub(super) fn assign<'a>(&mut self, mut words: &'a [Word]) -> Result<&'a [Word], Abort> {
        let mut unsets = false;
        while let [word, rest @ ..] = words {
            match (plain(word)?, word.text.split_once('=')) {
                ("-u", _) => unsets = true,
                ("-i", _) => self.environment.clear(),
                (name, _) if std::mem::take(&mut unsets) => drop(self.environment.remove(name)),
                (_, Some((name, value))) => drop(self.environment.insert(name.to_owned(), value.to_owned())),
                (_, None) => break,
            }
            words = rest;
        }
        Ok(words)
    }

    fn make_or_remove(&self, name: &str, words: &[Word]) -> Result<Ended, Abort> {
        let words: Vec<String> = words.iter().flat_map(|word| self.expand(word)).collect();
        let parsed = getopt::parse(&words, if name == "rm" { "frR" } else { "p" }, "")
            .or_else(|error| refuse(format!("Unsupported: '{name}':  {error}")))?;
        if parsed.operands.is_empty() {
            return refuse(format!("Error: '{name}' is missing an operand"));
        }
        let mut errors = String::new();
        for path in parsed.operands.iter().map(|operand| self.resolve(operand)) {
            let shown = text(&path);
            let done = match name {
                "mkdir" if parsed.has("p") => {
                    Ok(fs::create_dir_all(&path).map_err(|it| Abort::Broken(os_error(&it, &shown)))?)
                }
                "mkdir" if path.is_dir() => Ok(()),
                "mkdir" => fs::create_dir(&path),
                _ if parsed.has("f") && !path.exists() => Ok(()),
                _ if path.is_symlink() || !path.is_dir() => fs::remove_file(&path),
                _ => {
                    // lit complains, and removes it all the same.
                    if !parsed.has("r") && !parsed.has("R") {
                        errors += &format!("Error: {shown} is a directory\n");
                    }
                    fs::remove_dir_all(&path)
                }
            };
            if let Err(error) = done {
                let end = if name == "rm" { "" } else { "\n" };
                errors += &format!("Error: '{name}' command failed, {}{end}", os_error(&error, &shown));
            }
        }
        Ok(Ended::saying(i32::from(!errors.is_empty()), errors))
    }

    pub(super) fn builtin(&mut self, name: &str, words: &[Word], simple: &Simple) -> Result<Ended, Abort> {
        if matches!(name, "mkdir" | "rm") {
            return self.make_or_remove(name, words);
        }
        let number = |word: &str, radix: u32| {
            u64::from_str_radix(word, radix).or_else(|_| {
                refuse(format!(
                    "Error: '{name}': invalid literal for int() with base {radix}: {}",
                    repr(word)
                ))
            })
        };
        let texts: Vec<&str> = words.iter().filter(|_| name != ":").map(plain).collect::<Result<_, _>>()?;
        match (name, &texts[..]) {
            (":", _) => {}
            ("echo" | "@echo", _) => return echo(name, &texts, simple, self),
            ("cd" | "pushd", [folder]) => {
                self.stack.extend((name == "pushd").then(|| self.directory.clone()));
                self.directory = self.resolve(folder);
            }
            ("popd", []) => {
                self.directory = self.stack.pop().map_or_else(|| refuse("popd: directory stack empty"), Ok)?
            }
            ("popd", _) => return refuse("'popd' does not support arguments"),
            ("export", [_]) => drop(self.assign(words)?),
            ("umask", [mask]) => self.limits.umask = Some(number(mask, 8)? & 0o777),
            ("ulimit", [option, value]) => {
                let value = if *value == "unlimited" { u64::MAX } else { number(value, 10)? };
                match *option {
                    "-v" => self.limits.address_space = Some(value.saturating_mul(1024)),
                    "-s" => self.limits.stack = Some(value.saturating_mul(1024)),
                    "-n" => self.limits.open_files = Some(value),
                    "-f" => self.limits.file_size = Some(value),
                    _ => return refuse(format!("'ulimit' does not support option: {option}")),
                }
            }
            ("ulimit", _) => return refuse("'ulimit' requires two arguments"),
            _ => return refuse(format!("'{name}' supports only one argument")),
        }
        Ok(Ended::default())
    }
}

/// Whether a name means a descriptor of whoever opens it.
pub fn is_standard_input(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].map(Path::new).contains(&path)
}
