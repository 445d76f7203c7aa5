//! Reads how a try has failed, and says whether that is the failure which is being reduced.

use std::path::Path;

use serde::Deserialize;
use whobroke_model::{Finding, Kind, Signature};
use whobroke_triage::{Excerpts, Rules, Triage};

use super::case::{Case, Manner};
use super::site::Site;
use crate::error::Result;
use crate::runner::{Ending, Ran, Runner};
use crate::toolchain::Tool;

const EXCERPT_LINES: usize = 30;

/// The innermost pass in a stack dump.
#[derive(Clone)]
pub(super) struct RunningPass {
    /// It may have parameters, as in `sroa<modify-cfg>`.
    pub name: String,
    pub function: Option<String>,
    pub is_legacy: bool,
}

impl RunningPass {
    fn in_dump(stderr: &str) -> Option<Self> {
        let entry = re!(r#"(?m)^\d+\.\s+Running pass (['"])(.*?)['"] on (?:function ['"]@?(.*)['"]|.*)"#);
        let found = entry.captures_iter(stderr).last()?;
        let function = found.get(3).map(|name| name.as_str().trim_matches('"').to_owned());
        // A pass manager with only one pass has no entry for that pass.
        let only = re!(r"^(?:[\w<>;-]+\()+((?:\(anonymous namespace\)|[^(),])+)\)+$").captures(&found[2]);
        let name = only.as_ref().map_or(&found[2], |only| &only[1]).replace("(anonymous namespace)::", "");
        Some(Self { name, function, is_legacy: &found[1] == "'" })
    }

    pub fn bare_name(&self) -> &str {
        self.name.split(['<', '(']).next().unwrap_or_default()
    }

    /// Whether the crash was between passes, or in the check after them.
    pub fn is_machinery(&self) -> bool {
        re!("Pass Manager$|^(?:function|cgscc|loop|loop-mssa|devirt|verify)$").is_match(self.bare_name())
    }
}

#[derive(Clone)]
pub(super) struct Failure {
    pub finding: Finding,
    pub pass: Option<RunningPass>,
    /// The signal that has ended the tool, if one has.
    signal: Option<i32>,
    site: Option<Site>,
    /// For a finding of `gpu check`, the GPUs on which it occurs.
    pub gpus: Vec<String>,
}

#[derive(Deserialize)]
struct GpuReport {
    findings: Vec<GpuFinding>,
}

#[derive(Deserialize)]
struct GpuFinding {
    #[serde(flatten)]
    finding: Finding,
    severity: String,
    gpus: Vec<String>,
    details: Vec<String>,
}

/// The errors come before the warnings.
pub(super) fn gpu_failures(ran: &Ran) -> Vec<Failure> {
    let findings =
        serde_json::from_slice(&ran.stdout).map_or(Vec::new(), |report: GpuReport| report.findings);
    let mut failures = Vec::new();
    for GpuFinding { mut finding, severity, gpus, details } in findings {
        if severity == "error" {
            let rows = details.into_iter().zip(1..);
            finding.excerpt = rows.map(|(text, line)| whobroke_model::ExcerptLine { line, text }).collect();
            failures.push(Failure { finding, pass: None, signal: None, site: None, gpus });
        }
    }
    failures
}

pub(super) fn crashes(ran: &Ran) -> Vec<Failure> {
    let mut log = ran.stderr.clone();
    let signal = match ran.ending {
        Ending::Exited(0) | Ending::TooSlow | Ending::TooLarge => return Vec::new(),
        // A wrapper script passes it on in this way.
        Ending::Exited(code) if code > 128 => Some(code - 128),
        Ending::Exited(_) => None,
        Ending::Signalled(signal) => Some(signal),
    };
    log.extend(signal.map(|signal| format!("\nprocess killed by signal {signal}\n")));
    let mut triage = Triage::new(&Rules::default(), Excerpts::Total(EXCERPT_LINES));
    triage.feed(log.as_bytes());
    let pass = RunningPass::in_dump(&log);
    let site = Site::in_dump(&log);
    let findings = triage.finish().findings;
    let all = findings.iter().flat_map(Finding::and_related);
    all.filter(|finding| matches!(finding.kind, Kind::Crash | Kind::Sanitizer))
        .map(|finding| Failure {
            finding: finding.clone(),
            pass: pass.clone(),
            signal,
            site: site.clone(),
            gpus: Vec::new(),
        })
        .collect()
}

pub(super) fn failures(case: &Case, ran: &Ran) -> Vec<Failure> {
    if case.tool == Tool::GpuCheck { gpu_failures(ran) } else { crashes(ran) }
}

#[derive(Clone)]
pub(super) struct Target {
    signature: Signature,
    /// A finding of `gpu check` goes by this, since its signature has the name of its file.
    gpu_headline: Option<String>,
    /// In a stripped LLVM, crashes in different passes can have the same frames, and so one signature.
    pass: Option<String>,
    /// One function may both abort and fault.
    signal: Option<i32>,
    site: Option<Site>,
    /// The quickest way of running a case that shows the signature.
    pub manner: Manner,
}

impl Target {
    pub fn of(failure: &Failure) -> Self {
        let finding = &failure.finding;
        Self {
            signature: finding.signature.clone(),
            gpu_headline: if finding.kind == Kind::Gpu { Some(finding.headline.clone()) } else { None },
            pass: failure.pass.as_ref().map(|pass| pass.bare_name().to_owned()),
            signal: failure.signal,
            site: failure.site.clone(),
            manner: Manner::Forked,
        }
    }

    fn is_elsewhere(&self, failure: &Failure) -> bool {
        match (&self.site, &failure.site) {
            (Some(ours), Some(theirs)) => ours.differs_from(theirs),
            _ => false,
        }
    }

    /// Takes note of another run of the same case. A crash that moves between runs is known without its site.
    pub fn allow_for(&mut self, repeat: &Ran) {
        if crashes(repeat).iter().any(|failure| self.is_elsewhere(failure)) {
            self.site = None;
        }
    }

    pub fn is(&self, failure: &Failure) -> bool {
        if let Some(headline) = &self.gpu_headline {
            return failure.finding.headline == *headline;
        }
        let is_in_another_pass = match (&self.pass, &failure.pass) {
            (Some(ours), Some(theirs)) => ours != theirs.bare_name(),
            _ => false,
        };
        let dies_otherwise = self.signal.zip(failure.signal).is_some_and(|(ours, theirs)| ours != theirs);
        if is_in_another_pass || dies_otherwise || self.is_elsewhere(failure) {
            return false;
        }
        failure.finding.signature == self.signature
    }

    pub fn among(&self, case: &Case, ran: &Ran) -> Option<Failure> {
        failures(case, ran).into_iter().find(|failure| self.is(failure))
    }

    pub fn is_shown_by(&self, case: &Case, runner: &Runner, scratch: &Path) -> Result<bool> {
        let ran = case.run(runner, scratch, self.manner)?;
        Ok(self.among(case, &ran).is_some())
    }
}
