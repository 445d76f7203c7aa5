//! Opens the files that a command's redirections name.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::PathBuf;

use super::syntax::{Redirect, Simple, Word};
use super::{Abort, State};
use crate::paths::text;
use crate::pythonic::{os_error, repr};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Written {
    pub name: String,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Redirected {
    pub files: [Option<File>; 3],
    /// `2>&1` came while standard output was still the pipe.
    pub joins_pipe: bool,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Usual(usize),
    /// By the place of the redirection, so that two descriptors can share one opening.
    File(usize, &'a Word, &'static str),
}

pub fn open(simple: &Simple, state: &State, written: &mut Vec<Written>) -> Result<Redirected, Abort> {
    let mut targets = [0, 1, 2].map(Target::Usual);
    for (place, Redirect { descriptor, operator, target }) in simple.redirects.iter().enumerate() {
        let file = Target::File(place, target, operator);
        match (descriptor, *operator, target.text.parse::<usize>()) {
            (Some(2), ">" | ">>", _) => targets[2] = file,
            (Some(2), ">&", Ok(other @ 0..=2)) => targets[2] = targets[other],
            // In lit, `>&2` too writes both to a file of that name.
            (None, ">&" | "&>", _) => targets[1..].fill(file),
            (None, ">" | ">>", _) => targets[1] = file,
            (None, "<", _) => targets[0] = file,
            _ => {
                let descriptor = descriptor.map(|number| format!(" {number}")).unwrap_or_default();
                let shown = format!("(({},{descriptor}), {})", repr(operator), repr(&target.text));
                return Err(Abort::Refused(format!("Unsupported redirect: {shown}")));
            }
        }
    }
    let mut out = Redirected { joins_pipe: matches!(targets[2], Target::Usual(1)), ..Redirected::default() };
    for (descriptor, target) in targets.into_iter().enumerate() {
        let Target::File(place, word, operator) = target else { continue };
        let same =
            targets[..descriptor].iter().position(|it| matches!(it, Target::File(own, ..) if *own == place));
        if let Some(file) = same.and_then(|earlier| out.files[earlier].as_ref()) {
            out.files[descriptor] = Some(file.try_clone()?);
            continue;
        }
        let [name] = &state.expand(word)[..] else {
            return Err(Abort::Refused(
                "Unsupported: glob in redirect expanded to multiple files".to_owned(),
            ));
        };
        let (path, writes, appends) = (state.directory.join(name), operator != "<", operator == ">>");
        let mut options = File::options();
        options.read(!writes).write(writes).create(writes).append(appends).truncate(writes && !appends);
        let mut file = options.open(&path).map_err(|error| Abort::Broken(os_error(&error, &text(&path))))?;
        if appends {
            file.seek(SeekFrom::End(0)).ok();
        }
        written.extend(writes.then(|| Written { name: word.text.clone(), path }));
        out.files[descriptor] = Some(file);
    }
    Ok(out)
}
