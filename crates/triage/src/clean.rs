//! Strips what terminals and CI systems add to a line, leaving what the tool printed.

/// What a line's prefix said about where it came from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    /// The CTest test that printed it. `ctest -V -j` interleaves tests line by line.
    pub lane: u32,
    /// lit quoted it as a command's output, so it is not lit's own word.
    pub quoted: bool,
    /// The CI system marked it as an error.
    pub flagged: bool,
}

#[derive(Default)]
pub(crate) struct Cleaner {
    plain: Vec<u8>,
    verbose_ctest: bool,
    /// A bot's comment, quoted in a reply.
    in_reply: bool,
}

impl Cleaner {
    /// Appends the cleaned line to `out`.
    pub fn clean(&mut self, raw: &[u8], out: &mut String) -> Origin {
        let mut raw = raw;
        if memchr::memchr3(0x1b, 0x08, 0, raw).is_some() {
            strip_escapes(raw, &mut self.plain);
            raw = &self.plain;
        }
        // Text copied from a web page or a mail archive has no-break spaces for its blanks.
        let respaced;
        if memchr::memchr(0xc2, raw).is_some() {
            respaced = String::from_utf8_lossy(raw).replace('\u{a0}', " ");
            raw = respaced.as_bytes();
        }
        let mut origin = Origin::default();
        // Prefixes nest: a timestamp, then Docker's, then CTest's.
        for _ in 0..5 {
            raw = if let Some(rest) = ci_prefix(raw) {
                rest
            } else if let Some(rest) = raw.strip_prefix(b"# |") {
                origin.quoted = true;
                raw = rest.strip_prefix(b" ").unwrap_or(rest);
                break;
            } else if let Some(rest) = raw.strip_prefix(b"##[error]") {
                origin.flagged = true;
                rest
            } else if let Some(rest) = raw.strip_prefix(b">").and_then(gap).filter(|rest| {
                self.in_reply |= rest.starts_with(b"LLVM Buildbot has detected");
                self.in_reply
            }) {
                rest
            } else if let Some((lane, rest)) = ctest_prefix(raw) {
                self.verbose_ctest |= rest.starts_with(b"Test command: ");
                if self.verbose_ctest && origin.lane == 0 {
                    origin.lane = lane;
                }
                rest
            } else {
                break;
            };
        }
        let raw = raw.trim_ascii_end();
        // Validating first is several times as fast as the lossy conversion on valid text.
        match std::str::from_utf8(raw) {
            Ok(text) => out.push_str(text),
            Err(_) => out.push_str(&String::from_utf8_lossy(raw)),
        }
        origin
    }
}

fn strip_escapes(mut raw: &[u8], out: &mut Vec<u8>) {
    out.clear();
    while let Some(at) = memchr::memchr3(0x1b, 0x08, 0, raw) {
        out.extend_from_slice(&raw[..at]);
        let (control, rest) = (raw[at], &raw[at + 1..]);
        let through = |end: Option<usize>| end.map_or(rest.len(), |end| end + 2);
        let skip = match (control, rest) {
            (0x08, _) => {
                out.pop();
                0
            }
            (0, _) | (_, []) => 0,
            // Jenkins hides its console notes in concealed text.
            (_, [b'[', b'8', b'm', b'h', b'a', b':', ..]) => memchr::memchr(0x1b, rest).unwrap_or(rest.len()),
            (_, [b'[', tail @ ..]) => through(tail.iter().position(|byte| !(0x20..0x40).contains(byte))),
            // Titles, hyperlinks and Buildkite's timestamps run to BEL or to the next escape.
            (_, [b']' | b'_' | b'P', tail @ ..]) => match memchr::memchr2(0x07, 0x1b, tail) {
                Some(end) if tail[end] == 0x1b => end + 1,
                end => through(end),
            },
            (_, [b'(' | b')', _, ..]) => 2,
            _ => 1,
        };
        raw = &rest[skip..];
    }
    out.extend_from_slice(raw);
}

/// Matches a shape in which `9` is one digit, `+` any further digits and `_` any blanks.
fn shape<'a>(mut text: &'a [u8], shape: &[u8]) -> Option<&'a [u8]> {
    let skip = |text: &'a [u8], class: fn(&u8) -> bool| &text[text.iter().take_while(|b| class(b)).count()..];
    for &want in shape {
        text = match (want, text) {
            (b'+', _) => skip(text, u8::is_ascii_digit),
            (b'_', _) => skip(text, |&byte| byte == b' '),
            (b'9', [first, rest @ ..]) if first.is_ascii_digit() => rest,
            (_, [first, rest @ ..]) if *first == want && want != b'9' => rest,
            _ => return None,
        };
    }
    Some(text)
}

