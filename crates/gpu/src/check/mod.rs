//! `gpu check`: what the backend will delete on each GPU, what kernels lose by it, and what it overlooks.

mod faults;
mod kernels;
mod reach;
mod trouble;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::gpus::describe;
use crate::ir::{Kind, Module};
use crate::link::Libraries;
use crate::report::{Problem, Report, Severity, number};
use crate::toolchain::Toolchain;
use crate::{Error, Result};
use trouble::{Sighting, Trouble, Troubles};

/// The features for which each function is deleted, by its place in the module.
pub(crate) type Deleted = BTreeMap<usize, Vec<String>>;

/// For each GPU.
pub(crate) fn deleted(toolchain: &Toolchain, module: &Module, gpus: &[String]) -> Result<Vec<Deleted>> {
    let classes = module.by_target();
    let targets = gpus.iter().flat_map(|gpu| classes.keys().map(|target| target.on(gpu)));
    let reasons = faults::deletions(toolchain, targets.collect())?;
    let on = |gpu: &String| {
        let lost =
            classes.iter().filter_map(|(target, functions)| Some((functions, reasons.get(&target.on(gpu))?)));
        lost.flat_map(|(functions, features)| functions.iter().map(|&it| (it, features.clone()))).collect()
    };
    Ok(gpus.iter().map(on).collect())
}

/// What llc crashes on once it has deleted a function, unless an optimiser drops it first.
fn dangling(module: &Module, gpus: &[String], deleted: &[Deleted], troubles: &mut Troubles) {
    let aliases =
        module.all(Kind::Alias).filter(|&alias| !module.symbols[alias].is_discardable).map(|it| (it, it));
    let listed =
        module.used_lists().flat_map(|list| module.uses(list).into_iter().map(move |it| (list, it.symbol)));
    for (user, function) in aliases.chain(listed).map(|(user, symbol)| (user, module.resolve(symbol))) {
        for (gpu, _) in gpus.iter().zip(deleted).filter(|(_, deleted)| deleted.contains_key(&function)) {
            let (subject, user) = (&module.symbols[function].name, &module.symbols[user]);
            let remark = format!(
                "{}`{}` names it",
                if user.kind == Kind::Alias { "the alias " } else { "" },
                user.name
            );
            let seen = Sighting {
                trouble: Trouble::CrashesBackend,
                subject,
                severity: Severity::Error,
                remark,
                name: "",
            };
            troubles.add(seen, &[gpu], || None);
        }
    }
}

/// Without kernels, nothing says which functions matter.
fn library(toolchain: &Toolchain, module: &Module, gpus: &[String], troubles: &mut Troubles) -> Result<()> {
    let classes = module.by_target();
    let all = faults::faults(toolchain, gpus, &classes.keys().copied().collect::<Vec<_>>())?;
    let mut named = BTreeSet::new();
    for (gpu, row) in gpus.iter().zip(&all) {
        let lacks = |pick: fn(&faults::Faults) -> &Vec<String>| {
            let features: BTreeSet<&str> = row.iter().flat_map(pick).map(String::as_str).collect();
            format!("the GPU lacks {}", crate::report::some_of(features))
        };
        for ((target, functions), faults) in classes.iter().zip(row) {
            let found = [
                (!faults.deleted_for.is_empty())
                    .then(|| (Trouble::LibraryDeleted, lacks(|it| &it.deleted_for))),
                (!faults.unchecked.is_empty())
                    .then(|| (Trouble::LibraryUnchecked, lacks(|it| &it.unchecked))),
                faults.pinned.map(|_| (Trouble::LibraryPinned, format!("they are for {}", target.cpu))),
            ];
            for (trouble, remark) in found.into_iter().flatten() {
                for &function in
                    if named.insert((trouble, target)) { &functions[..] } else { &functions[..1] }
                {
                    let seen = Sighting {
                        trouble,
                        subject: "",
                        severity: Severity::Warning,
                        remark: remark.clone(),
                        name: &module.symbols[function].name,
                    };
                    troubles.add(seen, &[gpu], || None);
                }
            }
        }
    }
    Ok(())
}

fn troubles(toolchain: &Toolchain, module: &Module, gpus: &[String], troubles: &mut Troubles) -> Result<()> {
    let Some(first) = module.kernels().next().map(|kernel| &module.attributes(kernel).target) else {
        return library(toolchain, module, gpus, troubles);
    };
    let waves = faults::faults(toolchain, gpus, &[first])?;
    for wave in [32, 64] {
        let gpus: Vec<String> =
            gpus.iter().zip(&waves).filter(|it| it.1[0].wave == wave).map(|it| it.0.clone()).collect();
        if gpus.is_empty() {
            continue;
        }
        kernels::controls(module, &gpus, wave, troubles);
        // Folding only takes trouble away, so it can wait until there is some.
        if !kernels::judge(toolchain, module, &gpus)?.is_empty() {
            troubles.absorb(kernels::judge(toolchain, &reach::fold(toolchain, module, wave)?, &gpus)?);
        }
    }
    Ok(())
}

/// The problems of a module that needs nothing linked, other than those that `prune` mends.
pub(crate) fn problems(
    toolchain: &Toolchain,
    path: &Path,
    module: &Module,
    gpus: &[String],
) -> Result<Vec<Problem>> {
    let mut found = Troubles::default();
    troubles(toolchain, module, gpus, &mut found)?;
    Ok(found.problems(path, gpus))
}

