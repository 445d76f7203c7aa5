//! lit's `diff`.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use fancy_regex::Regex;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::builtins::is_standard_input;
use super::{State, getopt};
use crate::paths::text;
use crate::pythonic::os_error;

struct Diff<'a> {
    /// What blanks between words become, if they are not to count.
    blank: Option<&'static str>,
    strips_returns: bool,
    ignored: Option<Regex>,
    is_unified: bool,
    context: usize,
    input: &'a mut dyn Read,
    out: String,
}

fn failure(error: &std::io::Error, path: &Path) -> String {
    format!("Error: 'diff' command failed, {}\n", os_error(error, &text(path)))
}

fn span(group: &[DiffOp], side: usize) -> Range<usize> {
    let range = |op: &DiffOp| if side == 0 { op.old_range() } else { op.new_range() };
    let length: usize = group.iter().map(|op| range(op).len()).sum();
    let start = group.iter().map(range).find(|it| !it.is_empty()).unwrap_or(range(&group[0])).start;
    start..start + length
}

impl Diff<'_> {
    fn text_lines(&self, text: &str) -> Vec<String> {
        let is_kept =
            |line: &&str| !self.ignored.as_ref().is_some_and(|it| it.is_match(line).unwrap_or(false));
        let clean = |line: &str| match self.blank {
            Some(blank) => line.split_whitespace().collect::<Vec<_>>().join(blank) + "\n",
            None if self.strips_returns => line.replace("\r\n", "\n"),
            None => line.to_owned(),
        };
        text.split_inclusive('\n').filter(is_kept).map(clean).collect()
    }

    fn files(&mut self, paths: [&Path; 2]) -> Result<(), String> {
        let mut bytes = [Vec::new(), Vec::new()];
        for (path, bytes) in paths.into_iter().zip(&mut bytes) {
            let read = match path == Path::new("-") || is_standard_input(path) {
                true => self.input.read_to_end(bytes),
                false => fs::File::open(path).and_then(|mut file| file.read_to_end(bytes)),
            };
            read.map_err(|error| failure(&error, path))?;
        }
        if bytes[0] == bytes[1] {
            return Ok(());
        }
        // lit compares other files as they are, whatever the options say.
        let (lines, is_unified): ([Vec<Vec<u8>>; 2], _) = match bytes.each_ref().map(|it| str::from_utf8(it))
        {
            [Ok(old), Ok(new)] => (
                [old, new].map(|it| self.text_lines(it).into_iter().map(String::into_bytes).collect()),
                self.is_unified,
            ),
            _ => (
                bytes
                    .each_ref()
                    .map(|it| it.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect()),
                true,
            ),
        };
        if lines[0] == lines[1] {
            return Ok(());
        }
        let marks = if is_unified { ["---", "+++"] } else { ["***", "---"] };
        self.out += &format!("{} {}\n{} {}\n", marks[0], paths[0].display(), marks[1], paths[1].display());
        let deadline = Some(Instant::now() + Duration::from_secs(2));
        for group in group_diff_ops(
            capture_diff_slices_deadline(Algorithm::Myers, &lines[0], &lines[1], deadline),
            self.context,
        ) {
            if is_unified { self.unified(&group, &lines) } else { self.in_context(&group, &lines) }
        }
        Ok(())
    }

    fn write(&mut self, mark: &str, lines: &[Vec<u8>]) {
        for line in lines {
            self.out += mark;
            for chunk in line.utf8_chunks() {
                self.out += chunk.valid();
                self.out.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
            }
        }
    }

    fn unified(&mut self, group: &[DiffOp], [old, new]: &[Vec<Vec<u8>>; 2]) {
        let [from, to] = [0, 1].map(|side| span(group, side)).map(|range| match range.len() {
            1 => range.end.to_string(),
            length => format!("{},{length}", range.start + length.min(1)),
        });
        self.out += &format!("@@ -{from} +{to} @@\n");
        for op in group {
            let is_equal = op.tag() == DiffTag::Equal;
            self.write(if is_equal { " " } else { "-" }, &old[op.old_range()]);
            self.write("+", if is_equal { &[] } else { &new[op.new_range()] });
        }
    }

    fn in_context(&mut self, group: &[DiffOp], lines: &[Vec<Vec<u8>>; 2]) {
        self.out += "***************\n";
        for (side, mark, own, sign) in [(0, "***", DiffTag::Delete, "- "), (1, "---", DiffTag::Insert, "+ ")]
        {
            let range = span(group, side);
            let first = if range.len() > 1 { format!("{},", range.start + 1) } else { String::new() };
            self.out += &format!("{mark} {first}{} {mark}{}\n", range.end, &mark[..1]);
            if group.iter().any(|op| [own, DiffTag::Replace].contains(&op.tag())) {
                for op in group {
                    let sign = match op.tag() {
                        DiffTag::Equal => "  ",
                        DiffTag::Replace => "! ",
                        _ => sign,
                    };
                    self.write(sign, &lines[side][if side == 0 { op.old_range() } else { op.new_range() }]);
                }
            }
        }
    }

    fn trees(&mut self, paths: [&Path; 2]) -> Result<(), String> {
        let kind = |path: &Path| match path.metadata() {
            Ok(facts) if facts.is_dir() => Ok("directory"),
            Ok(facts) => Ok(if facts.len() == 0 { "regular empty file" } else { "regular file" }),
            Err(error) => Err(failure(&error, path)),
        };
        let kinds = [kind(paths[0])?, kind(paths[1])?];
        match kinds.map(|kind| kind == "directory") {
            [false, false] => return self.files(paths),
            [true, true] => {}
            _ => {
                let [old, new] = paths.map(Path::display);
                self.out += &format!("File {old} is a {} while file {new} is a {}\n", kinds[0], kinds[1]);
                return Ok(());
            }
        }
        let list = |path: &Path| {
            let names =
                fs::read_dir(path).and_then(|entries| entries.map(|it| Ok(it?.file_name())).collect());
            names.map_err(|error| failure(&error, path))
        };
        let names: [BTreeSet<_>; 2] = [list(paths[0])?, list(paths[1])?];
        for name in names[0].union(&names[1]) {
            match names.iter().position(|side| !side.contains(name)) {
                Some(lacking) => {
                    self.out += &format!("Only in {}: {}\n", paths[1 - lacking].display(), name.display())
                }
                None => self.trees([&paths[0].join(name), &paths[1].join(name)])?,
            }
        }
        Ok(())
    }
}

