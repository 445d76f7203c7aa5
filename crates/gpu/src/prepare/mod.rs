//! `gpu prepare`: takes `target-cpu` and `target-features` off the functions that do not need them.

mod calls;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use crate::ir::{Kind, Module, Target};
use crate::report::{Problem, Report, Severity, number, some_of};
use crate::toolchain::Toolchain;
use crate::{Result, check};

/// How a function counts on the wave size that it was compiled with, if it does. That compiles anywhere.
fn wave_arithmetic(source: &str, wave: u32) -> Option<String> {
    if source.contains("@llvm.amdgcn.wavefrontsize(") || source.contains("@__oclc_wavefrontsize") {
        return None;
    }
    let across = re!(
        r"@(llvm\.amdgcn\.(?:ballot|inverse\.ballot|[if]cmp|mbcnt|readlane|writelane|permlane\w*|ds\.b?permute|ds\.swizzle|(?:mov|update)\.dpp)\b[\w.]*)\("
    );
    // The two halves of `mbcnt` together give a lane's number in either size.
    let is_lane_number = |name: &str| {
        name.contains(".mbcnt.") && source.contains(".mbcnt.lo(i32 -1") && source.contains(".mbcnt.hi(i32 -1")
    };
    if let Some(found) = across.captures_iter(source).find(|found| !is_lane_number(&found[1])) {
        return Some(format!("it uses {} for {wave} lanes", &found[1]));
    }
    let ids: Vec<&str> = re!(r"(%\S+) = [^@\n]*@llvm\.amdgcn\.workitem\.id\.x\(")
        .captures_iter(source)
        .filter_map(|found| Some(found.get(1)?.as_str()))
        .collect();
    let sums = re!(r"= (and|lshr|urem|udiv) (?:exact )?i32 (%\S+), (\d+)");
    let is_of_wave = |found: regex::Captures| {
        let constant = match &found[1] {
            "and" => wave - 1,
            "lshr" => wave.ilog2(),
            _ => wave,
        };
        ids.contains(&&found[2]) && found[3].parse() == Ok(constant)
    };
    (!ids.is_empty() && sums.captures_iter(source).any(is_of_wave))
        .then(|| format!("it divides work-items into waves of {wave}"))
}

/// Why each of the functions that needs its target does.
fn needs(
    toolchain: &Toolchain,
    module: &Module,
    functions: &[usize],
    gpus: &[String],
) -> Result<BTreeMap<usize, String>> {
    let target = |function: usize| &module.attributes(function).target;
    let calls: Vec<_> = functions.iter().map(|&function| calls::calls(module, function)).collect();
    let failures =
        calls::failures(toolchain, &module.triple, calls.iter().flatten().cloned().collect(), gpus)?;
    let processors: BTreeSet<&String> =
        functions.iter().map(|&it| &target(it).cpu).filter(|it| !it.is_empty()).collect();
    let waves = toolchain.wave_sizes(processors.iter().copied())?;
    // At -O0 every value goes through memory.
    let arguments = ["-S", "-passes=sroa", &format!("-mtriple={}", toolchain.spell(&module.triple))];
    let promoted = module
        .text
        .contains(" optnone ")
        .then(|| toolchain.text("opt", &arguments, module.loosened().as_bytes()));
    let promoted = promoted.transpose()?.map(Module::parse);
    let source = |function: usize| {
        let own = promoted.as_ref().and_then(|it| Some(it.source(it.find(&module.symbols[function].name)?)));
        own.unwrap_or(module.source(function))
    };
    let mut reasons = BTreeMap::new();
    for (&function, calls) in functions.iter().zip(&calls) {
        let failure = calls.iter().find_map(|call| {
            let what = if call.name.starts_with('"') { "the assembly " } else { "" };
            Some(format!("{what}{} does not compile for {} without them", call.name, failures.get(call)?))
        });
        let wave = target(function).waves().last().or(waves.get(&target(function).cpu)).copied();
        let arithmetic = || wave_arithmetic(source(function), wave.filter(|_| !calls.is_empty())?);
        reasons.extend(failure.or_else(arithmetic).map(|reason| (function, reason)));
    }
    // Inlining would put such a body into a caller that no longer has the features, and a call needs one wave size.
    let bond = |callee: usize| match module.attributes(callee) {
        it if it.always_inline => Some("is always inlined into it"),
        it => (!it.target.waves().is_empty()).then_some("needs it to have the same wave size"),
    };
    let mut pending: Vec<usize> = reasons.keys().copied().collect();
    let mut callers = HashMap::<usize, Vec<usize>>::new();
    for &caller in functions.iter().filter(|_| !pending.is_empty()) {
        let callees = module.uses(caller).into_iter().filter(|used| used.is_call);
        callees.for_each(|used| callers.entry(module.resolve(used.symbol)).or_default().push(caller));
    }
    while let Some(callee) = pending.pop() {
        let Some(bond) = bond(callee) else { continue };
        for caller in callers.remove(&callee).into_iter().flatten() {
            reasons.entry(caller).or_insert_with(|| format!("{} {bond}", module.symbols[callee].name));
            pending.push(caller);
        }
    }
    Ok(reasons)
}

