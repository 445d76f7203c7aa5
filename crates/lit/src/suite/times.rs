//! `.lit_test_times.txt`: how long each test took last time, negative if it failed. lit reads and writes it too.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use indexmap::IndexMap;

use super::{Suite, Test};
use crate::pythonic::{repr, scientific};
use crate::voice::Voice;

const NAME: &str = ".lit_test_times.txt";

/// With the file's name, if it has lines that are not a time and a path.
fn read(suite: &Suite) -> (IndexMap<String, f64>, Option<String>) {
    let files = [&suite.exec_root, &suite.source_root].map(|root| root.join(NAME));
    let Some((path, bytes)) = files.iter().find_map(|path| Some((path, std::fs::read(path).ok()?))) else {
        return Default::default();
    };
    let text = String::from_utf8_lossy(&bytes);
    let entry = |line: &str| {
        let (time, test) = line.trim_start().split_once(char::is_whitespace)?;
        Some((test.trim_start().to_owned(), time.parse().ok().filter(|time: &f64| time.is_finite())?))
    };
    let entries: Vec<_> = text.lines().map(entry).collect();
    let damaged = entries.iter().any(Option::is_none).then(|| crate::paths::text(path));
    (entries.into_iter().flatten().collect(), damaged)
}

/// A damaged file costs only the best order, so it does not stop the run as it stops lit.
pub fn recall(tests: &mut [Test], voice: &Voice) {
    let mut known = HashMap::new();
    for run in tests.chunk_by_mut(|one, other| one.suite.number == other.suite.number) {
        let times = known.entry(run[0].suite.number).or_insert_with(|| {
            let (times, damaged) = read(&run[0].suite);
            damaged.inspect(|path| {
                voice.warn(&format!(
                    "found malformed timing data in {}; those lines are passed over",
                    repr(path)
                ))
            });
            times
        });
        run.iter_mut().for_each(|test| test.previous = times.get(&test.path).copied().unwrap_or_default());
    }
}

fn write(root: &Path, times: &IndexMap<String, f64>) -> std::io::Result<()> {
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = BufWriter::new(tempfile::Builder::new().permissions(mode).tempfile_in(root)?);
    for (test, &time) in times.iter().filter(|(test, _)| !test.contains('\n')) {
        writeln!(file, "{} {test}", scientific(time))?;
    }
    file.into_inner()?.persist(root.join(NAME))?;
    Ok(())
}

/// Takes each test that has run, with its time and whether it failed.
pub fn record<'a>(results: impl Iterator<Item = (&'a Test, f64, bool)>, voice: &Voice) {
    let mut files = HashMap::new();
    for (test, seconds, has_failed) in results {
        let times = files.entry(&test.suite.exec_root).or_insert_with(|| read(&test.suite).0);
        times.insert(test.path.clone(), if has_failed { -seconds.max(1e-6) } else { seconds });
    }
    for (root, times) in files {
        if write(root, &times).is_err() {
            voice.warn(&format!("Could not save test time: {}", root.join(NAME).display()));
        }
    }
}
