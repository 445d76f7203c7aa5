//! A finding of `whobroke gpu check` as a case: one module, checked for one GPU.

use std::path::PathBuf;
use std::process::Command;

use super::case::Case;
use super::start::Start;
use super::target::{Target, gpu_failures};
use crate::directory::count_lines;
use crate::error::{Result, refuse};
use crate::invocation::{Invocation, file_name};
use crate::toolchain::{Tool, Toolchain};
use crate::workbench::Workbench;

/// The arguments after `gpu check`, if that is the command.
pub(super) fn arguments_of(invocation: &Invocation) -> Option<&[String]> {
    let is_ours = file_name(invocation.program()).starts_with("whobroke");
    match &invocation.words[usize::from(is_ours)..] {
        [gpu, check, rest @ ..] if gpu == "gpu" && check == "check" => Some(rest),
        _ => None,
    }
}

#[derive(Default)]
struct Arguments {
    files: Vec<PathBuf>,
    /// `--link` and `--link-builtin`, with their values.
    links: Vec<String>,
    llvm: Option<PathBuf>,
    gpus: Vec<String>,
}

fn parse(invocation: &Invocation, words: &[String]) -> Arguments {
    let mut arguments = Arguments::default();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        if !word.starts_with("--") {
            arguments.files.push(invocation.directory.join(word));
            continue;
        }
        let (option, value) =
            word.split_once('=').unwrap_or_else(|| (word, words.next().map_or("", String::as_str)));
        let path = invocation.directory.join(value);
        match option {
            "--link" | "--link-builtin" => {
                arguments.links.extend([option.to_owned(), path.to_string_lossy().into_owned()])
            }
            "--llvm" => arguments.llvm = Some(path),
            "--gpu" => arguments.gpus.extend(value.split(',').map(str::to_owned)),
            _ => {}
        }
    }
    arguments
}

/// Links the modules into one, as text. With `only_needed` the later ones are libraries.
fn link(
    workbench: &Workbench,
    toolchain: &Toolchain,
    modules: &[Vec<u8>],
    only_needed: bool,
) -> Result<Option<Vec<u8>>> {
    let directory = workbench.new_directory()?;
    let mut command = Command::new(toolchain.required("llvm-link")?);
    for (index, module) in modules.iter().enumerate() {
        std::fs::write(directory.join(format!("{index}.bc")), module)?;
        command.arg(format!("{index}.bc"));
    }
    if only_needed {
        command.arg("--only-needed");
    }
    let ran = workbench.runner.run(command.arg("-S").current_dir(directory))?;
    Ok(if ran.passed() { Some(ran.stdout) } else { None })
}

pub(super) fn start(
    workbench: &Workbench,
    invocation: &Invocation,
    words: &[String],
) -> Result<(Toolchain, Start)> {
    let Arguments { files, links, llvm, gpus } = parse(invocation, words);
    let checker = match llvm.as_ref().or(workbench.request.llvm.as_ref()) {
        Some(folder) => whobroke_gpu::Toolchain::find(Some(folder))?,
        None => whobroke_gpu::Toolchain::find_for(&files, &gpus)?.0,
    };
    let toolchain = Toolchain::at(workbench, checker.llc())?;
    let program = std::env::current_exe()?;
    let folder = checker.llc().with_file_name("").to_string_lossy().into_owned();
    let common = ["gpu", "check", "--format", "json", "--llvm", &folder].map(str::to_owned);

    let mut command = invocation.command(&program);
    command.args(&common).args(&links).args(gpus.iter().map(|gpu| format!("--gpu={gpu}"))).args(&files);
    let ran = workbench.runner.run(&mut command)?;
    let Some(failure) = gpu_failures(&ran).into_iter().find(|it| workbench.request.wants(&it.finding)) else {
        return match ran.ending {
            crate::runner::Ending::Exited(0 | 1) => {
                refuse("`gpu check` finds no such error, so there is nothing to reduce")
            }
            _ => refuse(format!("`gpu check` {}", ran.summary())),
        };
    };
    let gpu = failure.gpus.first().cloned();
    let mut options = common.to_vec();
    options.extend(gpu.iter().flat_map(|gpu| ["--gpu".to_owned(), gpu.clone()]));
    let name = match &files[..] {
        // The signature has the file's name.
        [file] if file.extension().is_some_and(|it| it == "ll") => {
            file_name(&file.to_string_lossy()).to_owned()
        }
        _ => "reduced.ll".to_owned(),
    };
    let alone =
        Case { tool: Tool::GpuCheck, program, variables: Vec::new(), options, name, input: Vec::new() };
    let with_libraries = alone.with_options([&alone.options[..], &links].concat());

    let modules = checker.modules(&files, gpu.as_deref())?;
    let paths: Vec<PathBuf> = links.iter().skip(1).step_by(2).map(PathBuf::from).collect();
    let libraries = checker.modules(&paths, gpu.as_deref())?;
    let mut candidates: Vec<Vec<Vec<u8>>> = modules.iter().map(|module| vec![module.clone()]).collect();
    if modules.len() > 1 {
        candidates.push(modules);
    }
    let target = Target::of(&failure);
    for candidate in candidates {
        let Some(text) = link(workbench, &toolchain, &candidate, false)? else { continue };
        let original_lines = count_lines(&text);
        // With the libraries in the module, the whole chain of calls can be reduced.
        let mut cases = Vec::new();
        if !libraries.is_empty() {
            let parts = [std::slice::from_ref(&text), &libraries].concat();
            cases.extend(link(workbench, &toolchain, &parts, true)?.map(|linked| alone.with_input(linked)));
        }
        cases.push(with_libraries.with_input(text));
        for case in cases {
            if target.is_shown_by(&case, &workbench.runner, workbench.scratch())? {
                return Ok((toolchain, Start { case, failure, target, took: ran.took, original_lines }));
            }
        }
    }
    refuse(format!("no single module shows \"{}\"; give the files of one program", failure.finding.headline))
}
