//! `gpu diff`: whether two toolchains make the same code, and what it costs where they do not.

mod compare;
mod measure;
mod object;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::report::{Problem, Report, Severity};
use crate::toolchain::{Toolchain, in_parallel};
use crate::{Error, Result, check, files};
use compare::Pair;
pub use compare::Threshold;

/// A file that is named is taken whatever it is.
fn files_under(root: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let entries = files::walk(root)?
        .into_iter()
        .filter(|it| it.path().is_file() && (it.depth() == 0 || is_wanted(it.path())));
    let found: Vec<PathBuf> = entries.map(walkdir::DirEntry::into_path).collect();
    if found.is_empty() { Err(Error::file(root, "there is nothing to compare in it")) } else { Ok(found) }
}

/// Compiles each file, and each `.ll` and `.bc` in a directory, with both. The old one must manage it.
pub fn diff_toolchains(
    [old, new]: [&Toolchain; 2],
    corpus: &[PathBuf],
    gpus: &[String],
    thresholds: &[Threshold],
) -> Result<Report> {
    let is_ir = |path: &Path| path.extension().is_some_and(|ending| ending == "ll" || ending == "bc");
    let paths = corpus.iter().map(|root| files_under(root, is_ir)).collect::<Result<Vec<_>>>()?.concat();
    // Either may have a GPU that the other lacks.
    let (asked, known) = (old.select(gpus)?, new.processors()?);
    let asked = if gpus == ["all"] {
        asked.into_iter().filter(|gpu| known.contains(gpu)).collect()
    } else {
        new.select(&asked)?
    };
    let jobs = in_parallel(&paths, |path| {
        let module = old.load(path)?;
        let own = check::chosen(old, &asked, Some(&module))?;
        if asked.is_empty() && own.len() > 1 {
            return Err(Error::file(path, "it does not say which GPU it is for; name one with --gpu"));
        }
        Ok(own.into_iter().map(|gpu| (path.clone(), module.triple.clone(), gpu)).collect::<Vec<_>>())
    })?;
    let compiled = in_parallel(&jobs.concat(), |(path, triple, gpu)| {
        let bytes = files::read(path)?;
        let module = if files::is_bitcode(&bytes) { bytes } else { files::decode(path, &bytes)? };
        let before = old.compile(&module, triple, gpu)?;
        let before = before.map_err(|error| {
            Error::file(path, format!("the old toolchain cannot compile it for {gpu}\n{error}"))
        })?;
        let after = new.compile(&module, triple, gpu)?;
        Ok(after
            .map(|after| Pair { path: path.clone(), gpu: gpu.clone(), objects: [before, after] })
            .map_err(|error| {
                let headline = format!("only the old toolchain compiles it for {gpu}");
                let remedy = format!("Reproduce it with `{} -mcpu={gpu}`.", new.path("llc").display());
                let mut problem = Problem::new(Severity::Error, "no-longer-compiles", path, headline, remedy);
                problem.gpus.push(gpu.clone());
                Box::new(problem.with([error.to_string()]))
            }))
    })?;
    let (mut report, mut pairs) = (Report::default(), Vec::new());
    compiled
        .into_iter()
        .for_each(|it| it.map_or_else(|problem| report.problems.push(*problem), |pair| pairs.push(pair)));
    compare::compare(&pairs, thresholds, &mut report);
    Ok(report)
}

fn is_code_object(path: &Path) -> bool {
    let mut start = [0; 20];
    let is_read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    is_read && object::is_for_amdgpu(&start)
}

/// Takes two code objects, or two directories in which those of one name are compared.
pub fn diff_objects(toolchain: &Toolchain, roots: [&Path; 2], thresholds: &[Threshold]) -> Result<Report> {
    let [old, new] = roots.map(|root| {
        let found = files_under(root, is_code_object)?.into_iter();
        Ok::<_, Error>(
            found
                .map(|path| (path.strip_prefix(root).unwrap_or(&path).to_owned(), path))
                .collect::<BTreeMap<_, _>>(),
        )
    });
    let (sides, mut report, mut both) = ([old?, new?], Report::default(), Vec::new());
    if roots[0].is_dir() != roots[1].is_dir() {
        return Err(Error::Other("give two code objects or two directories, not one of each".to_owned()));
    }
    for name in sides.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
        match sides.each_ref().map(|side| side.get(name)) {
            [Some(old), Some(new)] => both.push([old, new]),
            [old, _] => {
                let headline = format!("the code object is {}", if old.is_some() { "gone" } else { "new" });
                let severity = Severity::error_if(old.is_some() || thresholds.is_empty());
                report.problems.push(Problem::new(
                    severity,
                    "missing",
                    name,
                    headline,
                    "Build the same files on both sides.",
                ));
            }
        }
    }
    let pairs = in_parallel(&both, |paths| {
        let [old, new] = paths.map(|path| {
            toolchain.measure(&files::read(path)?, b"").map_err(|error| Error::file(path, error))
        });
        let objects = [old?, new?];
        Ok(Pair { path: paths[1].clone(), gpu: objects[1].target.clone(), objects })
    })?;
    compare::compare(&pairs, thresholds, &mut report);
    Ok(report)
}
