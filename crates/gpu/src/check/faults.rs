//! What is wrong with compiling a function of some target for some GPU.

use std::collections::{BTreeSet, HashMap};

use crate::Result;
use crate::gpus::{includes, sub_architecture};
use crate::ir::Target;
use crate::toolchain::Toolchain;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Faults {
    /// The features for which the backend deletes it.
    pub deleted_for: Vec<String>,
    /// Features that its processor lacks, and that the backend does not look at.
    pub unchecked: Vec<String>,
    /// If it is for another processor: whether the inliner could still take it.
    pub pinned: Option<bool>,
    pub wave: u32,
}

fn alone(target: &Target, feature: &str) -> Target {
    Target::of(&target.cpu, &format!("+{feature}"))
}

/// The backend names one feature, so each is also tried alone.
pub(super) fn deletions(
    toolchain: &Toolchain,
    targets: BTreeSet<Target>,
) -> Result<HashMap<Target, Vec<String>>> {
    let deleted = toolchain.deletions(targets)?;
    let singles = deleted.keys().flat_map(|target| target.enabled().into_iter().map(|it| alone(target, it)));
    let singles = toolchain.deletions(singles)?;
    let reasons = |(target, first): (&Target, &String)| {
        let own =
            target.enabled().into_iter().filter(|feature| singles.contains_key(&alone(target, feature)));
        let all: BTreeSet<&str> = own.collect();
        (
            target.clone(),
            if all.is_empty() { vec![first.clone()] } else { all.into_iter().map(str::to_owned).collect() },
        )
    };
    Ok(deleted.iter().map(reasons).collect())
}

/// The instructions that each target asks for and its own processor lacks.
fn lacking(toolchain: &Toolchain, targets: &BTreeSet<Target>) -> Result<HashMap<Target, Vec<String>>> {
    let instructions = toolchain.instruction_features()?;
    let needs = |target: &Target| -> Vec<String> {
        let enabled = target.enabled().into_iter().map(str::to_owned);
        enabled.filter(|feature| instructions.contains(feature)).collect()
    };
    let pair = |target: Target| (target.cpu.clone(), target);
    let whole = |target: &Target| pair(alone(target, &needs(target).join(",+")));
    let asking = || targets.iter().filter(|target| !needs(target).is_empty());
    let fitting = toolchain.fitting(asking().map(whole))?;
    let misfits: Vec<&Target> = asking().filter(|target| !fitting.contains(&whole(target))).collect();
    let singles = misfits.iter().flat_map(|it| needs(it).into_iter().map(|need| pair(alone(it, &need))));
    let fitting = toolchain.fitting(singles)?;
    let missing = |target: &Target| {
        let own = needs(target).into_iter().filter(|need| !fitting.contains(&pair(alone(target, need))));
        (target.clone(), own.collect())
    };
    Ok(misfits.into_iter().map(missing).collect())
}

/// For each GPU, the faults of each target, in their orders.
pub(super) fn faults(
    toolchain: &Toolchain,
    gpus: &[String],
    targets: &[&Target],
) -> Result<Vec<Vec<Faults>>> {
    let all: BTreeSet<Target> =
        gpus.iter().flat_map(|gpu| targets.iter().map(|target| target.on(gpu))).collect();
    let (deleted, known) = (deletions(toolchain, all.clone())?, toolchain.processors()?);
    let kept = all.iter().filter(|target| !deleted.contains_key(target) && known.contains(&target.cpu));
    let lacking = lacking(toolchain, &kept.cloned().collect())?;
    let waves = toolchain.wave_sizes(all.iter().map(|target| &target.cpu))?;

    let is_pinned = |gpu: &String, target: &Target| !target.cpu.is_empty() && target.cpu != *gpu;
    let questions = |gpu: &String, target: &Target| {
        [
            (gpu.clone(), target.clone()),
            (gpu.clone(), Target::of(&target.cpu, "")),
            (target.cpu.clone(), Target::of(gpu, "")),
        ]
    };
    let pinned =
        gpus.iter().flat_map(|gpu| targets.iter().filter(|it| is_pinned(gpu, it)).map(move |it| (gpu, *it)));
    let fitting = toolchain.fitting(pinned.flat_map(|(gpu, target)| questions(gpu, target)))?;
    let of = |gpu: &String, target: &Target| {
        let (own, [inlines, covers, is_covered]) =
            (target.on(gpu), questions(gpu, target).map(|it| fitting.contains(&it)));
        // Two names may be of one GPU, and code for a family runs on its members.
        let is_same = (covers && is_covered)
            || (gpu.starts_with("gfx")
                && sub_architecture(&target.cpu).is_some_and(|sub| includes(&sub, gpu)));
        Faults {
            deleted_for: deleted.get(&own).cloned().unwrap_or_default(),
            unchecked: lacking.get(&own).cloned().unwrap_or_default(),
            pinned: (is_pinned(gpu, target) && !is_same).then_some(inlines),
            wave: target.waves().last().copied().unwrap_or(waves[&own.cpu]),
        }
    };
    Ok(gpus.iter().map(|gpu| targets.iter().map(|target| of(gpu, target)).collect()).collect())
}
