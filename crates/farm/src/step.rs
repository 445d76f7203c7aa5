//! Runs one step, passing its output to the store, to triage and to the annotation reader.

use std::pin::pin;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use whobroke_model::{ExcerptLine, Explanation, Finding, Kind, Outcome, Signature, Step, TestResults};
use whobroke_store::{LogWriter, StepId};
use whobroke_triage::{Excerpts, Results, Triage};
use whobroke_worker::{Annotations, Ending, Job, Lost, Masker, Site};

use crate::build::Build;
use crate::config::StepConfig;
use crate::error::Result;
use crate::event::Event;

const EXCERPT_LINES: usize = 30;

pub(crate) struct Finished {
    pub step: Step,
    pub explanation: Explanation,
    pub tests: TestResults,
    /// Its end is stored together with the step's result.
    pub log: LogWriter,
}

/// Where a step stands in its build.
pub(crate) struct Position {
    pub id: StepId,
    pub index: u32,
    /// If an earlier server started it: how many seconds ago.
    pub resumed: Option<f64>,
}

struct Output {
    log: LogWriter,
    triage: Triage,
    annotations: Option<Annotations>,
    length: u64,
    mid_line: bool,
    started: Instant,
    /// The seconds that had passed by then.
    before: f64,
}

impl Output {
    fn seconds(&self) -> f64 {
        self.before + self.started.elapsed().as_secs_f64()
    }

    fn read(&mut self, bytes: &[u8]) {
        let seconds = self.seconds();
        self.length += bytes.len() as u64;
        self.mid_line = bytes.last().map_or(self.mid_line, |&last| last != b'\n');
        self.triage.feed(bytes);
        self.annotations.iter_mut().for_each(|annotations| annotations.feed(bytes, seconds));
    }

    fn write(&mut self, bytes: &[u8]) {
        self.read(bytes);
        self.log.push(bytes);
    }

    /// Our own remarks use Buildbot's words, so that the stored log explains itself as any other.
    fn remark(&mut self, text: &str) {
        self.write(format!("{}{text}\n", if self.mid_line { "\n" } else { "" }).as_bytes());
    }

    fn is_halted(&self) -> bool {
        self.annotations.as_ref().is_some_and(Annotations::halted)
    }
}

impl Build<'_> {
    pub(crate) async fn run_step(
        &self,
        site: &mut Site,
        at: &Position,
        config: &StepConfig,
        job: &Job,
    ) -> Result<Finished> {
        let mut triage = Triage::new(&self.config.rules, Excerpts::Each(EXCERPT_LINES));
        triage.record_passes();
        let mut output = Output {
            log: self.store.log_writer(at.id),
            triage,
            annotations: config.annotated.then(Annotations::default),
            length: 0,
            mid_line: false,
            started: Instant::now(),
            before: at.resumed.unwrap_or_default(),
        };
        if at.resumed.is_some() {
            let mut stored = self.store.log_reader(at.id, 1, None).await?;
            while let Some(bytes) = stored.next().await? {
                output.read(&bytes);
                output.log.skip(&bytes);
            }
        }
        site.start(job, Some(at.index), output.length).await?;
        let mut results = Results::default();
        let exit = match self.follow(site, job, &mut output, &mut results).await {
            Ok(ending) => self.conclude(ending, job, &mut output)?,
            Err(error @ crate::Error::Lost(_)) => {
                return output.log.flush().await.map_err(Into::into).and(Err(error));
            }
            Err(error) => return Err(error),
        };
        let seconds = output.seconds();
        let (result, steps) =
            output.annotations.map_or((exit, Vec::new()), |annotations| annotations.finish(exit, seconds));
        let mut explanation = output.triage.finish();
        let tests = results.merge(&mut explanation, &self.config.rules);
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
        Ok(Finished { step, explanation, tests, log: output.log })
    }

    /// Takes in the command's output, and then its result files.
    async fn follow(
        &self,
        site: &mut Site,
        job: &Job,
        output: &mut Output,
        results: &mut Results,
    ) -> Result<Ending> {
        let (stop, mut masker): (CancellationToken, Masker) =
            (self.cancel.child_token(), self.masker.clone());
        let ending = loop {
            if output.length > job.log_limit || output.is_halted() {
                stop.cancel();
            }
            let mut next = pin!(site.next(&stop));
            let event = loop {
                let due = output.log.due();
                if output.log.is_full() || due.is_some_and(|due| due <= Instant::now()) {
                    output.log.flush().await?;
                    continue;
                }
                match due {
                    Some(due) => match tokio::time::timeout_at(due.into(), &mut next).await {
                        Ok(event) => break event?,
                        Err(_) => continue,
                    },
                    None => break next.await?,
                }
            };
            match event {
                whobroke_worker::Event::Ended(ending) => break ending,
                whobroke_worker::Event::Output(_) if output.length > job.log_limit => {}
                whobroke_worker::Event::Output(bytes) => {
                    let bytes = masker.feed(bytes);
                    output.write(&bytes);
                    (self.tell)(Event::Output {
                        sub_step: output.annotations.as_ref().and_then(Annotations::current),
                        bytes: &bytes,
                    });
                }
            }
        };
        if !job.results.is_empty() {
            site.results(&mut |name, content| {
                let text = content.map(|bytes| masker.whole(bytes));
                let read = text.and_then(|text| {
                    results.read(&String::from_utf8_lossy(&text)).map_err(|problem| problem.to_string())
                });
                if let Err(problem) = read {
                    (self.tell)(Event::Note(&format!("cannot read the results in {name}: {problem}")));
                }
            })
            .await?;
        }
        output.write(&masker.finish());
        Ok(ending)
    }

    fn conclude(&self, ending: Ending, job: &Job, output: &mut Output) -> Result<Outcome> {
        let shown = |limit: Duration| humantime::format_duration(limit);
        let (remark, code) = match ending {
            Ending::Stopped if self.cancel.is_cancelled() => return Ok(Outcome::Cancelled),
            _ if output.length > job.log_limit => {
                (Some(format!("the step exceeded the maximum log length of {} MiB", job.log_limit >> 20)), -1)
            }
            Ending::Exited(0) => return Ok(Outcome::Success),
            Ending::Exited(code) => (None, code),
            Ending::Signalled(signal) => (Some(format!("process killed by signal {signal}")), -1),
            Ending::Silent(limit) => {
                (Some(format!("command timed out: {} without output", shown(limit))), -1)
            }
            Ending::TooLong(limit) => (Some(format!("command timed out: {} elapsed", shown(limit))), -1),
            Ending::Stopped if output.is_halted() => return Ok(Outcome::Failure),
            // Whoever stopped it, that is nothing against the commit.
            Ending::Stopped => return Err(Lost::Build("the step was stopped".to_owned()).into()),
        };
        remark.iter().for_each(|remark| output.remark(remark));
        output.remark(&format!("program finished with exit code {code}"));
        Ok(Outcome::Failure)
    }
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
