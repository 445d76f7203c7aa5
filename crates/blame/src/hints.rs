//! What is believed before any experiment. Hints only order the builds: no verdict is given
//! without builds of both sides.

use whobroke_model::{Commit, Finding, Kind};

use crate::case::Case;
use crate::trial::is_build_error;

/// The share of such failures that are flaky.
pub(crate) fn flakiness(finding: &Finding) -> f64 {
    match finding.kind {
        Kind::Timeout | Kind::Oom | Kind::Dependency | Kind::Vcs => 0.5,
        _ if is_build_error(finding) => 0.01,
        _ => 0.2,
    }
}

/// How suspect the commit is, relative to an ordinary one.
pub(crate) fn suspicion(case: &Case, projects: &[String], commit: &Commit) -> f64 {
    let finding = &case.finding;
    let file_name = |path: &'_ str| path.rsplit(['/', '\\', ' ']).next().map(str::to_owned);
    let files: Vec<_> =
        finding.location.iter().map(|at| &at.file).chain(&finding.test).map(|path| file_name(path)).collect();
    let matters = |path: &String| {
        let project = path.split_once('/').map(|(project, _)| project);
        let is_doc = path.ends_with(".md") || path.ends_with(".rst");
        !is_doc
            && (projects.is_empty()
                || project.is_none_or(|project| projects.iter().any(|own| own == project)))
    };
    let by_paths = if commit.paths.iter().any(|path| files.contains(&file_name(path))) {
        8.0
    } else if commit.paths.is_empty() || commit.paths.iter().any(matters) {
        1.0
    } else {
        0.25
    };
    if case.blamed_elsewhere.contains(&commit.id) { 8.0 * by_paths } else { by_paths }
}
