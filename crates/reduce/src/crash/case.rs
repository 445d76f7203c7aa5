//! One tool with its options and its input, which can be run in any directory.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Result;
use crate::invocation::set_variables;
use crate::runner::{Ran, Runner};
use crate::toolchain::Tool;

/// How a case is run. On a small input each is several times slower than the one before.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// As a fork, where that is possible. All forks of a tool have one address layout.
    Forked,
    Fresh,
    /// As a fresh process whose stack dump has symbols.
    WithSymbols,
}

#[derive(Clone)]
pub(super) struct Case {
    pub tool: Tool,
    pub program: PathBuf,
    pub variables: Vec<String>,
    /// They name no input and no output, and their paths are absolute.
    pub options: Vec<String>,
    /// The input's file name.
    pub name: String,
    pub input: Vec<u8>,
}

impl Case {
    pub fn with_input(&self, input: Vec<u8>) -> Self {
        Self { input, ..self.with_options(self.options.clone()) }
    }

    pub fn with_options(&self, options: Vec<String>) -> Self {
        Self { options, ..self.clone() }
    }

    pub fn and_options(&self, more: &[&str]) -> Self {
        self.with_options(
            self.options.iter().cloned().chain(more.iter().map(|word| (*word).to_owned())).collect(),
        )
    }

    pub fn extension(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub fn is_ir(&self) -> bool {
        ["ll", "bc", "mir"].contains(&self.extension())
    }

    /// The arguments that run it on the file `input`, and throw the output away.
    pub fn arguments(&self, input: &str) -> Vec<String> {
        let mut arguments = self.options.clone();
        arguments.push(input.to_owned());
        let has_no_output = self.options.iter().any(|option| option == "-disable-output" || option == "-o");
        if self.tool != Tool::GpuCheck && self.tool != Tool::Other && !has_no_output {
            arguments.extend(["-o".to_owned(), "/dev/null".to_owned()]);
        }
        arguments
    }

    /// Runs it in a new directory under `scratch`.
    pub fn run(&self, runner: &Runner, scratch: &Path, manner: Manner) -> Result<Ran> {
        let directory = tempfile::tempdir_in(scratch)?;
        std::fs::write(directory.path().join(&self.name), &self.input)?;
        let mut command = Command::new(&self.program);
        command.args(self.arguments(&self.name)).current_dir(&directory).env("TMPDIR", directory.path());
        set_variables(&mut command, &self.variables);
        if manner == Manner::WithSymbols {
            command.env_remove("LLVM_DISABLE_SYMBOLIZATION");
        } else {
            command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        }
        if manner == Manner::Forked { runner.run_forked(&mut command) } else { runner.run(&mut command) }
    }

    /// What it writes to standard output with these further options, if it passes.
    pub fn output(&self, runner: &Runner, scratch: &Path, more: &[&str]) -> Result<Option<Vec<u8>>> {
        let ran = self.and_options(more).and_options(&["-o", "-"]).run(runner, scratch, Manner::Forked)?;
        Ok(if ran.passed() { Some(ran.stdout) } else { None })
    }
}
