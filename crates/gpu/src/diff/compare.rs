//! The figures of two builds side by side, and the thresholds that judge them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::object::{CodeObject, Part};
use crate::report::{Problem, Report, Severity, number};

const METRICS: [&str; 9] =
    ["instructions", "size", "vgprs", "agprs", "sgprs", "spills", "scratch", "lds", "occupancy"];
const OCCUPANCY: usize = 8;
const MOST_REGRESSIONS: usize = 10;

type Figures = [Option<u64>; METRICS.len()];

/// How much worse a figure may get, as in `vgprs=2`, `size=5%` or `total.size=1%`.
#[derive(Clone)]
pub struct Threshold {
    metric: usize,
    is_of_total: bool,
    amount: f64,
    is_percent: bool,
}

impl std::str::FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = re!(r"^(total\.)?(\w+)=(\d+(?:\.\d+)?)(%)?$").captures(text.trim());
        let parts = parts.ok_or("it must be like vgprs=2, size=5% or total.size=1%")?;
        let metric = METRICS.iter().position(|name| name.eq_ignore_ascii_case(&parts[2]));
        Ok(Self {
            metric: metric.ok_or_else(|| format!("the figures are {}", METRICS.join(", ")))?,
            is_of_total: parts.get(1).is_some(),
            amount: parts[3].parse().map_err(|_| "its number is too long")?,
            is_percent: parts.get(4).is_some(),
        })
    }
}

/// One figure before and after.
#[derive(Clone, Copy)]
struct Change {
    metric: usize,
    old: u64,
    new: u64,
}

impl Change {
    /// More is worse, but for occupancy.
    fn worsening(self) -> f64 {
        (self.new as f64 - self.old as f64) * if self.metric == OCCUPANCY { -1.0 } else { 1.0 }
    }

    fn percent(self) -> f64 {
        if self.old == self.new { 0.0 } else { 100.0 * self.worsening() / self.old as f64 }
    }

    fn exceeds(self, limit: &Threshold) -> bool {
        limit.metric == self.metric
            && (if limit.is_percent { self.percent() } else { self.worsening() }) > limit.amount
    }

    fn delta(self) -> String {
        let delta = self.new as f64 - self.old as f64;
        match self.old {
            _ if self.old == self.new => String::new(),
            0 => format!("{delta:+}"),
            old => format!("{delta:+} ({:+.1}%)", 100.0 * delta / old as f64),
        }
    }

    fn text(self) -> String {
        format!("{} {} → {}", METRICS[self.metric], self.old, self.new)
    }
}

fn figures(part: &Part) -> Figures {
    let mut figures = part.metadata.as_ref().map_or([None; METRICS.len()], |it| {
        [0, 0, it.vgprs, it.agprs, it.sgprs, it.vgpr_spills + it.sgpr_spills, it.scratch, it.lds, 0].map(Some)
    });
    if part.is_code {
        (figures[0], figures[1]) = (Some(part.instructions.len() as u64), Some(part.bytes.len() as u64));
    }
    figures[OCCUPANCY] = part.occupancy;
    figures
}

fn noun(part: &Part) -> &'static str {
    match (&part.metadata, part.is_code) {
        (Some(_), _) => "kernel",
        (None, true) => "function",
        (None, false) => "data",
    }
}

/// Where two parts first differ.
fn first_difference(old: &Part, new: &Part) -> String {
    let place =
        old.instructions.iter().zip(&new.instructions).take_while(|(one, other)| one == other).count();
    match [old, new].map(|part| part.instructions.get(place).map(String::as_str)) {
        [None, None] if !old.is_code => "its data differs".to_owned(),
        [None, None] => {
            "its instructions read the same, but its encoding, relocations or descriptor differ".to_owned()
        }
        [old, new] => format!(
            "instruction {}: `{}` became `{}`",
            place + 1,
            old.unwrap_or("the end"),
            new.unwrap_or("the end")
        ),
    }
}

pub(super) struct Pair {
    pub path: PathBuf,
    pub gpu: String,
    pub objects: [CodeObject; 2],
}

#[derive(Default)]
struct Tally {
    totals: [[u64; 2]; METRICS.len()],
    regressions: Vec<(Change, String)>,
    entries: Vec<serde_json::Value>,
    /// Of kernels and functions.
    compared: usize,
    changed: usize,
    /// By file, name and rule, so that a function is reported once for all GPUs.
    problems: BTreeMap<(PathBuf, String, String), Problem>,
}

impl Tally {
    fn report(
        &mut self,
        pair: &Pair,
        (severity, rule, headline, remedy): (Severity, &str, String, &str),
        detail: String,
    ) {
        let key = (pair.path.clone(), headline.clone(), rule.to_owned());
        let problem = self
            .problems
            .entry(key)
            .or_insert_with(|| Problem::new(severity, rule, &pair.path, headline, remedy));
        problem.gpus.extend((!pair.gpu.is_empty()).then(|| pair.gpu.clone()));
        problem.details.push(if pair.gpu.is_empty() { detail } else { format!("on {}: {detail}", pair.gpu) });
    }

