//! Runs one command of a pipeline, as a process or in this one.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use whobroke_commands::{Context, Dialect, Outcome, invert};

use super::transcript::Ended;
use super::{Abort, State, cat, diff};
use crate::capture::{Capture, drain};
use crate::process::{Child, Family, Launch, exit_code, lock, pipe};
use crate::pythonic::os_error;
use crate::settings::Settings;
use crate::stand_ins::Mode;

/// A command in this process holds all of its input.
const MAX_INPUT: u64 = 256 << 20;

pub enum Program {
    External(PathBuf),
    Cat,
    Diff,
    /// One of LLVM's commands that we have too, and where the real one is.
    StandIn(&'static str, Dialect, PathBuf),
}

pub struct Stage {
    pub program: Program,
    pub words: Vec<String>,
    /// Each of LLVM's `not`s that it runs under, outermost first, and whether it has `--crash`.
    pub nots: Vec<bool>,
    pub state: State,
}

/// Standard output and error. What has no file is kept for the transcript.
pub struct Sinks {
    pub files: [Option<File>; 2],
    /// What is kept of the two goes together.
    pub are_joined: bool,
}

/// Ends in an error if the test is stopped, or if there is too much.
struct Input<'a> {
    file: File,
    left: u64,
    family: &'a Family,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.left = self.left.saturating_sub(count as u64);
        if self.left == 0 || self.family.is_stopped() {
            Err(io::Error::other("it was stopped"))
        } else {
            Ok(count)
        }
    }
}

impl Sinks {
    fn write(&mut self, ended: &mut Ended, stream: usize, bytes: &[u8]) -> io::Result<()> {
        match &mut self.files[stream] {
            Some(file) => file.write_all(bytes),
            None if stream == 0 || self.are_joined => ended.output.write_all(bytes),
            None => ended.errors.write_all(bytes),
        }
    }
}

impl Stage {
    /// Whether the shell has nothing to do until it has ended.
    pub fn needs_no_thread(&self) -> bool {
        matches!(self.program, Program::External(_)) && self.nots.is_empty()
    }

    pub fn spawn(&self, family: &Family, streams: [File; 3]) -> Result<Child, Abort> {
        let (Program::External(program) | Program::StandIn(_, _, program)) = &self.program else {
            unreachable!("the builtins have no program");
        };
        let State { directory, environment, limits, .. } = &self.state;
        let launch = Launch { program, words: &self.words, directory, environment, limits: *limits };
        family.spawn(&launch, streams).map_err(|error| {
            let missing = crate::paths::text(if directory.is_dir() { program } else { directory });
            Abort::Refused(format!(
                "Could not create process ({}) due to {}",
                program.display(),
                os_error(&error, &missing)
            ))
        })
    }

    fn run_process(
        &self,
        family: &Family,
        input: File,
        sinks: &Sinks,
    ) -> Result<(Ended, std::process::ExitStatus), Abort> {
        let open = |stream: usize| match &sinks.files[stream] {
            Some(file) => file.try_clone().map(|file| (None, file)),
            None => pipe().map(|(reader, writer)| (Some(reader), writer)),
        };
        let (printed, output) = open(0)?;
        let (complaints, errors) = if sinks.are_joined { (None, output.try_clone()?) } else { open(1)? };
        let child = self.spawn(family, [input, output, errors])?;
        let [output, errors] = drain([printed, complaints])?;
        let status = family.wait(child)?;
        Ok((Ended { code: exit_code(status), output, errors, mismatch: None }, status))
    }

    fn stand_in(&self, name: &str, dialect: Dialect, stdin: &mut dyn Read) -> Outcome {
        let variable = &|name: &str| self.state.environment.get(name).map(Into::into);
        let words: Vec<Vec<u8>> = self.words.iter().map(|word| word.clone().into_bytes()).collect();
        Context { directory: &self.state.directory, stdin, variable, is_terminal: false, dialect }
            .run(name, &words)
    }

