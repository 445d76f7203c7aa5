//! The result files that a step names.

use std::path::{Path, PathBuf};

use whobroke_triage::Results;

const MAX_BYTES: u64 = 512 << 20;

fn matching(directory: &Path, patterns: &[String]) -> Vec<PathBuf> {
    let directory = glob::Pattern::escape(&directory.to_string_lossy());
    let paths = patterns.iter().filter_map(|pattern| glob::glob(&format!("{directory}/{pattern}")).ok());
    paths.flatten().flatten().filter(|path| path.is_file()).collect()
}

/// When each file was last written, so that one left by an earlier build is not taken for new.
pub(crate) fn stamps(directory: &Path, patterns: &[String]) -> Vec<(PathBuf, Option<std::time::SystemTime>)> {
    matching(directory, patterns)
        .into_iter()
        .map(|path| (path.clone(), path.metadata().and_then(|facts| facts.modified()).ok()))
        .collect()
}

/// Reads the files written since `before`. One that cannot be read is reported, and the log stands in.
pub(crate) fn read(
    directory: &Path,
    patterns: &[String],
    before: &[(PathBuf, Option<std::time::SystemTime>)],
    complain: impl Fn(&str),
) -> Results {
    let mut results = Results::default();
    for (path, _) in stamps(directory, patterns).iter().filter(|stamp| !before.contains(stamp)) {
        let read = match path.metadata() {
            Ok(facts) if facts.len() > MAX_BYTES => Err("it is larger than 512 MiB".to_owned()),
            _ => std::fs::read(path).map_err(|problem| problem.to_string()),
        };
        if let Err(problem) = read.and_then(|bytes| {
            results.read(&String::from_utf8_lossy(&bytes)).map_err(|problem| problem.to_string())
        }) {
            complain(&format!(
                "cannot read the results in {}: {problem}",
                path.strip_prefix(directory).unwrap_or(path).display()
            ));
        }
    }
    results
}