/// The text after the blank that ends a prefix.
fn gap(text: &[u8]) -> Option<&[u8]> {
    if text.is_empty() { Some(text) } else { text.strip_prefix(b" ") }
}

fn clock(text: &[u8]) -> Option<&[u8]> {
    let rest = shape(text, b"99:99:99")?;
    Some(shape(rest, b".9+").unwrap_or(rest))
}

fn timestamp(text: &[u8]) -> Option<&[u8]> {
    let date = shape(text, b"9999-99-99")?;
    let rest = clock(date.strip_prefix(b"T").or_else(|| date.strip_prefix(b" "))?)?;
    Some(rest.strip_prefix(b"Z").or_else(|| shape(rest, b" UTC")).unwrap_or(rest))
}

/// Mozharness puts a level after its clock: `   INFO - `.
fn level(text: &[u8]) -> Option<&[u8]> {
    let text = text.trim_ascii_start();
    let levels = [&b"INFO -"[..], b"ERROR -", b"WARNING -", b"FATAL -"];
    levels.iter().find_map(|level| gap(text.strip_prefix(*level)?))
}

/// Super-builds, Ant and task runners put the sub-project in brackets. A level or a result there
/// is part of the message.
fn label(text: &[u8]) -> Option<&[u8]> {
    if !text.first()?.is_ascii_alphabetic() {
        return None;
    }
    let length = text
        .iter()
        .take(48)
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"-_. ".contains(byte))
        .count();
    let meant = [
        "err",
        "fatal",
        "fail",
        "warn",
        "info",
        "debug",
        "trace",
        "notice",
        "crit",
        "pass",
        "ok",
        "succ",
        "skip",
        "depend",
        "command",
        "checkstyle",
        "gw",
    ];
    let is_meant =
        |word: &&str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
    (!meant.iter().any(is_meant)).then(|| &text[length..])
}

fn ci_prefix(text: &[u8]) -> Option<&[u8]> {
    let own = match *text.first()? {
        b'0'..=b'9' => match timestamp(text) {
            // GitLab follows its timestamp with a stream: `01O `.
            Some(rest) => gap(rest).map(|rest| {
                [b"99O ", b"99E "].iter().find_map(|stream| shape(rest, *stream)).unwrap_or(rest)
            }),
            None => match shape(text, b"9+.9+\t") {
                // ROCm's build logs start with the seconds so far.
                Some(rest) => Some(rest),
                None => clock(text).and_then(gap).map(|rest| level(rest).unwrap_or(rest)),
            },
        },
        b'[' => {
            let inner = text[1..].strip_prefix(b"task ").unwrap_or(&text[1..]);
            let rest = timestamp(inner).or_else(|| clock(inner)).or_else(|| shape(inner, b"_9+s"));
            rest.or_else(|| label(inner)).and_then(|rest| gap(rest.strip_prefix(b"]")?))
        }
        // Docker BuildKit: the build step and its running time.
        b'#' => shape(text, b"#9+ 9+.9+").and_then(gap),
        // A byte order mark inside the text, where logs were joined.
        0xef => text.strip_prefix("\u{feff}".as_bytes()),
        b'D' => shape(text, b"DEBUG util.py:9+: ").and_then(gap),
        _ => None,
    };
    own.or_else(|| columns_prefix(text))
}

/// `gh run view --log` starts each line with the job, the step and a timestamp, and Docker Compose
/// with the service: `db-1  | `.
fn columns_prefix(text: &[u8]) -> Option<&[u8]> {
    let head = &text[..text.len().min(200)];
    let at = memchr::memchr2(b'\t', b'|', head)?;
    if head[at] == b'|' {
        let name = head[..at].strip_suffix(b" ")?.trim_ascii_end();
        let numbered = matches!(name, [b'a'..=b'z', .., b'-' | b'_', b'1'..=b'9']);
        return gap(&text[at + 1..]).filter(|_| numbered && !name.contains(&b' '));
    }
    let rest = &text[at + 2 + memchr::memchr(b'\t', &head[at + 1..])?..];
    gap(timestamp(rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest))?)
}

fn ctest_prefix(text: &[u8]) -> Option<(u32, &[u8])> {
    let digits = text.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
    let rest = gap(text[digits..].strip_prefix(b":")?)?;
    Some((std::str::from_utf8(&text[..digits]).ok()?.parse().ok()?, rest))
}
