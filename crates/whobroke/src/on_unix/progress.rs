//! Live progress on standard error: a line for each build, and on a terminal the running step's
//! latest output.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use whobroke_farm::Event;
use whobroke_model::{Outcome, Outlook};

const REDRAW: Duration = Duration::from_millis(100);
const DIM: Style = Style::new().dimmed();

#[derive(Default)]
pub struct Progress {
    current: Mutex<CurrentBuild>,
    /// The suspects that were last shown, without their odds.
    suspects: Mutex<Vec<String>>,
}

#[derive(Default)]
struct CurrentBuild {
    /// There is a spinner only on a terminal, and only while a build runs.
    spinner: Option<ProgressBar>,
    build: String,
    step: String,
    /// The names of the steps that have failed.
    failed: Vec<String>,
    /// When the spinner last showed new output.
    drawn: Option<Instant>,
}

impl Progress {
    pub fn show(&self, event: Event) {
        let current = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Note(text) => current.print_line(&format!("{DIM}note:{DIM:#} {}", plain(text))),
            Event::BuildStarted { builder, number, commit, purpose } => {
                let subject: String = plain(&commit.subject).chars().take(50).collect();
                let purpose =
                    if purpose.is_empty() { String::new() } else { format!(" {DIM}({purpose}){DIM:#}") };
                *current = CurrentBuild {
                    build: format!("{builder} #{number} {} {subject}{purpose}", commit.id.short()),
                    ..CurrentBuild::default()
                };
                current.start();
            }
            Event::StepStarted { name } => {
                current.step = plain(name);
                match &current.spinner {
                    Some(spinner) => spinner.set_message(current.step.clone()),
                    None => current.print(&format!(" {}", current.step)),
                }
            }
            Event::Output { sub_step, bytes } => current.output(sub_step, bytes),
            Event::StepFinished(step) => {
                let steps = [step].into_iter().chain(&step.steps);
                current
                    .failed
                    .extend(steps.filter(|step| step.result.failed()).map(|step| plain(&step.name)));
            }
            Event::BuildFinished(result) => current.finish(result),
            Event::Outlook(outlook) if self.has_changed(outlook) => {
                current.print_line(&format!("{DIM}  {}{DIM:#}", whobroke_report::outlook(outlook)));
            }
            Event::Outlook(_) => {}
        }
    }

    fn has_changed(&self, outlook: &Outlook) -> bool {
        let mut suspects: Vec<String> =
            outlook.suspects.iter().map(|suspect| suspect.commit.0.clone()).collect();
        suspects.push(outlook.remaining.to_string());
        let mut shown = self.suspects.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut *shown, suspects) != *shown
    }
}

impl CurrentBuild {
    fn start(&mut self) {
        if !std::io::stderr().is_terminal() {
            return self.print(&format!("{}:", self.build));
        }
        let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed}\n  {wide_msg}")
            .expect("the template is valid");
        let spinner = ProgressBar::new_spinner()
            .with_style(style)
            .with_prefix(anstream::adapter::strip_str(&self.build).to_string());
        spinner.enable_steady_tick(REDRAW);
        self.spinner = Some(spinner);
    }

    fn output(&mut self, sub_step: Option<&str>, bytes: &[u8]) {
        let Some(spinner) = &self.spinner else { return };
        if self.drawn.is_some_and(|drawn| drawn.elapsed() <= REDRAW) {
            return;
        }
        if let Some(line) = bytes.split(|byte| b"\r\n".contains(byte)).rfind(|line| !line.is_empty()) {
            let line = plain(&String::from_utf8_lossy(&line[..line.len().min(1000)]));
            spinner.set_message(format!("{}: {line}", sub_step.map_or_else(|| self.step.clone(), plain)));
            self.drawn = Some(Instant::now());
        }
    }

    fn finish(&mut self, result: Outcome) {
        let color = if result.passed() { AnsiColor::Green } else { AnsiColor::Red };
        let sign = if result.passed() { '✓' } else { '✗' };
        let style = color.on_default();
        let outcome = if self.failed.is_empty() {
            result.as_str().to_owned()
        } else {
            format!("{} failed", self.failed.join(", "))
        };
        match self.spinner.take() {
            Some(spinner) => {
                spinner.finish_and_clear();
                self.print_line(&format!("{style}{sign}{style:#} {}: {style}{outcome}{style:#}", self.build));
            }
            None => self.print_line(&format!(" {style}{sign} {outcome}{style:#}")),
        }
    }

    fn print_line(&self, line: &str) {
        self.print(&format!("{line}\n"));
    }

    /// Errors are ignored, because a closed terminal must not stop the build from being recorded.
    fn print(&self, text: &str) {
        let write = || drop(anstream::stderr().write_all(text.as_bytes()));
        match &self.spinner {
            Some(spinner) => spinner.suspend(write),
            None => write(),
        }
    }
}

/// Removes escape sequences and control characters, so that the text is safe on one line of a terminal.
fn plain(text: &str) -> String {
    whobroke_triage::safe(&anstream::adapter::strip_str(text).to_string().replace(char::is_control, " "))
}
