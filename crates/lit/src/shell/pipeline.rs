//! Runs a pipeline.
//!
//! lit holds each pipe open to the end, and then reads what is left in it. So a command whose reader has stopped
//! early gets no SIGPIPE, and neither does it here.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::thread::{self, Scope, ScopedJoinHandle};

use rustix::process::{Resource, getrlimit};
use whobroke_commands::QUIET_CRASH;

use super::redirect::{self, Redirected, Written};
use super::stage::{Program, Sinks, Stage};
use super::syntax::{Simple, Word};
use super::transcript::Ended;
use super::{Abort, Shell, State, builtins};
use crate::capture::Capture;
use crate::paths::which;
use crate::process::{Child, Limits, exit_code, no_input, pipe};
use crate::pythonic::repr;
use crate::settings::STACK;
use crate::stand_ins::Mode;

/// A command without its `env`s, `not`s and `!`s.
struct Bare {
    words: Vec<Word>,
    /// The shell's, as `env` has changed it.
    own_state: Option<State>,
    negations: Vec<&'static str>,
}

enum Running<'scope> {
    Process(Child),
    Thread(ScopedJoinHandle<'scope, Result<Ended, Abort>>),
    Done(Box<Ended>),
}

struct Started<'scope> {
    running: Running<'scope>,
    negations: Vec<&'static str>,
    /// The pipe that it writes to, and whether only its errors go there.
    pipe: Option<(File, bool)>,
    errors: Option<File>,
}

