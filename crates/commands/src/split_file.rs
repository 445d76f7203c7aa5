//! `split-file FILE DIRECTORY`: writes each part that starts at a line such as `//--- name` to its own file.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use whobroke_filecheck::Host;
use whobroke_filecheck::arguments::{self, Argument, Reader, Table, Takes, reason};

use crate::{Context, Outcome};

const OPTIONS: &Table = &[
    ("h", Takes::Nothing),
    ("leading-lines", Takes::Truth),
    ("no-leading-lines", Takes::Truth),
    ("help", Takes::Nothing),
    ("help-hidden", Takes::Nothing),
    ("help-list", Takes::Nothing),
    ("version", Takes::Nothing),
    ("color", Takes::Truth),
];

const HELP: &str = "USAGE: split-file [options] filename directory

Writes each part of the file to the directory. A part starts at a line such as `//--- name`,
in which any one byte may stand for the `//`.

OPTIONS:
  --leading-lines     Start each part with empty lines, so that its line numbers stay
  --no-leading-lines  Do not; the default
";

struct Part<'a> {
    name: &'a [u8],
    /// How many lines come before its first.
    line: usize,
    text: std::ops::Range<usize>,
}

/// The parts, and the faults with their lines.
fn parts(text: &[u8]) -> (Vec<Part<'_>>, Vec<(usize, String)>) {
    let (mut parts, mut faults, mut names, mut at) = (Vec::<Part>::new(), Vec::new(), HashSet::new(), 0);
    // LLVM reads no further than a NUL.
    let lines = text[..memchr::memchr(0, text).unwrap_or(text.len())].split_inclusive(|&byte| byte == b'\n');
    for (line, whole) in (1..).zip(lines) {
        let start = at;
        at = start + whole.len();
        let bare = whole.strip_suffix(b"\r\n").or(whole.strip_suffix(b"\n")).unwrap_or(whole);
        let Some(name) =
            bare.strip_prefix(b"//").or(bare.get(1..)).and_then(|rest| rest.strip_prefix(b"--- "))
        else {
            continue;
        };
        let fault = match name {
            [] => "empty part name".to_owned(),
            _ if name.trim_ascii() != name => "part name cannot have leading or trailing space".to_owned(),
            _ if !names.insert(name) => format!("'{}' occurs more than once", String::from_utf8_lossy(bare)),
            _ => {
                parts.last_mut().into_iter().for_each(|last| last.text.end = start);
                parts.push(Part { name, line: line - usize::from(bare == whole), text: at..text.len() });
                continue;
            }
        };
        faults.push((line, fault));
    }
    (parts, faults)
}

/// Makes room for a directory.
fn clear(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => fs::remove_file(path),
        Ok(found) if !found.is_dir() => Err(io::Error::other("output cannot be a special file")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn split(context: &mut Context, program: &str, files: &[Vec<u8>], keeps_lines: bool) -> Result<(), String> {
    let fatal = |message: &str| format!("{program}: error: {message}\n");
    let given = |place: usize, what: &str| {
        files
            .get(place)
            .filter(|name| !name.is_empty())
            .ok_or_else(|| fatal(&format!("{what} is not specified")))
    };
    let (input, output) = (given(0, "input filename")?, given(1, "output directory")?);
    let about = |name: &[u8], message: &str| fatal(&format!("{}: {message}", String::from_utf8_lossy(name)));
    let text = context.read(input).map_err(|error| about(input, &reason(&error)))?;
    clear(&context.path(output)).map_err(|error| about(output, &reason(&error)))?;
    let (parts, faults) = parts(&text);
    let faults: String = faults
        .iter()
        .map(|(line, fault)| format!("{}:{line}: error: {fault}\n", String::from_utf8_lossy(input)))
        .collect();
    if parts.is_empty() || !faults.is_empty() {
        return Err(faults
            + &if parts.is_empty() { about(input, "no part separator was found") } else { String::new() });
    }
    let line_end = match &text[memchr::memchr(b'\r', &text).map_or(0, |at| at.saturating_sub(1))..] {
        [_, b'\r', b'\n', ..] | [b'\r', b'\n', ..] => "\r\n",
        [b'\n', b'\r', ..] => "\n\r",
        [_, b'\r', ..] | [b'\r', ..] => "\r",
        _ => "\n",
    };
    for part in parts {
        let name = &part.name[part.name.iter().take_while(|&&byte| byte == b'/').count()..];
        // `Path::parent` would drop the `b` of `b/`.
        let folder = &name[..memchr::memrchr(b'/', name).unwrap_or(0)];
        let [folder, path] = [folder, name].map(|name| context.path(output).join(OsStr::from_bytes(name)));
        let padding = line_end.repeat(if keeps_lines { part.line } else { 0 });
        let bytes = [padding.as_bytes(), &text[part.text]].concat();
        let written = fs::create_dir_all(folder).and_then(|()| {
            // So an empty part named `b/` makes a directory, as in LLVM.
            if bytes.is_empty() && path.is_dir() { Ok(()) } else { fs::write(&path, bytes) }
        });
        written.map_err(|error| about(input, &reason(&error)))?;
    }
    Ok(())
}

pub fn run(words: &[Vec<u8>], context: &mut Context) -> Outcome {
    let reader = Reader { program: &words[0], table: OPTIONS };
    let (mut files, mut keeps_lines, mut complaints) = (Vec::new(), false, Vec::new());
    let words = match arguments::expand(words[1..].to_vec(), |path| context.read(path)) {
        Ok(words) => words,
        // LLVM goes on as if it had no arguments.
        Err(message) => {
            let rest = b": error: input filename is not specified\n";
            return Outcome::failure(1, [&message, reader.name(), rest].concat());
        }
    };
    for argument in reader.read(words) {
        match argument {
            Argument::Positional(file) => files.push(file),
            Argument::Wrong(message) => complaints.extend(message),
            Argument::Named("leading-lines", value) => keeps_lines = !value.is_empty(),
            Argument::Named("no-leading-lines" | "color", _) => {}
            Argument::Named("version", _) => {
                return Outcome {
                    stdout: format!("whobroke {}\n", env!("CARGO_PKG_VERSION")).into(),
                    ..Outcome::default()
                };
            }
            Argument::Named(..) => return Outcome { stdout: HELP.into(), ..Outcome::default() },
        }
    }
    if files.len() > 2 {
        complaints.extend(reader.too_many(2));
    }
    if complaints.is_empty() {
        complaints = split(context, &String::from_utf8_lossy(reader.name()), &files, keeps_lines)
            .err()
            .unwrap_or_default()
            .into();
    }
    Outcome::failure(u8::from(!complaints.is_empty()), complaints)
}
