//! `--watch`: runs a test again when it, or a file or program that it names, has changed.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::Stop;
use crate::options::Options;
use crate::paths::absolute;
use crate::session::{Inputs, Session};
use crate::suite::Test;
use crate::voice::say;

const PAUSE: Duration = Duration::from_millis(150);

/// For a file, when it last changed. A directory changes with every run, so for that it is a hash of its names.
fn stamp(path: &Path) -> Option<i128> {
    let facts = path.metadata().ok()?;
    if !facts.is_dir() {
        return Some(i128::from(facts.ctime()) * 1_000_000_000 + i128::from(facts.ctime_nsec()));
    }
    let names = path.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let names = names.filter(|name| name != "Output" && !name.as_encoded_bytes().starts_with(b"."));
    let hash = |name| {
        std::hash::BuildHasher::hash_one(
            &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(),
            name,
        )
    };
    Some(-names.map(hash).map(i128::from).sum::<i128>())
}

/// Waits until something has changed and then stayed as it is. `None` after a signal.
fn wait(mut stamps: HashMap<PathBuf, Option<i128>>, interrupted: &AtomicBool) -> Option<HashSet<PathBuf>> {
    let mut changed = HashSet::new();
    loop {
        let (start, mut is_calm) = (Instant::now(), true);
        for (path, known) in &mut stamps {
            let now = stamp(path);
            if std::mem::replace(known, now) != now {
                changed.insert(path.clone());
                is_calm = false;
            }
        }
        if is_calm && !changed.is_empty() {
            return Some(changed);
        }
        // Looking takes no more than a tenth of a core.
        let until = Instant::now() + PAUSE.max(start.elapsed() * 10);
        while Instant::now() < until {
            std::thread::sleep(PAUSE / 3);
            if interrupted.load(Ordering::Relaxed) {
                return None;
            }
        }
    }
}

pub fn run(options: &Options, interrupted: &Arc<AtomicBool>) -> Result<u8, Stop> {
    let (mut known, mut stale) = (Inputs::default(), None::<HashSet<String>>);
    loop {
        let began = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().cast_signed();
        let is_due = |test: &&Test| {
            !known.by_test.contains_key(&test.name) || stale.iter().any(|it| it.contains(&test.name))
        };
        let narrow = &|tests: &[Test]| {
            stale.as_ref().map(|_| tests.iter().filter(is_due).map(|test| test.name.clone()).collect())
        };
        let mut session =
            Session { options, interrupted: &|| Ok(interrupted.clone()), narrow, inputs: Inputs::default() };
        let (code, found) = (session.run().unwrap_or_else(Stop::report), session.inputs);
        if interrupted.load(Ordering::Relaxed)
            || (code == 2 && found.common.is_empty() && known.common.is_empty())
        {
            return Ok(code);
        }
        // After a mistake in a config, the files of the last good run are still the ones to watch.
        known.common = if found.common.is_empty() { known.common } else { found.common };
        if !found.by_test.is_empty() {
            known.by_test.retain(|name, _| found.by_test.contains_key(name));
        }
        let mut own_files: HashSet<PathBuf> = known.common.iter().cloned().collect();
        for (name, mut used) in found.by_test {
            let has_run = !used.is_empty();
            own_files.extend(used.last().cloned());
            // One that is missing may yet be made.
            used.retain(|path| !path.is_dir() && !path.iter().any(|part| part == "Output"));
            let entry = known.by_test.entry(name).or_default();
            if has_run {
                *entry = used;
            }
        }
        let paths: HashSet<PathBuf> = known
            .by_test
            .values()
            .flatten()
            .chain(&known.common)
            .cloned()
            .chain(options.paths.iter().map(absolute))
            .collect();
        // A test or config that was saved during the run counts as changed. Any other file may be one that the
        // run itself has written, which would start it again for ever.
        let latest = |path: &PathBuf| if own_files.contains(path) { began } else { i128::MAX };
        let stamps = paths
            .into_iter()
            .map(|path| (path.clone(), stamp(&path).map(|stamp| stamp.min(latest(&path)))))
            .collect();
        say("\nWatching for changes. Ctrl-C ends it.");
        let Some(changed) = wait(stamps, interrupted) else { return Ok(code) };
        let is_for_all = known.common.iter().any(|path| changed.contains(path) && !path.is_dir());
        let touched = known.by_test.iter().filter(|(_, used)| used.iter().any(|path| changed.contains(path)));
        stale = (!is_for_all).then(|| touched.map(|(name, _)| name.clone()).collect());
    }
}
