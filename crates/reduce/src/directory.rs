//! The result directory: the input, `reproduce.sh`, a lit test and a bug report.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use whobroke_model::{Finding, GuiltyPass, Reduction};
use whobroke_report::Format;

use crate::error::{Error, Result, refuse};
use crate::invocation::{Invocation, anchored_directories, quoted};
use crate::workbench::Workbench;

/// This lists what was written, so that a later run replaces that and nothing else.
const MANIFEST: &str = ".whobroke-reduce";
/// A larger input is not repeated in the report.
const MAX_SHOWN: usize = 16 << 10;

pub(crate) struct ResultFile {
    pub name: String,
    pub content: Vec<u8>,
    pub is_executable: bool,
}

impl ResultFile {
    pub fn new(name: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), content: content.into(), is_executable: false }
    }
}

/// What a reduction came to.
pub(crate) struct Outcome {
    pub finding: Finding,
    pub pass: Option<GuiltyPass>,
    pub undefined_behaviour: Option<String>,
    pub alive2: Option<String>,
    /// The name of the file among `files` that is the input.
    pub input: String,
    pub original_lines: u64,
    /// The shell lines that show the failure, in the result directory.
    pub command: String,
    /// What `reproduce.sh` does before that.
    pub preparation: String,
    pub lit_test: ResultFile,
    /// The program that the lit test's tools lie beside.
    pub program: PathBuf,
    pub version: String,
    pub files: Vec<ResultFile>,
    pub is_complete: bool,
}

pub(crate) fn count_lines(text: &[u8]) -> u64 {
    text.split_inclusive(|&byte| byte == b'\n').count() as u64
}

pub(crate) fn require_free(out: &Path) -> Result<()> {
    let is_empty = match fs::read_dir(out) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
        Err(error) => return Err(Error::file(out, error)),
    };
    if is_empty || out.join(MANIFEST).is_file() {
        return Ok(());
    }
    refuse(format!("{} has other files in it; give -o a new directory", out.display()))
}

/// An earlier result is replaced, so the command must not read it.
pub(crate) fn require_apart(out: &Path, invocation: &Invocation) -> Result<()> {
    let Ok(out) = out.canonicalize() else { return Ok(()) };
    // A word of clang's such as `@rpath/a` names no response file.
    let expanded = invocation.expanded_arguments().unwrap_or_default();
    for word in invocation.arguments().iter().chain(&expanded).chain(&invocation.stdin) {
        if invocation
            .directory
            .join(word)
            .canonicalize()
            .is_ok_and(|path| path.is_file() && path.starts_with(&out))
        {
            return refuse(format!("the result would replace the input `{word}`; give -o another directory"));
        }
    }
    Ok(())
}

/// The `LD_LIBRARY_PATH` that the tries have inherited. Without it, the script and the test might fail for want of a library.
fn library_path() -> Option<String> {
    let list = std::env::var("LD_LIBRARY_PATH").ok().filter(|list| !list.is_empty())?;
    Some(anchored_directories(&list, &std::env::current_dir().ok()?))
}

fn script(preparation: &str, command: &str) -> String {
    let mut script =
        "#!/bin/sh\n# Fails as long as the bug is there.\ncd \"$(dirname \"$0\")\" || exit 2\n".to_owned();
    if let Some(list) = library_path() {
        script += &format!("export LD_LIBRARY_PATH={}\n", quoted(&[list]));
    }
    format!("{script}{preparation}{command}\n")
}

fn lit_config(program: &Path, extension: &str) -> String {
    let real = program.canonicalize().unwrap_or(program.to_owned());
    let mut folders = Vec::new();
    for path in [program, &real] {
        folders.push(path.with_file_name("").to_string_lossy().into_owned());
    }
    folders.dedup();
    let folders = serde_json::json!(folders);
    let mut config = format!(
        r#"import os

import lit.formats

config.name = "reduced"
config.test_format = lit.formats.ShTest()
config.suffixes = [".{extension}"]
# The test's path may have spaces.
config.substitutions += [("%s", '"%s"'), ("%S", '"%S"')]
tools = {folders}
config.environment["PATH"] = os.pathsep.join([*tools, os.environ["PATH"]])
"#
    );
    if let Some(list) = library_path() {
        config += &format!("config.environment[\"LD_LIBRARY_PATH\"] = {}\n", serde_json::json!(list));
    }
    config
}

fn save(out: &Path, files: &[ResultFile]) -> std::io::Result<()> {
    for name in fs::read_to_string(out.join(MANIFEST)).unwrap_or_default().lines() {
        if !name.starts_with('/') && !name.contains("..") {
            fs::remove_file(out.join(name)).ok();
        }
    }
    fs::write(out.join(MANIFEST), files.iter().map(|file| format!("{}\n", file.name)).collect::<String>())?;
    for file in files {
        let path = out.join(&file.name);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(&path, &file.content)?;
        if file.is_executable {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

pub(crate) fn write(workbench: &Workbench, outcome: Outcome, took: Duration) -> Result<Reduction> {
    let out = &workbench.request.out;
    let out =
        fs::create_dir_all(out).and_then(|()| out.canonicalize()).map_err(|error| Error::file(out, error))?;
    let mut files = outcome.files;
    let content = |name: &str| files.iter().find(|file| file.name == name).map(|file| &file.content[..]);
    let shown = |name: &str| match str::from_utf8(content(name)?) {
        Ok(text) if text.len() <= MAX_SHOWN => Some(text.to_owned()),
        _ => None,
    };
    let test = format!("test/{}", outcome.lit_test.name);
    let reduction = Reduction {
        finding: outcome.finding,
        input: out.join(&outcome.input).to_string_lossy().into_owned(),
        text: shown(&outcome.input),
        lines: count_lines(content(&outcome.input).unwrap_or_default()),
        original_lines: outcome.original_lines,
        command: outcome.command,
        pass: outcome.pass,
        diff: shown("pass.diff"),
        undefined_behaviour: outcome.undefined_behaviour,
        alive2: outcome.alive2,
        version: outcome.version,
        directory: out.to_string_lossy().into_owned(),
        test: out.join(&test).to_string_lossy().into_owned(),
        complete: outcome.is_complete,
        seconds: took.as_secs_f64(),
        notes: workbench.notes(),
    };
    let script = script(&outcome.preparation, &reduction.command);
    let extension = test.rsplit('.').next().unwrap_or_default();
    let config = lit_config(&outcome.program, extension);
    files.push(ResultFile { is_executable: true, ..ResultFile::new("reproduce.sh", script) });
    files.push(ResultFile { name: test, ..outcome.lit_test });
    files.push(ResultFile::new("test/lit.cfg.py", config));
    files.push(ResultFile::new("report.md", whobroke_report::reduction(&reduction, Format::Markdown)));
    files.push(ResultFile::new("result.json", whobroke_report::reduction(&reduction, Format::Json)));
    save(&out, &files).map_err(|error| Error::file(&out, error))?;
    Ok(reduction)
}