/// The GPUs that were named, or else the one that the module is for, or else all.
pub(crate) fn chosen(
    toolchain: &Toolchain,
    names: &[String],
    module: Option<&Module>,
) -> Result<Vec<String>> {
    if !names.is_empty() {
        return toolchain.select(names);
    }
    let kernels =
        module.iter().flat_map(|module| module.kernels().map(|it| module.attributes(it).target.cpu.clone()));
    let (known, implied) =
        (toolchain.processors()?, module.and_then(|it| crate::gpus::implied_by(&it.triple)));
    let own: Vec<String> =
        kernels.chain(implied).filter(|cpu| known.contains(cpu) && !cpu.starts_with("generic")).collect();
    if own.is_empty() { toolchain.all_gpus() } else { toolchain.select(&own) }
}

/// For each GPU, each deleted function with the features that it is deleted for.
type Removed = BTreeMap<String, BTreeMap<String, Vec<String>>>;

fn check_file(
    toolchain: &Toolchain,
    path: &Path,
    names: &[String],
    libraries: &Libraries,
    report: &mut Report,
    removed: &mut Removed,
) -> Result<()> {
    let (input, mut problems) = (toolchain.open(path)?, Vec::new());
    let module = toolchain.inspect(&input, true, &mut problems)?;
    let mut gpus = chosen(toolchain, names, module.as_ref())?;
    let is_there = |gpu: &String| libraries.for_gpu(gpu).paths().all(|path| path.exists());
    if (names.is_empty() || names == ["all"]) && gpus.iter().any(is_there) && !gpus.iter().all(is_there) {
        let (all, others) = (gpus.clone(), gpus.extract_if(.., |gpu| !is_there(gpu)).collect::<Vec<_>>());
        report
            .sections
            .push(format!("Not checked, for lack of their libraries: {}\n", describe(&others, &all)));
    }
    gpus.iter().for_each(|gpu| _ = removed.entry(gpu.clone()).or_default());
    let Some(module) = module else {
        report.problems.append(&mut problems);
        return Ok(());
    };
    let (mut found, mut rest) = (Troubles::default(), gpus.clone());
    while let Some(own) = rest.first().map(|gpu| libraries.for_gpu(gpu)) {
        let group: Vec<String> = rest.extract_if(.., |gpu| libraries.for_gpu(gpu) == own).collect();
        let linked = match own.paths().next() {
            Some(_) => toolchain.link(&input, &module, &own, &mut problems)?,
            None => None,
        };
        let Some(module) = linked.as_ref().or(own.paths().next().is_none().then_some(&module)) else {
            continue;
        };
        let deleted = deleted(toolchain, module, &group)?;
        dangling(module, &group, &deleted, &mut found);
        troubles(toolchain, module, &group, &mut found)?;
        for (gpu, deleted) in group.into_iter().zip(deleted) {
            let named = deleted
                .into_iter()
                .map(|(function, features)| (module.symbols[function].name.clone(), features));
            removed.entry(gpu).or_default().extend(named);
        }
    }
    report.problems.extend(problems.into_iter().chain(found.problems(path, &gpus)));
    Ok(())
}

/// GPUs whose rows would be the same share one.
fn table(report: &Report, gpus: &[String], removed: &Removed) -> Vec<Vec<String>> {
    let mut rules: Vec<&str> = Vec::new();
    for problem in report.problems.iter().filter(|problem| problem.rule() != "deleted") {
        rules.extend((!rules.contains(&problem.rule())).then_some(problem.rule()));
    }
    let mut rows: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    for gpu in gpus {
        let cell = |rule: &&str| {
            let own = report
                .problems
                .iter()
                .filter(|it| it.rule() == *rule && (it.gpus.is_empty() || it.gpus.contains(gpu)));
            let counts = [(Severity::Error, "error"), (Severity::Warning, "warning")]
                .map(|(severity, noun)| (own.clone().filter(|it| it.severity == severity).count(), noun));
            let counts: Vec<String> =
                counts.iter().filter(|it| it.0 > 0).map(|(count, noun)| number(*count, noun)).collect();
            if counts.is_empty() { "-".to_owned() } else { counts.join(", ") }
        };
        let cells: Vec<String> =
            [removed[gpu].len().to_string()].into_iter().chain(rules.iter().map(cell)).collect();
        match rows.iter_mut().find(|(_, known)| *known == cells) {
            Some((alike, _)) => alike.push(gpu.clone()),
            None => rows.push((vec![gpu.clone()], cells)),
        }
    }
    // The GPUs come last, since their list may be long.
    let header = ["deleted"].iter().chain(&rules).chain(&["GPU"]).map(|&it| it.to_owned()).collect();
    [header]
        .into_iter()
        .chain(rows.into_iter().map(|(alike, cells)| [cells, vec![describe(&alike, gpus)]].concat()))
        .collect()
}

/// Checks each file apart, with all the libraries.
pub fn check(
    toolchain: &Toolchain,
    files: &[PathBuf],
    gpus: &[String],
    libraries: &Libraries,
) -> Result<Report> {
    let (mut report, mut removed) = (Report::default(), Removed::new());
    for path in files {
        check_file(toolchain, path, gpus, libraries, &mut report, &mut removed)?;
    }
    report.drop_repeats();
    let gpus = toolchain.select(&removed.keys().cloned().collect::<Vec<_>>())?;
    if gpus.is_empty() {
        return Err(Error::Other("there is nothing to check".to_owned()));
    }
    report.table(table(&report, &gpus, &removed));
    if report.problems.is_empty() {
        report
            .sections
            .push(format!("Found nothing that would go wrong silently on {}.\n", number(gpus.len(), "GPU")));
    }
    report.put(
        "removed",
        removed.iter().map(|(gpu, all)| (gpu, Vec::from_iter(all.keys()))).collect::<BTreeMap<_, _>>(),
    );
    report.put("removed_for", &removed);
    Ok(report)
}
