//! `count N`: fails unless its input has that many line feeds.

use std::io::{self, Write};

use crate::{Context, Outcome};

struct LineFeeds(u64);

impl Write for LineFeeds {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += memchr::memchr_iter(b'\n', bytes).count() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// As LLVM reads it with `strtoul`: a word without digits is 0, and a negative number wraps around.
fn number(word: &str) -> Option<u64> {
    let word = word.trim_start();
    let digits = word.strip_prefix(['-', '+']).unwrap_or(word);
    if !digits.starts_with(|letter: char| letter.is_ascii_digit()) {
        return Some(0);
    }
    let value = digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse::<u64>())?;
    Some(value.map_or(u64::MAX, |value| if word.starts_with('-') { value.wrapping_neg() } else { value }))
}

pub fn run(words: &[Vec<u8>], context: &mut Context) -> Outcome {
    let (program, mut counted) = (String::from_utf8_lossy(&words[0]), LineFeeds(0));
    let (code, message) = match &words[1..] {
        [word] => match number(&String::from_utf8_lossy(word)) {
            None => (2, format!("{program}: invalid count argument '{}'\n", String::from_utf8_lossy(word))),
            Some(_) if io::copy(context.stdin, &mut counted).is_err() => {
                (3, format!("{program}: error reading stdin\n"))
            }
            Some(wanted) if wanted != counted.0 => {
                (1, format!("Expected {wanted} lines, got {}.\n", counted.0))
            }
            Some(_) => return Outcome::default(),
        },
        _ => (2, format!("usage: {program} <expected line count>\n")),
    };
    Outcome::failure(code, message.into())
}