    fn add(&mut self, pair: &Pair, name: &str, thresholds: &[Threshold]) {
        let parts = pair.objects.each_ref().map(|object| object.parts.get(name));
        let (Some(any), is_strict) = (parts[1].or(parts[0]), thresholds.is_empty()) else { return };
        let (what, all) = (format!("the {} `{name}`", noun(any)), parts.map(|part| part.map(figures)));
        let is_changed = parts[0]
            .zip(parts[1])
            .is_none_or(|(old, new)| (&old.bytes, &old.rest) != (&new.bytes, &new.rest))
            || all[0] != all[1];
        if any.is_code {
            (self.compared, self.changed) = (self.compared + 1, self.changed + usize::from(is_changed));
            let [old, new] =
                all.map(|own| own.map(|own| METRICS.into_iter().zip(own).collect::<BTreeMap<_, _>>()));
            let (file, kind) = (pair.path.to_string_lossy(), noun(any));
            self.entries.push(json!({"file": file, "gpu": pair.gpu, "name": name, "kind": kind, "changed": is_changed, "old": old, "new": new}));
        }
        let ([Some(old), Some(new)], [Some(before), Some(after)]) = (parts, all) else {
            let is_grave = is_strict || (parts[1].is_none() && any.metadata.is_some());
            let headline = format!("{what} is {}", if parts[0].is_some() { "gone" } else { "new" });
            let remedy = "If a kernel or a function is gone, `whobroke gpu check` says whether the backend deleted it.";
            return self.report(
                pair,
                (Severity::error_if(is_grave), "missing", headline, remedy),
                "only one side has it".to_owned(),
            );
        };
        let changes = (0..METRICS.len())
            .filter_map(|metric| Some(Change { metric, old: before[metric]?, new: after[metric]? }));
        for change in changes.clone() {
            self.totals[change.metric] =
                [self.totals[change.metric][0] + change.old, self.totals[change.metric][1] + change.new];
            if change.worsening() > 0.0 {
                self.regressions.push((change, format!("{name} in {} {}", pair.path.display(), pair.gpu)));
            }
            if thresholds.iter().any(|limit| !limit.is_of_total && change.exceeds(limit)) {
                let headline = format!("{what} is past the threshold for {}", METRICS[change.metric]);
                self.report(pair, (Severity::Error, "regression", headline, REGRESSION), change.text());
            }
        }
        if is_changed && is_strict {
            let moved = changes.filter(|change| change.old != change.new).map(Change::text);
            let detail = [first_difference(old, new)].into_iter().chain(moved).collect::<Vec<_>>().join("; ");
            let remedy = "If the code is meant to change, give --threshold for what may not get worse.";
            self.report(pair, (Severity::Error, "changed", format!("{what} has changed"), remedy), detail);
        }
    }
}

const REGRESSION: &str = "Mend the regression, or raise the threshold.";

/// Without thresholds, any change is an error.
pub(super) fn compare(pairs: &[Pair], thresholds: &[Threshold], report: &mut Report) {
    let mut tally = Tally::default();
    for pair in pairs {
        let [old, new] = pair.objects.each_ref().map(|object| &object.target);
        if old != new {
            let problem = (
                Severity::Error,
                "other-target",
                "the two are for different GPUs".to_owned(),
                "Build both for one.",
            );
            tally.report(pair, problem, format!("the old one is for {old}"));
        }
        let names: BTreeSet<&String> = pair.objects.iter().flat_map(|object| object.parts.keys()).collect();
        names.into_iter().for_each(|name| tally.add(pair, name, thresholds));
    }
    report.problems.extend(tally.problems.into_values());
    let totals: Vec<Change> =
        tally.totals.iter().zip(0..).map(|(&[old, new], metric)| Change { metric, old, new }).collect();
    for total in
        totals.iter().filter(|total| thresholds.iter().any(|limit| limit.is_of_total && total.exceeds(limit)))
    {
        let headline = format!("the total is past the threshold for {}", METRICS[total.metric]);
        report.problems.push(
            Problem::new(Severity::Error, "regression", Path::new("total"), headline, REGRESSION)
                .with([total.text()]),
        );
    }
    let header = |names: &[&str]| [names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>()];
    let cells =
        |it: &Change| vec![METRICS[it.metric].to_owned(), it.old.to_string(), it.new.to_string(), it.delta()];
    report.table(
        header(&["Total", "Old", "New", "Change"]).into_iter().chain(totals.iter().map(cells)).collect(),
    );
    tally.regressions.sort_by(|one, other| other.0.percent().total_cmp(&one.0.percent()));
    tally.regressions.truncate(MOST_REGRESSIONS);
    if !tally.regressions.is_empty() {
        let rows =
            tally.regressions.iter().map(|(change, place)| [cells(change), vec![place.clone()]].concat());
        report.table(header(&["Worst", "Old", "New", "Change", "Where"]).into_iter().chain(rows).collect());
    }
    let all = format!("{} in {}", number(tally.compared, "function"), number(pairs.len(), "code object"));
    report.sections.push(match tally.changed {
        0 if report.problems.is_empty() => format!("No change: {all}, the same to the byte.\n"),
        changed => format!("Changed: {changed} of {all}.\n"),
    });
    report.put("changed", tally.changed);
    report.put(
        "totals",
        totals
            .iter()
            .map(|it| (METRICS[it.metric], json!({"old": it.old, "new": it.new})))
            .collect::<BTreeMap<_, _>>(),
    );
    report.put("functions", tally.entries);
}