/// Returns the differences. The error is what it prints before it exits with 1.
pub fn run(words: &[String], state: &State, input: &mut dyn Read) -> Result<String, String> {
    let parsed = getopt::parse(words, "wbuI:U:r", "strip-trailing-cr")
        .map_err(|error| format!("Unsupported: 'diff': {error}\n"))?;
    let context = parsed
        .value("U")
        .map(|it| it.parse::<u32>().map_err(|_| format!("Error: invalid '-U' argument: {it}\n")));
    let ignored = parsed.value("I").map(|it| {
        crate::regex::compile(r"\A", it, "")
            .map_err(|error| format!("Error: invalid '-I' argument: {error}\n"))
    });
    let mut diff = Diff {
        blank: [("w", ""), ("b", " ")].into_iter().find(|(name, _)| parsed.has(name)).map(|(_, blank)| blank),
        strips_returns: parsed.has("strip-trailing-cr"),
        ignored: ignored.transpose()?,
        is_unified: parsed.has("u") || context.is_some(),
        context: context.transpose()?.unwrap_or(3) as usize,
        input,
        out: String::new(),
    };
    let [old, new] = parsed.operands[..] else { return Err("Error: missing or extra operand\n".to_owned()) };
    let [old, new] = [old, new].map(|name| if name == "-" { name.into() } else { state.resolve(name) });
    match parsed.has("r") {
        true if parsed.operands.contains(&"-") => Err("Error: cannot recursively compare '-'\n".to_owned()),
        true => diff.trees([&old, &new]),
        false => diff.files([&old, &new]),
    }
    .map(|()| diff.out)
}
