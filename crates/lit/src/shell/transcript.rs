//! What lit shows of each command that has run.

use std::fs::File;

use super::redirect::Written;
use super::syntax::Simple;
use super::{Abort, Shell};
use crate::capture::Capture;
use crate::pythonic::{lines, quote};

/// How a command ended.
#[derive(Default)]
pub struct Ended {
    pub code: i32,
    pub output: Capture,
    pub errors: Capture,
    pub mismatch: Option<whobroke_model::Mismatch>,
}

impl Ended {
    pub fn saying(code: i32, errors: impl AsRef<[u8]>) -> Self {
        Self { code, errors: Capture::of(errors), ..Self::default() }
    }
}

/// The colour that is on at the end of a line.
fn colour_after<'a>(line: &'a str, before: &'a str) -> &'a str {
    let last = line.rfind("\x1b[").and_then(|start| Some(&line[start..=start + line[start..].find('m')?]));
    match last {
        Some("\x1b[m" | "\x1b[0m") => "",
        other => other.unwrap_or(before),
    }
}

impl Shell<'_> {
    fn frame(&mut self, title: &str, capture: &Capture, is_file: bool) {
        if capture.is_blank() {
            return;
        }
        let is_older = self.settings.version < 23;
        let usual = [[10240; 2], [usize::MAX, 1024]][usize::from(is_older)][usize::from(is_file)];
        let limit = self.settings.output_limit.unwrap_or(usual);
        let (mut text, mut remark) = (capture.text(), String::new());
        if let Some((end, _)) = text.char_indices().nth(limit) {
            remark += "data was truncated";
            if !is_older {
                let length = text.chars().count() as u64 + capture.left_out();
                remark += &format!(" ({limit}/{length}) (change limit with -D output_limit=N)");
            }
            text.replace_range(end.., "\n...\n");
        }
        let (mut out, mut colour) = (format!("# .---{title:-<26}\n"), "");
        let reset = |colour: &str| if colour.is_empty() { "" } else { "\x1b[0m" };
        for line in lines(&text) {
            out.extend([reset(colour), "# | ", colour, line, "\n"]);
            colour = colour_after(line, colour);
        }
        self.run.output.push(format!("{out}{}# `---{remark:-<26}\n", reset(colour)));
    }

    /// `files` are those that its pipeline has written.
    pub(super) fn record(&mut self, simple: &Simple, ended: Ended, files: &[Written]) {
        let bangs = simple.words.iter().take_while(|word| word.text == "!").count();
        let words: Vec<String> = simple.words[bangs..].iter().map(|word| quote(&word.text)).collect();
        self.run.output.push(format!("# executed command: {}{}\n", "! ".repeat(bangs), words.join(" ")));
        let is_silent = ended.output.is_blank() && ended.errors.is_blank();
        if !self.has_timeout && ended.code == 0 && is_silent {
            return;
        }
        for Written { name, path } in files.iter().filter(|file| ended.code != 0 && file.path.is_file()) {
            let mut content = Capture::default();
            if File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut content)).is_ok() {
                self.frame(&format!("redirected output from '{name}'"), &content, true);
            }
        }
        self.frame("command stdout", &ended.output, false);
        self.frame("command stderr", &ended.errors, false);
        if is_silent {
            self.run.output.push("# note: command had no output on stdout or stderr\n");
        }
        if ended.code != 0 {
            self.run.output.push(format!("# error: command failed with exit status: {}\n", ended.code));
            self.run.mismatch = ended.mismatch;
        }
        if self.has_timeout && self.family.is_stopped() {
            self.run.output.push("# error: command reached timeout: True\n");
        }
    }

    pub(super) fn refuse(&mut self, simple: &Simple, abort: Abort) -> Abort {
        if let Abort::Refused(message) = &abort {
            self.record(simple, Ended::saying(127, message), &[]);
        }
        abort
    }
}
