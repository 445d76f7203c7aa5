//! Turns the user's command into a first case that crashes.

use std::path::Path;
use std::time::Duration;

use super::case::{Case, Manner};
use super::repeats::{PlainRuns, only_sometimes, repeats, require_within_limits};
use super::target::{Failure, Target, crashes};
use crate::clang::{self, Compilation};
use crate::error::{Error, Result, refuse};
use crate::invocation::{Invocation, file_name};
use crate::runner::Ran;
use crate::toolchain::{Tool, Toolchain};
use crate::workbench::Workbench;

/// The case that a reduction starts from.
pub(super) struct Start {
    pub case: Case,
    pub failure: Failure,
    pub target: Target,
    pub took: Duration,
    pub original_lines: u64,
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::file(path, error))
}

/// How the first run of a command went.
enum FirstRun {
    Crashed {
        failure: Box<Failure>,
        took: Duration,
    },
    /// It has been run a few times, and this is the last.
    DidNotCrash(Ran),
}

fn first_run(workbench: &Workbench, run: impl Fn() -> Result<Ran>) -> Result<FirstRun> {
    let mut count = 0;
    loop {
        let ran = run()?;
        require_within_limits(&ran)?;
        count += 1;
        match crashes(&ran).into_iter().next() {
            Some(failure) if count > 1 => return only_sometimes(1, count, &failure),
            Some(failure) => return Ok(FirstRun::Crashed { failure: Box::new(failure), took: ran.took }),
            None if count >= repeats(ran.took).div_ceil(2) => return Ok(FirstRun::DidNotCrash(ran)),
            None => workbench.status("it did not crash, so it is run again"),
        }
    }
}

fn no_crash(ran: &Ran) -> Error {
    if ran.passed() {
        let advice = "If its result is wrong, give --check COMMAND; for what the AMDGPU backend deletes, reduce `whobroke gpu check`";
        return Error::NoCrash(format!("the command does not fail. {advice}"));
    }
    Error::NoCrash(format!("the command does not crash; it {}", ran.summary()))
}

/// LLVM reports a missing plugin or file as a fatal error, which is no crash to reduce.
fn require_its_files(ran: &Ran) -> Result<()> {
    let lacks_one = re!(
        "(?m)^LLVM ERROR: .*(?:No such file or directory|Could not load library|Plugin entry point not found|Wrong API version)"
    );
    if !lacks_one.is_match(&ran.stderr) {
        return Ok(());
    }
    refuse(format!(
        "the command cannot load a file, and {}. It is run in a temporary directory, so a script must name files by their absolute paths",
        ran.summary()
    ))
}

/// What the command reads from its standard input.
fn piped_input(workbench: &Workbench, invocation: &Invocation) -> Result<Option<Vec<u8>>> {
    if let Some(file) = &invocation.stdin {
        return read_file(&invocation.directory.join(file)).map(Some);
    }
    let Some(feeder) = &invocation.piped_from else { return Ok(None) };
    let mut command = feeder.command(Toolchain::of(workbench, feeder)?.program);
    command.args(
        feeder.arguments().iter().filter(|word| *word != "-" || feeder.words.contains(&"-o".to_owned())),
    );
    if let Some(input) = piped_input(workbench, feeder)? {
        let path = workbench.new_directory()?.join("piped");
        std::fs::write(&path, input)?;
        command.arg(path);
    }
    let ran = workbench.runner.run(&mut command)?;
    if !ran.passed() {
        return refuse(format!("`{}`, which makes the input, {}", feeder.program(), ran.summary()));
    }
    Ok(Some(ran.stdout))
}

fn is_bitcode(input: &[u8]) -> bool {
    input.starts_with(b"BC\xC0\xDE") || input.starts_with(b"\xDE\xC0\x17\x0B")
}

/// For opt, llc and their like.
pub(super) fn of_an_ir_tool(
    workbench: &Workbench,
    toolchain: &Toolchain,
    invocation: &Invocation,
) -> Result<Start> {
    let writes = re!(
        r"^--?(?:o|pass-remarks-output|split-dwarf-output|info-output-file|stats-file|thin-link-bitcode-file|time-trace-file|ir-dump-directory)(=.*)?$"
    );
    let mut options: Vec<String> = Vec::new();
    let mut file = None;
    let mut missing = None;
    let arguments = invocation.expanded_arguments()?;
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        let is_plugin =
            options.last().is_some_and(|option| re!("^--?load(?:-pass-plugin)?$").is_match(option));
        if let Some(found) = writes.captures(word) {
            if found.get(1).is_none() {
                words.next();
            }
        } else if !word.starts_with('-')
            && !is_plugin
            && file.is_none()
            && invocation.directory.join(word).is_file()
        {
            file = Some(word);
        } else if word != "-" {
            if re!(r"^[^-].*\.(?:ll|bc|mir)$").is_match(word) {
                missing = Some(word);
            }
            options.push(invocation.anchored(word));
        }
    }
    let input = match (file, missing) {
        (Some(file), _) => read_file(&invocation.directory.join(file))?,
        (None, Some(missing)) => return refuse(format!("the input `{missing}` does not exist")),
        (None, None) => match piped_input(workbench, invocation)? {
            Some(input) => input,
            None => return refuse("the command names no input file; it must be clang, opt or llc with one"),
        },
    };
    let given = file.or(invocation.stdin.as_ref()).map_or("", |path| file_name(path));
    if toolchain.tool == Tool::Other && !re!(r"\.(?:ll|bc|mir)$").is_match(given) {
        return refuse(format!(
            "`{}` is not clang, opt or llc, and reads no file of IR",
            invocation.program()
        ));
    }
    let name = match given {
        _ if is_bitcode(&input) => "reduced.bc",
        _ if given.ends_with(".mir") => "reduced.mir",
        _ => "reduced.ll",
    };
    let original_lines = crate::directory::count_lines(&input);
    let case = Case {
        tool: toolchain.tool,
        program: toolchain.program.clone(),
        variables: invocation.variables.clone(),
        options,
        name: name.to_owned(),
        input,
    };
    let plain = PlainRuns::of(workbench, &case)?;
    require_its_files(&plain.fresh)?;
    let with_symbols = || case.run(&workbench.runner, workbench.scratch(), Manner::WithSymbols);
    let first = match plain.fatal_error() {
        Some(failure) => FirstRun::Crashed { failure: Box::new(failure), took: plain.fresh.took },
        None => first_run(workbench, with_symbols)?,
    };
    match first {
        FirstRun::Crashed { failure, took } => {
            let target = plain.confirm(workbench, &case, &failure)?;
            Ok(Start { case, failure: *failure, target, took, original_lines })
        }
        FirstRun::DidNotCrash(ran) => match plain.any_crash() {
            Some(failure) => only_sometimes(1, 2, &failure),
            None => Err(no_crash(&ran)),
        },
    }
}

