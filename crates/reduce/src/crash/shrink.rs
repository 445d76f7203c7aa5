//! Shrinks the input: IR with llvm-reduce, and source with C-Vise.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::case::Case;
use super::interesting::{TRY_ARGUMENT, Tries};
use super::search::Search;
use crate::directory::count_lines;
use crate::error::Result;
use crate::invocation::quoted;
use crate::toolchain::{Tool, on_path};

/// What LLVM prints in every module, and a test mostly does without.
const BOILERPLATE: [&str; 4] = [
    r"(?m)^\s*;.*\n|^\s*\n| *; preds = .*",
    r"(?m)^source_filename = .*\n",
    r"(?m)^target datalayout = .*\n",
    r"(?m)^!.*\n",
];

/// Runs one of LLVM's helpers on the best input, and offers the text IR that it prints.
fn offer_output_of(search: &mut Search, helper: &str, options: &[&str]) -> Result<bool> {
    let Some(program) = search.toolchain.helper(helper) else { return Ok(false) };
    let options = options.iter().map(|option| (*option).to_owned()).collect();
    let helping = Case { tool: Tool::Other, program, options, ..search.best.clone() };
    let Some(input) = search.output(&helping, &[])? else { return Ok(false) };
    let name = search.best.name.replace(".bc", ".ll");
    search.offer(Case { name, ..search.best.with_input(input) })
}

/// Makes bitcode text, and keeps only the function that the stack dump names if that is enough.
pub(super) fn cut_to_the_function(search: &mut Search) -> Result<()> {
    if search.best.extension() == "bc" {
        offer_output_of(search, "llvm-dis", &[])?;
    }
    if search.best.extension() == "ll"
        && let Some(function) = search.failure.pass.as_ref().and_then(|pass| pass.function.clone())
    {
        let option = format!("--func={function}");
        if !offer_output_of(search, "llvm-extract", &["-S", &option])? {
            offer_output_of(search, "llvm-extract", &["-S", "--recursive", &option])?;
        }
    }
    Ok(())
}

/// Runs a reducer in a directory that has the best input. `command_for` is given the words of the interestingness test, and the
/// reducer leaves its result in the file `result`. The best is updated even if the reducer is stopped or fails.
fn run_reducer(
    search: &mut Search,
    name: &str,
    result: &str,
    command_for: impl FnOnce(&Path, &[&OsStr]) -> Result<Command>,
) -> Result<()> {
    let workbench = search.workbench;
    let directory = workbench.new_directory()?;
    std::fs::write(directory.join(&search.best.name), &search.best.input)?;
    let tries = Tries::new(workbench, search.best.clone(), &search.start.target);
    let show = || {
        let lines = count_lines(&tries.smallest());
        workbench.status(&format!("{name}: {lines} lines after {} tries", tries.count()));
    };
    let program = std::env::current_exe()?;
    let ran = tries.answer_during(|socket| {
        let mut command =
            command_for(&directory, &[program.as_ref(), TRY_ARGUMENT.as_ref(), socket.as_ref()])?;
        workbench.runner.run_unlimited(command.current_dir(&directory).env("TMPDIR", &directory), &show)
    });
    search.best.input = tries.smallest();
    let ran = ran?;
    if !ran.passed() {
        workbench.note(format!("The input may not be the smallest, because {name} {}.", ran.summary()));
    } else if let Ok(input) = std::fs::read(directory.join(result))
        && !search.offer(search.best.with_input(input))?
    {
        workbench.note(format!(
            "The input may not be the smallest, because what {name} has left does not fail in the same way."
        ));
    }
    Ok(())
}

pub(super) fn with_llvm_reduce(search: &mut Search) -> Result<()> {
    let result = format!("result.{}", search.best.extension());
    let mut command = Command::new(search.toolchain.required("llvm-reduce")?);
    command.arg(format!("-j={}", search.workbench.request.jobs)).args(["-o", &result]);
    if search.best.extension() == "mir" {
        command.args(search.best.options.iter().filter(|option| re!("^--?mtriple=").is_match(option)));
    }
    command.arg(Path::new(".").join(&search.best.name));
    run_reducer(search, "llvm-reduce", &result, |_, test| {
        command.arg("--test").arg(test[0]);
        for word in &test[1..] {
            command.arg("--test-arg").arg(word);
        }
        Ok(command)
    })?;

    if search.best.extension() == "ll" {
        for pattern in BOILERPLATE {
            let text = String::from_utf8_lossy(&search.best.input);
            let shorter = regex::Regex::new(pattern).expect("it is well formed").replace_all(&text, "");
            if shorter != text {
                search.offer(search.best.with_input(shorter.as_bytes().to_vec()))?;
            }
        }
        drop_attributes(search)?;
    }
    Ok(())
}

/// An intrinsic gets its attributes back whenever it is read, so llvm-reduce cannot remove them.
fn drop_attributes(search: &mut Search) -> Result<()> {
    let text = String::from_utf8_lossy(&search.best.input);
    let bare = re!(r"(?m)^(declare .*@llvm\..*) #\d+$").replace_all(&text, "$1");
    let is_used = |line: &&str| match re!(r"^attributes (#\d+) =").captures(line) {
        Some(found) => re!(r"#\d+").find_iter(&bare).filter(|it| it.as_str() == &found[1]).count() > 1,
        None => true,
    };
    let shorter: String = bare.split_inclusive('\n').filter(is_used).collect();
    if shorter != text {
        search.offer(search.best.with_input(shorter.into_bytes()))?;
    }
    Ok(())
}

pub(super) fn with_cvise(search: &mut Search) -> Result<()> {
    let Some(cvise) = on_path("cvise") else {
        search.workbench.note("The source is not reduced, because C-Vise is not installed. Install `cvise`, and run this again.");
        return Ok(());
    };
    let name = search.best.name.clone();
    let jobs = search.workbench.request.jobs.to_string();
    run_reducer(search, "C-Vise", &name, |directory, test| {
        let mut words: Vec<_> = test.iter().map(|word| word.to_string_lossy()).collect();
        words.push(name.as_str().into());
        let script = directory.join("interesting.sh");
        std::fs::write(&script, format!("#!/bin/sh\nexec {}\n", quoted(&words)))?;
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755))?;
        let mut command = Command::new(cvise);
        command.args(["--tidy", "--skip-key-off", "--n", &jobs]).arg(&script).arg(&name);
        Ok(command)
    })
}