impl<'a> Shell<'a> {
    pub(super) fn read_files(&self, word: &Word) -> Result<Word, Abort> {
        let (mut out, mut rest) = (String::new(), word.text.as_str());
        while let Some((before, (name, after))) = rest
            .split_once("%{readfile:")
            .and_then(|(before, it)| Some((before, it.split_once('}')?)))
            .filter(|_| !word.is_glob)
        {
            let path = self.state.directory.join(name);
            let content = std::fs::read_to_string(&path).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Abort::Refused(format!(
                    "File specified in readfile substitution does not exist: {}",
                    path.display()
                )),
                _ => Abort::Broken(format!("{}: {error}", path.display())),
            })?;
            out.extend([before, &content.replace("\r\n", "\n")]);
            rest = after;
        }
        Ok(Word { text: out + rest, is_glob: word.is_glob })
    }

    fn strip(&self, simple: &Simple) -> Result<Bare, Abort> {
        let all: Vec<Word> =
            simple.words.iter().map(|word| self.read_files(word)).collect::<Result<_, _>>()?;
        let (mut words, mut own_state, mut negations) = (&all[..], None, Vec::new());
        while let [first, rest @ ..] = words {
            let name = first.text.as_str();
            words = match name {
                "env" => own_state
                    .get_or_insert_with(|| State {
                        limits: Limits { umask: self.state.limits.umask, ..Limits::default() },
                        ..self.state.clone()
                    })
                    .assign(rest)?,
                "not" if rest.first().is_some_and(|word| word.text == "--crash") => {
                    negations.extend(["not", "--crash"]);
                    &rest[1..]
                }
                "not" | "!" => {
                    negations.push(if name == "!" { "!" } else { "not" });
                    rest
                }
                _ => break,
            };
            if words.is_empty() && (name != "env" || self.settings.version < 20) {
                return Err(Abort::Refused(format!("Error: '{name}' requires a subcommand")));
            }
        }
        Ok(Bare { words: words.to_vec(), own_state, negations })
    }

    fn find(&self, name: &str, state: &State) -> Option<PathBuf> {
        let here = name.starts_with('.').then(|| state.directory.join(name)).filter(|path| path.is_file());
        let search = state.environment.get("PATH").or(self.state.environment.get("PATH"));
        here.or_else(|| which(name, search.map_or("", String::as_str)))
    }

    /// What LLVM's `not` would run, if that is sure to start.
    fn find_as_not(name: &str, state: &State) -> Option<PathBuf> {
        let search = state.environment.get("PATH").map_or("", String::as_str);
        let folders =
            if name.contains('/') { "." } else { search }.split(':').filter(|folder| !folder.is_empty());
        let can_run = |path: &PathBuf| rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
        folders
            .map(|folder| state.directory.join(folder).join(name).components().collect())
            .find(can_run)
            .filter(|path| path.is_file())
    }

    fn stage(&mut self, Bare { words, own_state, negations }: &Bare) -> Result<Stage, Abort> {
        let mut state = own_state.as_ref().unwrap_or(&self.state).clone();
        let first = state.expand(&words[0]).swap_remove(0);
        let builtin =
            [("cat", Program::Cat), ("diff", Program::Diff)].into_iter().find(|(name, _)| *name == first);
        let mut words: Vec<String> =
            [first].into_iter().chain(words[1..].iter().flat_map(|word| state.expand(word))).collect();
        if self.settings.watches {
            self.run.used.extend(
                words.iter().map(|word| state.directory.join(word.rsplit('=').next().unwrap_or(word))),
            );
        }
        // Only the real `not` can tell a crash, so with one `--crash` all of them are real.
        let real_nots = if negations.contains(&"--crash") { &negations[..] } else { &[] };
        if let Some((_, program)) = builtin {
            let is_crash = |place: usize| real_nots.get(place + 1) == Some(&"--crash");
            let nots =
                (0..real_nots.len()).filter(|&place| real_nots[place] != "--crash").map(is_crash).collect();
            return Ok(Stage { program, words, nots, state });
        }
        words.splice(..0, real_nots.iter().map(|&word| word.to_owned()));
        let mut path = self
            .find(&words[0], &state)
            .ok_or_else(|| Abort::Refused(format!("{}: command not found", repr(&words[0]))))?;
        let (stand_ins, mut nots) = (&self.settings.stand_ins, Vec::new());
        let is_limited = state.limits != Limits::default();
        let identify = |path: &Path| stand_ins.identify(path, self.test).filter(|_| !is_limited);
        while stand_ins.mode == Mode::On && matches!(identify(&path), Some(("not", _))) {
            let expects_crash = words.get(1).is_some_and(|word| word == "--crash");
            let place = 1 + usize::from(expects_crash);
            let Some(next) = words.get(place).and_then(|name| Self::find_as_not(name, &state)) else { break };
            if expects_crash {
                for name in QUIET_CRASH {
                    state.environment.entry(name.to_owned()).or_insert_with(|| "1".to_owned());
                }
                state.limits.core_size = (getrlimit(Resource::Core).current != Some(0)).then_some(0);
            }
            words.drain(..place);
            nots.push(expects_crash);
            path = next;
        }
        self.run.used.extend(self.settings.watches.then(|| path.clone()));
        // In this process, a name such as /dev/stdin would mean the runner's own.
        let is_own = |word: &String| {
            word.contains("/dev/") && !word.ends_with("/dev/null") || word.contains("/proc/self")
        };
        let asks_about_itself = |word: &String| {
            ["-version", "-help", "-h"].iter().any(|it| word.trim_start_matches('-') == &it[1..])
        };
        let program = match identify(&path) {
            Some((name, dialect))
                if name != "not"
                    && !words[1..]
                        .iter()
                        .any(|it| is_own(it) && !Path::new(it).is_file() || asks_about_itself(it)) =>
            {
                Program::StandIn(name, dialect, path)
            }
            _ => Program::External(path),
        };
        Ok(Stage { program, words, nots, state })
    }

    /// Returns the exit code instead, if that is all of the pipeline.
    fn start<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        (pipeline, started): (&[Simple], &mut Vec<Started<'scope>>),
        written: &mut Vec<Written>,
    ) -> Result<Option<i32>, Abort>
    where
        'a: 'scope,
    {
        let (simple, is_last) = (&pipeline[started.len()], started.len() + 1 == pipeline.len());
        let bare = self.strip(simple)?;
        let Some(name) = bare.words.first().map(|word| word.text.as_str()) else {
            let variables = bare
                .own_state
                .iter()
                .flat_map(|state| &state.environment)
                .map(|(name, value)| format!("{name}={value}"));
            self.record(
                simple,
                Ended { output: Capture::of(variables.collect::<Vec<_>>().join("\n")), ..Ended::default() },
                &[],
            );
            return Ok(Some(0));
        };
        if builtins::NAMES.contains(&name) && (name != "echo" || pipeline.len() == 1) {
            let refusals = [
                (bare.own_state.is_some(), format!("Error: 'env' cannot call '{name}'")),
                (bare.negations.contains(&"--crash"), format!("Error: 'not --crash' cannot call '{name}'")),
                (pipeline.len() > 1, format!("Unsupported: '{name}' cannot be part of a pipeline")),
            ];
            if let Some((_, message)) = refusals.into_iter().find(|(applies, _)| *applies) {
                return Err(Abort::Refused(message));
            }
            let ended = self.state.builtin(name, &bare.words[1..], simple)?;
            let code = if bare.negations.len() % 2 == 1 { i32::from(ended.code == 0) } else { ended.code };
            self.record(simple, Ended { code, ..ended }, &[]);
            return Ok(Some(code));
        }
        let Redirected { files: [input, mut output, mut errors], joins_pipe } =
            redirect::open(simple, &self.state, written)?;
        if self.settings.watches {
            self.run
                .used
                .extend(simple.redirects.iter().map(|it| self.state.directory.join(&it.target.text)));
        }
        let stage = self.stage(&bare)?;
        let piped = started.last().and_then(|before| before.pipe.as_ref());
        let input = input.map_or_else(|| piped.map_or_else(no_input, |(pipe, _)| pipe.try_clone()), Ok)?;
        let (settings, family, negations) = (self.settings, self.family, bare.negations);
        if is_last {
            let sinks = Sinks { are_joined: joins_pipe && output.is_none(), files: [output, errors] };
            let running = Running::Done(stage.run(settings, family, input, sinks)?.into());
            started.push(Started { running, negations, pipe: None, errors: None });
            return Ok(None);
        }
        let (reader, writer) = pipe()?;
        let pipe = (output.is_none() || joins_pipe).then_some((reader, output.is_some()));
        errors = if joins_pipe { Some(writer.try_clone()?) } else { errors };
        // Nobody reads a pipe while the last command runs, so errors wait in a file.
        let kept = errors.is_none().then(tempfile::tempfile).transpose()?;
        let errors =
            errors.or(kept.as_ref().map(File::try_clone).transpose()?).expect("it has one of the two");
        let output = output.take().unwrap_or(writer);
        let running = if stage.needs_no_thread() {
            Running::Process(stage.spawn(family, [input, output, errors])?)
        } else {
            let sinks = Sinks { files: [Some(output), Some(errors)], are_joined: false };
            let thread = thread::Builder::new().stack_size(STACK);
            Running::Thread(thread.spawn_scoped(scope, move || stage.run(settings, family, input, sinks))?)
        };
        started.push(Started { running, negations, pipe, errors: kept });
        Ok(None)
    }

    fn finish(&self, Started { running, negations, pipe, errors }: Started) -> Result<Ended, Abort> {
        let mut unread = None;
        if let Some((mut pipe, has_only_errors)) = pipe {
            io::copy(&mut pipe, &mut unread.insert((Capture::default(), has_only_errors)).0)?;
        }
        let mut ended = match running {
            Running::Process(child) => {
                Ended { code: exit_code(self.family.wait(child)?), ..Ended::default() }
            }
            Running::Thread(thread) => {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
            }
            Running::Done(ended) => *ended,
        };
        if let Some(mut file) = errors {
            file.rewind().and_then(|()| io::copy(&mut file, &mut ended.errors))?;
        }
        match unread {
            Some((unread, true)) => ended.errors = unread,
            Some((unread, false)) => ended.output = unread,
            None => {}
        }
        ended.code = match negations[..] {
            _ if negations.is_empty() || negations.contains(&"--crash") => ended.code,
            ["not"] if self.settings.version >= 22 => i32::from(ended.code <= 0),
            _ => i32::from((ended.code == 0) == (negations.len() % 2 == 1)),
        };
        Ok(ended)
    }

    pub(super) fn pipeline(&mut self, pipeline: &[Simple]) -> Result<i32, Abort> {
        let mut written = Vec::new();
        thread::scope(|scope| {
            let mut started = Vec::new();
            while let Some(simple) = pipeline.get(started.len()) {
                let early = match self.start(scope, (pipeline, &mut started), &mut written) {
                    Ok(None) => continue,
                    Ok(Some(code)) => Ok(code),
                    Err(abort) => Err(self.refuse(simple, abort)),
                };
                if !started.is_empty() {
                    self.family.kill();
                }
                for mut earlier in started.into_iter().rev() {
                    earlier.pipe = None;
                    self.finish(earlier).ok();
                }
                return early;
            }
            // From the last, so that no pipe is emptied while a command still reads it.
            let endings: Vec<_> = started.into_iter().rev().map(|started| self.finish(started)).collect();
            let mut code = 0;
            written.sort();
            for (simple, ended) in pipeline.iter().zip(endings.into_iter().rev()) {
                let ended = ended.map_err(|abort| self.refuse(simple, abort))?;
                code = if self.pipefail && ended.code == 0 { code } else { ended.code };
                self.record(simple, ended, &written);
            }
            Ok(code)
        })
    }
}
