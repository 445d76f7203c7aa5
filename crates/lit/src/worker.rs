//! A thread that runs one test after another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::json;

use crate::outcome::{FLAKYPASS, Outcome, PASS, UNRESOLVED, XFAIL};
use crate::process::{Family, lock};
use crate::python::{Channel, Host};
use crate::queue::{Queue, Ticket};
use crate::script::Job;
use crate::settings::Settings;
use crate::suite::{Format, Test};

/// What the workers and their overseer share.
pub struct Crew {
    pub settings: Settings,
    pub tests: Vec<Test>,
    pub host: Mutex<Option<Host>>,
    pub queue: Queue,
    pub is_over: AtomicBool,
}

/// The test that a worker has. Whoever takes it out of the worker's slot reports it.
pub struct Busy {
    pub ticket: Ticket,
    pub family: Arc<Family>,
    pub since: Instant,
    pub deadline: Option<Instant>,
}

pub type Slot = Arc<Mutex<Option<Busy>>>;

pub struct Worker {
    pub crew: Arc<Crew>,
    pub number: usize,
    pub slot: Slot,
    pub python: Option<(u32, Channel)>,
}

impl Settings {
    pub fn timeout_of(&self, test: &Test) -> u64 {
        self.options.timeout.unwrap_or(if test.config.timeout > 0 {
            test.config.timeout
        } else {
            self.timeout
        })
    }
}

impl Worker {
    pub fn work(mut self, results: &SyncSender<(usize, Outcome)>) {
        let crew = self.crew.clone();
        while let Some(ticket) = crew.queue.take() {
            let (start, clock) = (UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(), Instant::now());
            let (mut outcome, was_warm) = self.attempt(&ticket, true);
            let has_failed = outcome.code.is_failure || outcome.code == XFAIL || outcome.code == FLAKYPASS;
            if was_warm && has_failed && lock(&self.slot).is_some() {
                let (cold, _) = self.attempt(&ticket, false);
                outcome = Outcome { differs_warm: outcome.code.is_failure && cold.code == PASS, ..cold };
            }
            if lock(&self.slot).take().is_none() || crew.is_over.load(Ordering::SeqCst) {
                return;
            }
            let outcome = Outcome {
                start: Some(start),
                elapsed: Some(clock.elapsed().as_secs_f64()),
                worker: self.number,
                ..outcome
            };
            crew.queue.give_back(&ticket);
            if results.send((ticket.0, outcome)).is_err() {
                return;
            }
        }
    }

    /// Also returns whether any command was a fork of a paused tool.
    fn attempt(&mut self, ticket: &Ticket, may_be_warm: bool) -> (Outcome, bool) {
        let (crew, slot) = (self.crew.clone(), self.slot.clone());
        let (test, settings) = (&crew.tests[ticket.0], &crew.settings);
        let marks = settings
            .scratch
            .get("TMPDIR")
            .map(|folder| vec![format!("TMPDIR={folder}"), format!("LIT_CURRENT_TESTCASE={}", test.name)]);
        let warm = settings.warm.clone().filter(|_| {
            may_be_warm && matches!(&test.config.format, Format::Shell(format) if !format.external)
        });
        let (family, timeout) =
            (Arc::new(Family::new(warm, marks.unwrap_or_default())), settings.timeout_of(test));
        let set_clock = |seconds: u64| {
            let deadline = (seconds > 0).then(|| Instant::now() + Duration::from_secs(seconds));
            lock(&slot).iter_mut().for_each(|busy| busy.deadline = deadline);
        };
        *lock(&slot) = Some(Busy {
            ticket: ticket.clone(),
            family: family.clone(),
            since: Instant::now(),
            deadline: None,
        });
        if crew.is_over.load(Ordering::SeqCst) {
            return (Outcome::default(), false);
        }
        set_clock(timeout);
        let job = Job {
            test,
            settings,
            marks: settings.options.marks(test),
            family: &family,
            timeout,
            restart_clock: &|| set_clock(timeout),
        };
        let run_here = || match &test.config.format {
            _ if settings.prefers_python && test.config.id.is_some() => None,
            Format::Shell(format) => job.run_script(format).ok(),
            Format::Google(format) => {
                Some(job.run_shard(format).expecting_failure(job.marks.xfail && !job.marks.xfail_not))
            }
            Format::None | Format::Python { .. } => None,
        };
        let outcome = catch_unwind(AssertUnwindSafe(run_here)).unwrap_or_else(|_| {
            family.kill();
            Some(Outcome::new(
                UNRESOLVED,
                "whobroke itself broke down on this test. --python-workers runs it without that code.\n",
            ))
        });
        let outcome = outcome.unwrap_or_else(|| {
            // A format keeps its own time, for each of its tries and commands.
            set_clock(0);
            self.run_in_python(&job)
        });
        (outcome, family.was_warm.load(Ordering::Relaxed))
    }

    fn run_in_python(&mut self, job: &Job) -> Outcome {
        let python = self.python.take().or_else(|| lock(&self.crew.host).as_mut()?.fork());
        let Some((pid, mut channel)) = python.filter(|_| job.test.config.id.is_some()) else {
            return Outcome::new(UNRESOLVED, "This test needs Python, which is not running.\n");
        };
        job.family.adopt(pid);
        match channel.ask(&json!({"test": job.test.for_python(), "marks": job.marks, "timeout": job.timeout, "scratch": job.settings.scratch})) {
            Some(Ok(outcome)) => {
                self.python = Some((pid, channel));
                outcome
            }
            Some(Err(error)) => Outcome::new(UNRESOLVED, format!("The test's format gave a result that cannot be read: {error}\n")),
            None => {
                job.family.kill();
                Outcome::new(UNRESOLVED, "The Python process that ran this test has died.\n")
            }
        }
    }
}
