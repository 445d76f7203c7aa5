//! Text as Python writes it, where lit's output has it and tests match on that.

use std::io;

/// `repr` of a string.
pub fn repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for letter in text.chars() {
        match letter {
            '\\' | '\n' | '\r' | '\t' => out.extend(letter.escape_default()),
            _ if letter == quote => out.extend(['\\', quote]),
            _ if letter.is_ascii_control() => out += &format!("\\x{:02x}", letter as u8),
            _ => out.push(letter),
        }
    }
    out.push(quote);
    out
}

/// `shlex.quote`.
pub fn quote(word: &str) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_safe) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r#"'"'"'"#))
    }
}

/// An `OSError`.
pub fn os_error(error: &io::Error, path: &str) -> String {
    let reason = whobroke_filecheck::arguments::reason(error);
    format!("[Errno {}] {reason}: {}", error.raw_os_error().unwrap_or_default(), repr(path))
}

/// What lit shows of a test that ended in an exception.
pub fn exception(kind: &str, message: &str) -> String {
    format!("Exception during script execution:\n{kind}: {message}\n\n")
}

/// `str.splitlines`.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    const BREAKS: [char; 10] =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    let mut rest = text;
    std::iter::from_fn(move || {
        let (line, after) = rest.split_at(rest.find(BREAKS).unwrap_or(rest.len()));
        let is_done = rest.is_empty();
        rest = after.strip_prefix("\r\n").or_else(|| after.strip_prefix(BREAKS)).unwrap_or(after);
        (!is_done).then_some(line)
    })
}

/// `%e`.
pub fn scientific(number: f64) -> String {
    let text = format!("{number:.6e}");
    let (digits, power) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", power.parse::<i32>().unwrap_or_default())
}
