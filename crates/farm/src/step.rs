//! Runs one step, passing its output to the store, to triage and to the annotation reader.

use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use whobroke_model::{ExcerptLine, Explanation, Finding, Kind, Outcome, Signature, Step};
use whobroke_store::{LogWriter, StepId};
use whobroke_triage::{Excerpts, Triage};
use whobroke_worker::{Annotations, Ending, Running, Task};

use crate::config::{Command, StepConfig};
use crate::error::{Result, at};
use crate::event::Event;
use crate::results;
use crate::run::Engine;

const EXCERPT_LINES: usize = 30;
/// A step that prints more is stopped, before its log fills the disk.
const MAX_LOG: u64 = 16 << 30;

pub(crate) type Environment = Vec<(String, Option<OsString>)>;

pub(crate) fn task(
    step: &StepConfig,
    checkout: &Path,
    mut environment: Environment,
    only: Option<&[String]>,
) -> Task {
    environment.push(("WHOBROKE_TESTS_REGEX".to_owned(), only.map(|tests| any_of(tests).into())));
    let shell = |script: &String| ["sh", "-c", script, "sh"].map(str::to_owned).to_vec();
    let mut words = match (step.run.get_ref(), step.rerun.as_ref().zip(only)) {
        (_, Some((script, tests))) => [&shell(script), tests].concat(),
        (Command::Shell(script), None) => shell(script),
        (Command::Words(words), None) => words.clone(),
    };
    let within = step.workdir.iter().flat_map(|path| path.get_ref().components());
    Task {
        program: words.remove(0),
        arguments: words,
        directory: checkout.components().chain(within).collect(),
        environment,
        silence_limit: step.silence_timeout.0,
        time_limit: step.timeout.0,
    }
}

/// A regex for just these names, in the syntax that lit, CTest and `grep -E` share.
fn any_of(tests: &[String]) -> String {
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    let names: Vec<String> = tests.iter().map(|test| test.chars().flat_map(escape).collect()).collect();
    format!("^({})$", names.join("|"))
}

pub(crate) struct Finished {
    pub step: Step,
    pub explanation: Explanation,
    /// Keeps alive what the step left in the background for later steps.
    pub processes: Option<Running>,
}

struct Output {
    log: LogWriter,
    triage: Triage,
    length: u64,
    mid_line: bool,
}

impl Output {
    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        self.mid_line = !bytes.ends_with(b"\n");
        self.triage.feed(bytes);
        Ok(self.log.write(bytes).await?)
    }

    /// Our own remarks use Buildbot's words, so that the stored log explains itself as any other.
    async fn remark(&mut self, text: &str) -> Result<()> {
        self.write(format!("{}{text}\n", if self.mid_line { "\n" } else { "" }).as_bytes()).await
    }
}

pub(crate) async fn run(
    engine: &Engine<'_>,
    id: StepId,
    config: &StepConfig,
    task: &Task,
) -> Result<Finished> {
    let started = Instant::now();
    let mut triage = Triage::new(&engine.config.rules, Excerpts::Each(EXCERPT_LINES));
    triage.record_passes();
    let mut output = Output { log: engine.state.store.log_writer(id), triage, length: 0, mid_line: false };
    let mut annotations = config.annotated.then(Annotations::default);
    let old_results = results::stamps(&task.directory, &config.results);
    let mut running = std::fs::create_dir_all(&task.directory).and_then(|()| Running::start(task));
    let exit = match &mut running {
        Ok(running) => {
            let ending = follow(engine, running, task, &mut output, annotations.as_mut()).await?;
            conclude(engine, ending, &mut output).await?
        }
        Err(problem) => {
            output.remark(&format!("error: cannot run {}: {problem}", task.program)).await?;
            conclude(engine, Ending::Exited(127), &mut output).await?
        }
    };
    output.log.flush().await?;
    let seconds = started.elapsed().as_secs_f64();
    let (result, steps) =
        annotations.map_or((exit, Vec::new()), |annotations| annotations.finish(exit, seconds));
    let mut explanation = output.triage.finish();
    let results = results::read(&task.directory, &config.results, &old_results, |problem| {
        (engine.tell)(Event::Note(problem))
    });
    engine.state.store.record_tests(id, &results.merge(&mut explanation, &engine.config.rules)).await?;
    // An error in a sub-step that passed is tolerated, unless it is all that explains the failure.
    let tolerated = |finding: &Finding| {
        let mut named = steps
            .iter()
            .filter(|part| finding.step.as_ref().is_some_and(|name| part.name.starts_with(name)))
            .peekable();
        named.peek().is_some() && named.all(|part| part.result.passed())
    };
    if !explanation.findings.iter().all(tolerated) {
        explanation.findings.retain(|finding| !tolerated(finding));
    }
    if result.failed() && explanation.findings.is_empty() {
        explanation.findings.push(unexplained(config.name.get_ref(), &explanation));
    }
    let step = Step {
        name: config.name.get_ref().clone(),
        result,
        seconds,
        first_line: 1,
        steps,
        ..Step::default()
    };
    Ok(Finished { step, explanation, processes: running.ok() })
}

async fn follow(
    engine: &Engine<'_>,
    running: &mut Running,
    task: &Task,
    output: &mut Output,
    mut annotations: Option<&mut Annotations>,
) -> Result<Ending> {
    let started = Instant::now();
    let mut stopped = false;
    loop {
        let bytes = match at(&task.directory, running.next(engine.cancel).await)? {
            whobroke_worker::Event::Output(bytes) => bytes,
            whobroke_worker::Event::Ended(ending) => return Ok(ending),
        };
        if let Some(annotations) = &mut annotations {
            annotations.feed(bytes, started.elapsed().as_secs_f64());
        }
        (engine.tell)(Event::Output { sub_step: annotations.as_ref().and_then(|it| it.current()), bytes });
        output.write(bytes).await?;
        if !stopped && (output.length > MAX_LOG || annotations.as_ref().is_some_and(|it| it.halted())) {
            stopped = true;
            running.stop().await;
        }
    }
}

async fn conclude(engine: &Engine<'_>, ending: Ending, output: &mut Output) -> Result<Outcome> {
    let shown = |limit: Duration| humantime::format_duration(limit);
    let (remark, code) = match ending {
        Ending::Exited(0) => return Ok(Outcome::Success),
        Ending::Stopped if engine.cancel.is_cancelled() => return Ok(Outcome::Cancelled),
        Ending::Exited(code) => (None, code),
        Ending::Signalled(signal) => (Some(format!("process killed by signal {signal}")), -1),
        Ending::Silent(limit) => (Some(format!("command timed out: {} without output", shown(limit))), -1),
        Ending::TooLong(limit) => (Some(format!("command timed out: {} elapsed", shown(limit))), -1),
        Ending::Stopped if output.length > MAX_LOG => {
            (Some("the step exceeded the maximum log length of 16 GiB".to_owned()), -1)
        }
        Ending::Stopped => return Ok(Outcome::Failure),
    };
    if let Some(remark) = remark {
        output.remark(&remark).await?;
    }
    output.remark(&format!("program finished with exit code {code}")).await?;
    Ok(Outcome::Failure)
}

/// A failed step must never go without a failure, even if every rule passes over its log.
fn unexplained(step: &str, explanation: &Explanation) -> Finding {
    let signature = Signature::of(&["unexplained", step]);
    let excerpt: Vec<ExcerptLine> = explanation.last_line.iter().cloned().collect();
    Finding {
        excerpt,
        ..Finding::new(
            Kind::Other,
            "step",
            "the step failed, and its log does not say why".to_owned(),
            signature,
        )
    }
}