    /// Runs ours and then the real one on the same input, and goes by the real one.
    fn compare(
        &self,
        (name, dialect): (&str, Dialect),
        input: &mut Input,
        settings: &Settings,
    ) -> Result<Outcome, Abort> {
        let mut copy = tempfile::tempfile()?;
        io::copy(input, &mut copy).and_then(|_| copy.rewind())?;
        let ours = self.stand_in(name, dialect, &mut copy);
        copy.rewind()?;
        let (real, _) =
            self.run_process(input.family, copy, &Sinks { files: [None, None], are_joined: false })?;
        let [stdout, stderr] = [&real.output, &real.errors].map(Capture::text);
        let differences = [
            (i32::from(ours.code) != real.code)
                .then(|| format!("exits with {} in process, and really with {}", ours.code, real.code)),
            (Capture::of(&ours.stdout).text() != stdout || Capture::of(&ours.stderr).text() != stderr)
                .then(|| "prints something else in process".to_owned()),
        ];
        if let Some(difference) =
            differences.into_iter().flatten().next().filter(|_| !input.family.is_stopped())
        {
            lock(&settings.stand_ins.differences)
                .push(format!("{name} {difference}: {}", self.words.join(" ")));
        }
        let code = u8::try_from(real.code)
            .map_err(|_| Abort::Refused(format!("{name} was killed by signal {}\n{stderr}", -real.code)))?;
        Ok(Outcome { code, stdout: stdout.into(), stderr: stderr.into(), mismatches: Vec::new() })
    }

    fn run_here(&self, settings: &Settings, mut input: Input, sinks: &mut Sinks) -> Result<Ended, Abort> {
        let mut ended = Ended::default();
        let complaint = |message: String| Outcome::failure(1, message.into());
        let outcome = match &self.program {
            Program::Cat => {
                let output: &mut dyn Write = match &mut sinks.files[0] {
                    Some(file) => file,
                    None => &mut ended.output,
                };
                input.left = u64::MAX;
                cat::run(&self.words[1..], &self.state.directory, &mut input, output)
                    .map_or_else(complaint, |()| Outcome::default())
            }
            Program::Diff => {
                diff::run(&self.words[1..], &self.state, &mut input).map_or_else(complaint, |differences| {
                    Outcome {
                        code: u8::from(!differences.is_empty()),
                        stdout: differences.into(),
                        ..Outcome::default()
                    }
                })
            }
            Program::StandIn(name, dialect, _) if settings.stand_ins.mode == Mode::Both => {
                self.compare((name, *dialect), &mut input, settings)?
            }
            Program::StandIn(name, dialect, _) => self.stand_in(name, *dialect, &mut input),
            Program::External(_) => unreachable!("it is a process"),
        };
        if input.left == 0 {
            let remedy =
                if matches!(self.program, Program::Diff) { "give it files" } else { "use --in-process=off" };
            return Err(Abort::Refused(format!(
                "Error: '{}' got more than 256 MiB of input; {remedy}",
                self.words[0]
            )));
        }
        let is_written = sinks.write(&mut ended, 0, &outcome.stdout).is_ok();
        sinks.write(&mut ended, 1, &outcome.stderr).ok();
        Ok(Ended {
            code: i32::from(outcome.code.max(u8::from(!is_written))),
            mismatch: outcome.mismatches.into_iter().next(),
            ..ended
        })
    }

    pub fn run(
        &self,
        settings: &Settings,
        family: &Family,
        input: File,
        mut sinks: Sinks,
    ) -> Result<Ended, Abort> {
        use std::os::unix::process::ExitStatusExt;
        let exited = |code: i32| std::process::ExitStatus::from_raw(code << 8);
        let (mut ended, mut status) = match self.program {
            Program::External(_) => self.run_process(family, input, &sinks)?,
            _ => self.run_here(settings, Input { file: input, left: MAX_INPUT, family }, &mut sinks).map(
                |ended| {
                    let status = exited(ended.code);
                    (ended, status)
                },
            )?,
        };
        for &expects_crash in self.nots.iter().rev() {
            let outcome = invert(status, expects_crash);
            sinks.write(&mut ended, 1, &outcome.stderr).ok();
            (ended.code, status) = (outcome.code.into(), exited(outcome.code.into()));
        }
        Ok(ended)
    }
}