/// With `strips_all`, functions lose their targets whether they need them or not.
pub fn prepare(
    toolchain: &Toolchain,
    path: &Path,
    gpus: &[String],
    strips_all: bool,
    output: &Path,
) -> Result<Report> {
    let gpus = check::chosen(toolchain, gpus, None)?;
    let (module, mut report) = (toolchain.load(path)?, Report::default());
    let has_target = |&symbol: &usize| module.attributes(symbol).target != Target::default();
    let functions: Vec<usize> = module.all(Kind::Function).filter(has_target).collect();
    let reasons = needs(toolchain, &module, &functions, &gpus)?;
    let stripped =
        (0..module.symbols.len()).filter(has_target).filter(|it| strips_all || !reasons.contains_key(it));
    let strip = |attributes: &str| {
        re!(r#" ?"target-(cpu|features)"="[^"]*""#).replace_all(attributes, "").into_owned()
    };
    let result = Module::parse(module.with_attributes(stripped, strip));
    let deleted = check::deleted(toolchain, &result, &gpus)?;
    toolchain.save(&result.text, output)?;

    let name = |function: &usize| &module.symbols[*function].name;
    let mut by_reason = BTreeMap::<&String, Vec<&String>>::new();
    reasons.iter().for_each(|(function, reason)| by_reason.entry(reason).or_default().push(name(function)));
    let lines = by_reason.iter().map(|(reason, names)| format!("{}: {reason}", some_of(names)));
    let kept = if strips_all { 0 } else { reasons.len() };
    if strips_all && !reasons.is_empty() {
        let headline = "functions have lost features that they need".to_owned();
        let remedy = "Leave out --all, unless an optimiser removes these wherever they cannot be compiled.";
        report
            .problems
            .push(Problem::new(Severity::Warning, "needs-features", path, headline, remedy).with(lines));
    } else if kept > 0 {
        report.sections.push(
            lines.fold("These keep their targets:\n".to_owned(), |text, line| format!("{text}  {line}\n")),
        );
    }
    let most = deleted.iter().map(BTreeMap::len).max().unwrap_or_default();
    report.sections.push(format!(
        "Wrote {}: {} made portable, and {kept} kept as they were. LLVM {} verifies it, and deletes {} on any of {}.\n",
        output.display(),
        number(functions.len() - kept, "function"),
        toolchain.version,
        if most == 0 { "nothing".to_owned() } else { format!("at most {most}") },
        number(gpus.len(), "GPU"),
    ));
    report.put("stripped", functions.len() - kept);
    report.put(
        "kept",
        reasons.iter().take(kept).map(|(function, why)| (name(function), why)).collect::<BTreeMap<_, _>>(),
    );
    let removed =
        gpus.iter().zip(&deleted).map(|(gpu, deleted)| (gpu, deleted.keys().map(name).collect::<Vec<_>>()));
    report.put("removed", removed.collect::<BTreeMap<_, _>>());
    Ok(report)
}
