//! A build's steps and sub-steps, each with a bar for when it ran.

use maud::{Markup, html};
use whobroke_model::{Outcome, Step};
use whobroke_store::{BuildRow, StoredStep, now};
use whobroke_triage::safe;

use super::mark::Mark;
use super::parts::{self, bar, duration, outside};
use super::to;

struct Row<'a> {
    step: &'a Step,
    is_part: bool,
    /// `None` while it runs.
    result: Option<Outcome>,
    start: f64,
    seconds: f64,
    link: String,
}

fn rows<'a>(build: &BuildRow, steps: &'a [StoredStep]) -> Vec<Row<'a>> {
    let (mut rows, mut clock) = (Vec::new(), 0.0);
    for stored in steps {
        let (step, link) = (&stored.step, to::log(&build.builder, build.number, &stored.step.name));
        let so_far =
            stored.started.map_or(0, |started| build.finished.unwrap_or_else(now) - started).max(0) as f64;
        let (result, seconds, parts) = if stored.is_finished {
            (Some(step.result), step.seconds, &step.steps)
        } else {
            (build.result, so_far, &stored.progress)
        };
        rows.push(Row { step, is_part: false, result, start: clock, seconds, link: link.clone() });
        let mut start = clock;
        for (place, part) in parts.iter().enumerate() {
            let is_open = !stored.is_finished && place + 1 == parts.len();
            let (result, seconds) = if is_open {
                (result, (clock + seconds - start).max(0.0))
            } else {
                (Some(part.result), part.seconds)
            };
            rows.push(Row {
                step: part,
                is_part: true,
                result,
                start,
                seconds,
                link: format!("{link}&line={}", part.first_line),
            });
            start += seconds;
        }
        clock = start.max(clock + seconds);
    }
    rows
}

pub fn table(build: &BuildRow, steps: &[StoredStep]) -> Markup {
    let rows = rows(build, steps);
    let whole = rows.iter().map(|row| row.start + row.seconds).fold(1e-3, f64::max);
    parts::table(
        &["Step", "Result", "Time", "Timeline"],
        html! {
            @for Row { step, is_part, result, start, seconds, link } in rows {
                @let (mark, has_run) = (Mark::of_result(result), result != Some(Outcome::Skipped));
                tr.part[is_part] {
                    td.name {
                        a href=[has_run.then_some(link)] { (safe(&step.name)) }
                        @for text in step.text.iter().chain(&step.summary) { div.muted { (safe(text)) } }
                        @for link in &step.links { div { (outside(&link.url, &link.label)) } }
                    }
                    td.tight { (mark) }
                    td.tight { @if has_run { (duration(seconds)) } }
                    td.plotted { @if has_run { (bar(mark.tone, start / whole, seconds / whole)) } }
                }
            }
        },
    )
}
