//! Reduces a crash, or a finding of `gpu check`.
//!
//! `start` or `gpu` makes a `Case` of the command. Each later step offers smaller ones to the `Search`, which takes
//! only those that have the `Target`'s signature: `lower` goes from clang to opt or llc, `passes` from a pipeline to
//! a pass, and `shrink` from a module or a source to a few lines.

mod case;
mod gpu;
mod interesting;
mod lower;
mod passes;
mod pipeline;
mod repeats;
mod search;
mod shrink;
mod site;
mod start;
mod target;

use whobroke_model::GuiltyPass;

pub use self::interesting::{TRY_ARGUMENT, try_candidate};

use self::case::Case;
use self::search::Search;
use crate::directory::{Outcome, ResultFile, count_lines};
use crate::error::{Error, Result};
use crate::invocation::{Invocation, file_name, quoted};
use crate::toolchain::{Tool, Toolchain};
use crate::workbench::Workbench;
use crate::{clang, pass_names};

pub(crate) fn reduce(workbench: &mut Workbench, invocation: &Invocation) -> Result<Outcome> {
    workbench.step("Running the command");
    let (toolchain, start) = match gpu::arguments_of(invocation) {
        Some(arguments) => gpu::start(workbench, invocation, arguments)?,
        None => {
            let toolchain = Toolchain::of(workbench, invocation)?;
            let start = match toolchain.tool {
                Tool::Clang => start::of_clang(workbench, &toolchain, invocation)?,
                _ => start::of_an_ir_tool(workbench, &toolchain, invocation)?,
            };
            (toolchain, start)
        }
    };
    workbench.limit_tries_by(start.took);
    workbench.step(&format!("It fails with: {}", start.failure.finding.headline));
    let mut search = Search::new(workbench, &toolchain, &start);
    let mut pass = None;
    let is_complete = match make_smaller(&mut search).and_then(|()| guilty_pass(&search)) {
        Ok(found) => {
            pass = found;
            true
        }
        Err(Error::Stopped) => false,
        Err(error) => return Err(error),
    };
    let Search { best, failure, .. } = search;
    let mut finding = failure.finding;
    let command = command_line(&best, &best.program.to_string_lossy(), &best.name);
    finding.reproduce = Some(command.clone());
    Ok(Outcome {
        finding,
        pass,
        undefined_behaviour: None,
        alive2: None,
        input: best.name.clone(),
        original_lines: start.original_lines,
        command,
        preparation: String::new(),
        lit_test: lit_test(&best),
        program: best.program.clone(),
        version: toolchain.version.clone(),
        files: vec![ResultFile::new(best.name, best.input)],
        is_complete,
    })
}

fn make_smaller(search: &mut Search) -> Result<()> {
    let workbench = search.workbench;
    if search.best.tool == Tool::Clang {
        workbench.step("Trying opt and llc in the place of clang");
        lower::to_ir(search)?;
    }
    if search.best.is_ir() {
        search.toolchain.required("llvm-reduce")?;
        shrink::cut_to_the_function(search)?;
        if search.best.tool == Tool::Opt {
            workbench.step("Looking for the fewest passes");
            passes::keep_fewest(search)?;
        }
        workbench.step(&format!("Shrinking {} lines of IR", count_lines(&search.best.input)));
        shrink::with_llvm_reduce(search)?;
    } else {
        workbench.step(&format!("Shrinking {} lines of source", count_lines(&search.best.input)));
        shrink::with_cvise(search)?;
    }
    drop_needless_options(search)?;
    repeats::confirm_reduced(search)
}

/// This comes last, so that the small input fails under the user's own options too.
fn drop_needless_options(search: &mut Search) -> Result<()> {
    if matches!(search.best.tool, Tool::GpuCheck | Tool::Other) {
        return Ok(());
    }
    // Without the target, a crash with the same words could be another bug.
    let essential =
        re!("^--?(?:cc1|triple|target-cpu|x|mtriple|march|mcpu|mattr|p|passes|disable-output)(?:=|$)");
    let case = search.best.clone();
    let groups = clang::groups(&case.options);
    let mut optional: Vec<usize> =
        (0..groups.len()).filter(|&at| !essential.is_match(&groups[at][0])).collect();
    search.drop_needless(&mut optional, |kept| {
        let is_kept = |at: &usize| kept.contains(at) || essential.is_match(&groups[*at][0]);
        case.with_options((0..groups.len()).filter(is_kept).flat_map(|at| groups[at].clone()).collect())
    })
}

fn guilty_pass(search: &Search) -> Result<Option<GuiltyPass>> {
    let case = &search.best;
    let text = String::from_utf8_lossy(&case.input);
    let defined: Vec<_> = re!(r#"(?m)^define [^@]*@"?([^("]+)"#).captures_iter(&text).collect();
    let only_function = if let [only] = &defined[..] { Some(only[1].to_owned()) } else { None };
    let Some(running) = search.failure.pass.as_ref().filter(|pass| !pass.is_machinery()) else {
        // The verifier runs after the pass that broke the module.
        let given = case
            .options
            .iter()
            .find_map(|option| option.strip_prefix("-passes=").or(option.strip_prefix("-run-pass=")));
        return Ok(match &pipeline::parse(given.unwrap_or_default())[..] {
            [only] if !re!("^(?:default|(?:thin)?lto.*|no-op-module)$").is_match(only.bare_name()) => {
                Some(GuiltyPass {
                    name: only.bare_name().to_owned(),
                    function: only_function,
                    ..GuiltyPass::default()
                })
            }
            _ => None,
        });
    };
    let name = if running.is_legacy {
        let mut target = case.options.clone();
        target.retain(|option| re!("^--?(?:mtriple=|march=|mcpu=|O|global-isel)").is_match(option));
        if !target.iter().any(|option| option.contains("mtriple"))
            && let Some(triple) = re!(r#"target triple = "(.*)""#).captures(&text)
        {
            target.push(format!("-mtriple={}", &triple[1]));
        }
        pass_names::of_description(search.workbench, search.toolchain, &target, &running.name)?
    } else {
        let plugins = pass_names::plugin_options(&case.options);
        pass_names::of_class(search.workbench, search.toolchain, &plugins, running.bare_name())?
    };
    Ok(Some(GuiltyPass {
        name,
        function: running.function.clone().or(only_function),
        ..GuiltyPass::default()
    }))
}

fn command_line(case: &Case, program: &str, input: &str) -> String {
    let mut words = Vec::new();
    if !case.variables.is_empty() {
        words.push("env".to_owned());
        words.extend(case.variables.iter().cloned());
    }
    words.push(program.to_owned());
    let mut for_people = case.clone();
    if case.tool == Tool::GpuCheck {
        for_people.options = clang::without(&case.options, re!("^--format$"));
    }
    words.extend(for_people.arguments(input));
    quoted(&words)
}

/// A regression test, which fails until the bug is fixed.
fn lit_test(case: &Case) -> ResultFile {
    let program = case.program.to_string_lossy();
    let name = file_name(&program);
    if case.extension() == "bc" {
        let line = command_line(case, name, &format!("%S/../{}", case.name));
        return ResultFile::new("reduced.test", format!("RUN: {line}\n"));
    }
    let comment = match case.extension() {
        "ll" => ";",
        "mir" => "#",
        _ => "//",
    };
    let mut content = format!("{comment} RUN: {}\n\n", command_line(case, name, "%s")).into_bytes();
    content.extend(&case.input);
    ResultFile::new(case.name.clone(), content)
}
