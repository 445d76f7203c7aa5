//! Live progress on standard error: a line for each build, and on a terminal the running step's
//! latest output.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use whobroke_farm::Event;
use whobroke_model::Outcome;

const REDRAW: Duration = Duration::from_millis(100);
const DIM: Style = Style::new().dimmed();

#[derive(Default)]
pub struct Progress(Mutex<Current>);

#[derive(Default)]
struct Current {
    /// Only on a terminal, and only while a build runs.
    spinner: Option<ProgressBar>,
    build: String,
    step: String,
    failed: Vec<String>,
    drawn: Option<Instant>,
}

impl Progress {
    pub fn show(&self, event: Event) {
        let current = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Note(text) => current.say(&format!("{DIM}note:{DIM:#} {}", plain(text))),
            Event::BuildStarted { builder, number, commit, purpose } => {
                let subject: String = plain(&commit.subject).chars().take(50).collect();
                let purpose =
                    if purpose.is_empty() { String::new() } else { format!(" {DIM}({purpose}){DIM:#}") };
                *current = Current {
                    build: format!("{builder} #{number} {} {subject}{purpose}", commit.id.short()),
                    ..Current::default()
                };
                current.start();
            }
            Event::StepStarted { name } => {
                current.step = plain(name);
                match &current.spinner {
                    Some(spinner) => spinner.set_message(current.step.clone()),
                    None => current.say_part(&format!(" {}", current.step)),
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
        }
    }
}

impl Current {
    fn start(&mut self) {
        if !std::io::stderr().is_terminal() {
            return self.say_part(&format!("{}:", self.build));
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
        let Some(spinner) =
            self.spinner.as_ref().filter(|_| self.drawn.is_none_or(|drawn| drawn.elapsed() > REDRAW))
        else {
            return;
        };
        if let Some(line) = bytes.split(|byte| b"\r\n".contains(byte)).rfind(|line| !line.is_empty()) {
            let line = plain(&String::from_utf8_lossy(&line[..line.len().min(1000)]));
            spinner.set_message(format!("{}: {line}", sub_step.map_or_else(|| self.step.clone(), plain)));
            self.drawn = Some(Instant::now());
        }
    }

    fn finish(&mut self, result: Outcome) {
        let (color, mark) = if result.passed() { (AnsiColor::Green, '✓') } else { (AnsiColor::Red, '✗') };
        let style = color.on_default();
        let outcome = if self.failed.is_empty() {
            result.as_str().to_owned()
        } else {
            format!("{} failed", self.failed.join(", "))
        };
        match self.spinner.take() {
            Some(spinner) => {
                spinner.finish_and_clear();
                self.say(&format!("{style}{mark}{style:#} {}: {style}{outcome}{style:#}", self.build));
            }
            None => self.say(&format!(" {style}{mark} {outcome}{style:#}")),
        }
    }

    fn say(&self, line: &str) {
        self.say_part(&format!("{line}\n"));
    }

    /// A closed terminal must not stop the build from being recorded.
    fn say_part(&self, text: &str) {
        let write = || drop(anstream::stderr().write_all(text.as_bytes()));
        self.spinner.as_ref().map_or_else(write, |spinner| spinner.suspend(write));
    }
}

fn plain(text: &str) -> String {
    whobroke_triage::safe(&anstream::adapter::strip_str(text).to_string().replace(char::is_control, " "))
}
