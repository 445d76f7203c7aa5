//! Each test's result as it arrives, and the progress of the run.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{print, stars};
use crate::options::{Options, Shown};
use crate::outcome::Outcome;
use crate::suite::Test;

const STEPS: u64 = 1000;

enum Meter {
    None,
    /// lit's row of numbers and dots, and how many of its 50 steps are on the line.
    Dots(Option<usize>),
    Bar(ProgressBar, Instant),
}

/// Weighs each test by its last time, or by the mean if it is new.
#[derive(Default)]
struct Forecast {
    done: (usize, f64),
    known: (usize, f64),
    unknown: usize,
}

impl Forecast {
    /// Returns the share of the work that is done.
    fn add(&mut self, test: &Test, seconds: f64) -> f64 {
        self.done = (self.done.0 + 1, self.done.1 + seconds);
        match test.previous.abs() {
            0.0 => self.unknown -= 1,
            before => self.known = (self.known.0 - 1, (self.known.1 - before).max(0.0)),
        }
        let mean = (self.done.1 + self.known.1) / (self.done.0 + self.known.0) as f64;
        let left = if self.known.0 == 0 { 0.0 } else { self.known.1 } + mean * self.unknown as f64;
        if self.done.1 > 0.0 { self.done.1 / (self.done.1 + left) } else { 0.0 }
    }
}

pub struct Console<'a> {
    options: &'a Options,
    /// Before lit 22, a line did not count tries, and `-q` printed none.
    is_older: bool,
    count: usize,
    failures: usize,
    start: Instant,
    forecast: Forecast,
    meter: Meter,
}

fn applies(shown: Shown, outcome: &Outcome) -> bool {
    shown
        >= if outcome.code.is_failure {
            Shown::Failed
        } else if outcome.attempts[0] > 1 {
            Shown::FailedOrFlaky
        } else {
            Shown::All
        }
}

impl<'a> Console<'a> {
    pub fn new<'t>(
        options: &'a Options,
        version: u32,
        selected: impl Iterator<Item = &'t Test>,
        discovered: usize,
    ) -> Self {
        let mut forecast = Forecast::default();
        for test in selected {
            match test.previous.abs() {
                0.0 => forecast.unknown += 1,
                before => forecast.known = (forecast.known.0 + 1, forecast.known.1 + before),
            }
        }
        let count = forecast.unknown + forecast.known.0;
        let is_terminal =
            std::io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let meter = match options.progress.unwrap_or(is_terminal && !options.terse) {
            false => Meter::None,
            true if !is_terminal => Meter::Dots(None),
            true => {
                let style =
                    ProgressStyle::with_template("{percent:>3}% [{bar:30.green}] {prefix} {wide_msg}");
                let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::stdout());
                Meter::Bar(
                    bar.with_style(style.expect("it is well formed").progress_chars("=>-")),
                    Instant::now(),
                )
            }
        };
        if options.result_lines != Shown::Off || options.progress == Some(true) {
            let all = if count == discovered { String::new() } else { format!(" of {discovered}") };
            print(&format!("-- Testing: {count}{all} tests, {} workers --\n", options.workers.min(count)));
        }
        let mut console = Self {
            options,
            is_older: version < 22,
            count,
            failures: 0,
            start: Instant::now(),
            forecast,
            meter,
        };
        console.advance(0.0, "");
        console
    }

    fn advance(&mut self, share: f64, name: &str) {
        match &mut self.meter {
            Meter::None => {}
            Meter::Dots(shown) => {
                let (from, to) = (shown.unwrap_or(0), (share * 50.0) as usize);
                let step = |step: usize| {
                    [format!("{:2}", step * 2), String::new(), ".".into(), ".".into(), " ".into()][step % 5]
                        .clone()
                };
                print(
                    &(if shown.is_none() { "Testing: " } else { "" }.to_owned()
                        + &(from..to).map(step).collect::<String>()),
                );
                *shown = Some(to.max(from));
            }
            Meter::Bar(_, drawn)
                if share > 0.0 && drawn.elapsed().as_secs_f64() < self.options.redraw_interval => {}
            Meter::Bar(bar, drawn) => {
                let mut facts = format!("{} of {}", self.forecast.done.0, self.count);
                if self.failures > 0 {
                    facts += &format!(", {} failed", self.failures);
                }
                let elapsed = self.start.elapsed().as_secs_f64();
                if elapsed > 1.0 && share > 1e-4 {
                    let left = Duration::from_secs((elapsed / share - elapsed).ceil() as u64);
                    facts += &format!(", {} left", humantime::format_duration(left));
                }
                bar.set_prefix(facts);
                bar.set_message(whobroke_triage::safe(name));
                bar.set_position((share * STEPS as f64) as u64);
                *drawn = Instant::now();
            }
        }
    }

    fn describe(&self, name: &str, outcome: &Outcome) -> String {
        let tries = match outcome.attempts {
            [taken, allowed] if taken > 1 && !self.is_older => format!(", {taken} of {allowed} attempts"),
            _ => String::new(),
        };
        let mut sections = Vec::new();
        if applies(self.options.test_output, outcome) {
            let banner = format!("{0} TEST '{name}' FAILED {0}\n", stars(20));
            sections.push(format!(
                "{}{}\n",
                if outcome.code.is_failure { &banner } else { "" },
                outcome.output
            ));
        }
        let updates = outcome.updates.iter().zip(1..).filter(|(update, _)| !update.is_empty());
        let update = |(update, number)| {
            if outcome.attempts[0] > 1 {
                format!("[Attempt {number}]\n{update}\n")
            } else {
                format!("{update}\n")
            }
        };
        sections.push(updates.map(update).collect());
        if !outcome.metrics.is_empty() {
            let rows: String =
                outcome.metrics.iter().map(|(name, metric)| format!("{name}: {} \n", metric.text)).collect();
            sections.push(format!("{0} TEST '{name}' RESULTS {0}\n{rows}", stars(10)));
        }
        let part = |(name, part): (&String, &Outcome)| {
            let rows: String = part
                .metrics
                .iter()
                .map(|(name, metric)| format!("    {name}:  {} \n", metric.text))
                .collect();
            format!("*** MICRO-TEST: {name}\n{rows}")
        };
        sections.push(outcome.parts.iter().map(part).collect());
        sections.retain(|section| !section.is_empty());
        let end = if sections.is_empty() { String::new() } else { stars(20) + "\n" };
        format!(
            "{}: {name} ({} of {}{tries})\n{}{end}",
            outcome.code.name,
            self.forecast.done.0,
            self.count,
            sections.join(&(stars(10) + "\n"))
        )
    }

    pub fn add(&mut self, test: &Test, outcome: &Outcome) {
        let share = self.forecast.add(test, outcome.elapsed.unwrap_or_default());
        self.failures += usize::from(outcome.code.is_failure);
        if applies(self.options.result_lines, outcome) {
            let text = self.describe(&test.name, outcome);
            match &mut self.meter {
                Meter::Bar(bar, _) => bar.suspend(|| print(&text)),
                Meter::Dots(shown) => print(&(shown.take().map_or("", |_| "\n").to_owned() + &text)),
                Meter::None => print(&text),
            }
        }
        self.advance(share, &test.name);
    }

    pub fn finish(self) {
        match self.meter {
            Meter::Bar(bar, _) => bar.finish_and_clear(),
            Meter::Dots(Some(_)) => print("\n"),
            _ => {}
        }
    }
}