/// Runs the compilations of a clang command, with their outputs in the scratch directory, up to the one that crashes.
pub(super) fn of_clang(
    workbench: &Workbench,
    toolchain: &Toolchain,
    invocation: &Invocation,
) -> Result<Start> {
    let outputs = workbench.new_directory()?;
    let mut first_error = None;
    let mut last = None;
    let mut has_other_jobs = false;
    for job in clang::jobs(workbench, toolchain, invocation)? {
        if !clang::is_cc1(&job) {
            has_other_jobs = true;
            continue;
        }
        let Some(compilation) = Compilation::of(&job, &invocation.directory) else {
            return refuse("clang's input must be a file");
        };
        // A later job may read a temporary file of this one.
        let output = match &compilation.output {
            Some(output) if Path::new(output).starts_with(workbench.scratch()) => output.into(),
            _ => outputs.join("output"),
        };
        let program =
            if clang::is_cc1(&invocation.words) { toolchain.program.clone() } else { job[0].clone().into() };
        let run = || {
            let mut command = invocation.command(&program);
            command.args(&compilation.options).arg(&compilation.input).arg("-o").arg(&output);
            workbench.runner.run(command.env_remove("LLVM_DISABLE_SYMBOLIZATION"))
        };
        match first_run(workbench, run)? {
            FirstRun::Crashed { failure, took } => {
                let original = read_file(&invocation.directory.join(&compilation.input))?;
                let case = Case {
                    tool: Tool::Clang,
                    program,
                    variables: invocation.variables.clone(),
                    options: compilation.options.clone(),
                    name: format!("reduced.{}", compilation.extension()),
                    input: original,
                };
                let original_lines = crate::directory::count_lines(&case.input);
                let case = self_contained(workbench, invocation, &compilation, case, &failure)?;
                let target = PlainRuns::of(workbench, &case)?.confirm(workbench, &case, &failure)?;
                return Ok(Start { case, failure: *failure, target, took, original_lines });
            }
            FirstRun::DidNotCrash(ran) if ran.passed() => last = Some(ran),
            FirstRun::DidNotCrash(ran) => first_error = first_error.or(Some(ran)),
        }
    }
    match first_error.or(last) {
        Some(ran) if !(ran.passed() && has_other_jobs) => Err(no_crash(&ran)),
        _ => Err(Error::NoCrash(
            "the command does not fail while it compiles. If its result is wrong, give --check COMMAND; \
             if the linker crashes, link with -Wl,--save-temps and reduce opt or llc on the bitcode that it leaves"
                .to_owned(),
        )),
    }
}

/// Gives the case a source that needs no headers, if that still crashes.
fn self_contained(
    workbench: &Workbench,
    invocation: &Invocation,
    compilation: &Compilation,
    mut case: Case,
    failure: &Failure,
) -> Result<Case> {
    let mut target = Target::of(failure);
    target.manner = Manner::WithSymbols;
    let mut anchored = Vec::new();
    for group in clang::groups(&case.options) {
        for (place, word) in group.iter().enumerate() {
            let is_folder = place == 1 && re!("^-(?:I|iquote|isystem|idirafter)$").is_match(&group[0]);
            let path = invocation.directory.join(word).to_string_lossy().into_owned();
            anchored.push(if is_folder { path } else { invocation.anchored(word) });
        }
    }
    case.options = clang::without(&anchored, re!("^-main-file-name$"));
    if case.is_ir() {
        return Ok(case);
    }
    for action in [&["-E", "-P"][..], &["-E", "-frewrite-includes"]] {
        let mut command = invocation.command(&case.program);
        command.args(clang::with_action(&compilation.options, action));
        command.args(["-disable-pragma-debug-crash", &compilation.input, "-o", "-"]);
        let ran = workbench.runner.run(&mut command)?;
        let mut preprocessed = case.with_input(ran.stdout);
        if action.contains(&"-P") {
            preprocessed.options = clang::without_preprocessor(&case.options);
        }
        if target.is_shown_by(&preprocessed, &workbench.runner, workbench.scratch())? {
            return Ok(preprocessed);
        }
    }
    workbench.note("The preprocessed source does not crash, so the input may still need its headers.");
    let folder = invocation.directory.join(&compilation.input).with_file_name("");
    Ok(case.and_options(&["-iquote", &folder.to_string_lossy()]))
}
