//! Which program a command runs, and where the other tools of its LLVM are.

use std::path::{Path, PathBuf};

use crate::error::{Result, refuse};
use crate::invocation::{Invocation, file_name};
use crate::workbench::Workbench;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tool {
    Clang,
    Opt,
    Llc,
    /// `whobroke gpu check`.
    GpuCheck,
    /// Another program that reads IR, such as a project's own `opt`.
    Other,
}

impl Tool {
    /// Goes by the program's name, as in `x86_64-linux-gnu-clang++-22`.
    pub fn named(program: &str) -> Self {
        let name = re!(r"(?:-[\d.]+)?(?:\.exe)?$").replace(file_name(program), "");
        match &*name {
            "opt" => Self::Opt,
            "llc" => Self::Llc,
            "hipcc" | "icx" | "icpx" => Self::Clang,
            _ if re!(r"clang(?:\+\+|-cl)?$").is_match(&name) => Self::Clang,
            _ => Self::Other,
        }
    }
}

pub(crate) struct Toolchain {
    /// The command's own program.
    pub program: PathBuf,
    pub tool: Tool,
    /// The line of `--version` that names it.
    pub version: String,
    /// The places of its sibling tools, best first.
    places: Vec<Place>,
}

struct Place {
    folder: PathBuf,
    /// What follows a tool's name, as in `llc-22`.
    suffix: String,
}

pub(crate) fn on_path(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
    std::path::absolute(found?).ok()
}

/// The file that a shell would run for the invocation.
pub(crate) fn program_of(invocation: &Invocation) -> Option<PathBuf> {
    let name = invocation.program();
    if !name.contains('/') {
        return on_path(name);
    }
    let path = std::path::absolute(invocation.directory.join(name)).ok()?;
    if path.is_file() { Some(path) } else { None }
}

impl Toolchain {
    pub fn of(workbench: &Workbench, invocation: &Invocation) -> Result<Self> {
        let name = invocation.program();
        let mut in_given = None;
        if let Some(folder) = &workbench.request.llvm
            && !name.contains('/')
            && folder.join(name).is_file()
        {
            in_given = Some(std::path::absolute(folder.join(name))?);
        }
        let Some(program) = in_given.or_else(|| program_of(invocation)) else {
            return refuse(format!("cannot find the program `{name}`"));
        };
        Self::at(workbench, program)
    }

    pub fn at(workbench: &Workbench, program: PathBuf) -> Result<Self> {
        let mut command = std::process::Command::new(&program);
        let about = workbench.runner.run(command.arg("--version").current_dir(workbench.scratch()))?.text();
        let line = about.lines().find(|line| re!("(?:clang|LLVM) version").is_match(line));
        let version = whobroke_triage::safe(line.unwrap_or("an unknown version").trim());
        let mut tool = Tool::named(&program.to_string_lossy());
        if tool == Tool::Other && version.contains("clang version") {
            tool = Tool::Clang;
        }

        let suffix =
            re!(r"version (\d+)").captures(&version).map_or(String::new(), |it| format!("-{}", &it[1]));
        let mut folders: Vec<PathBuf> = Vec::from_iter(workbench.request.llvm.clone());
        // A distribution's link leads to a directory in which all tools are of one version.
        folders.extend(program.canonicalize()?.parent().map(Path::to_owned));
        folders
            .extend(re!("(?m)^InstalledDir: (.+)$").captures(&about).map(|found| PathBuf::from(&found[1])));
        let mut places = Vec::new();
        for folder in folders {
            places.push(Place { folder: folder.clone(), suffix: suffix.clone() });
            places.push(Place { folder, suffix: String::new() });
        }
        for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
            places.push(Place { folder, suffix: suffix.clone() });
        }
        Ok(Self { program, tool, version, places })
    }

    /// A tool of the same LLVM.
    pub fn sibling(&self, name: &str) -> Option<PathBuf> {
        let mut paths = self.places.iter().map(|place| place.folder.join(format!("{name}{}", place.suffix)));
        std::path::absolute(paths.find(|path| path.is_file())?).ok()
    }

    /// A tool that is not under test, so that another LLVM's will do.
    pub fn helper(&self, name: &str) -> Option<PathBuf> {
        self.sibling(name).or_else(|| on_path(name))
    }

    pub fn required(&self, name: &str) -> Result<PathBuf> {
        match self.helper(name) {
            Some(path) => Ok(path),
            None => refuse(format!(
                "there is no {name} beside {} or on PATH; build it, or name its directory with --llvm BIN_DIR",
                self.program.display()
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_is_known_under_its_usual_names() {
        for name in
            ["clang", "/usr/bin/clang++-22", "x86_64-linux-gnu-clang", "amdclang++", r"C:\b\clang.exe"]
        {
            assert_eq!(Tool::named(name), Tool::Clang, "{name}");
        }
        assert_eq!(Tool::named("bin/opt-19"), Tool::Opt);
        assert_eq!(Tool::named("mlir-opt"), Tool::Other);
        assert_eq!(Tool::named("clang-tidy"), Tool::Other);
    }
}
