//! The demo's repository: a constant folder in C, and its commits.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub enum Change {
    /// Adds a function: its name and its body.
    Fold(&'static str, &'static str),
    /// Adds a test: the arguments of `CHECK`.
    Test(&'static str),
    Replace(&'static str, &'static str),
    Readme(&'static str),
    /// Says in the message that it reverts the commit with this subject.
    Reverts(&'static str),
}

use Change::{Fold, Readme, Replace, Reverts, Test};

pub struct Commit {
    pub subject: &'static str,
    changes: &'static [Change],
}

const fn commit(subject: &'static str, changes: &'static [Change]) -> Commit {
    Commit { subject, changes }
}

/// The seventh commit breaks a test.
#[rustfmt::skip]
pub const HISTORY: &[Commit] = &[
    commit("Fold additions", &[Fold("add", "a + b")]),
    commit("Fold subtractions", &[Fold("sub", "a - b"), Test(r#""sub", fold_sub(2, 3), -1"#)]),
    commit("Fold divisions", &[Fold("div", "a / b"), Test(r#""div", fold_div(7, 2), 3"#)]),
    commit("Test that division rounds towards zero", &[Test(r#""div_negative", fold_div(-7, 2), -3"#)]),
    commit("Describe the project", &[Readme("A constant folder for a small compiler.\n")]),
    commit("Fold multiplications", &[Fold("mul", "a * b"), Test(r#""mul", fold_mul(-4, 3), -12"#)]),
    commit("Divide by two with a shift", &[Replace("a / b", "b == 2 ? a >> 1 : a / b")]),
    commit("Fold remainders", &[Fold("rem", "a % b"), Test(r#""rem", fold_rem(7, 4), 3"#)]),
    commit("Fold bitwise and", &[Fold("and", "a & b"), Test(r#""and", fold_and(6, 3), 2"#)]),
    commit("Multiply by zero early", &[Replace("a * b", "b == 0 ? 0 : a * b")]),
    commit("Fold minimums", &[Fold("min", "a < b ? a : b"), Test(r#""min", fold_min(6, 3), 3"#)]),
    commit("Say how to run the tests", &[Readme("\nRun `whobroke run` to test it.\n")]),
];

/// What follows `HISTORY` on the farm: the culprit's revert and its re-land, and then a breakage that
/// nobody fixes.
#[rustfmt::skip]
pub const SEQUEL: &[Commit] = &[
    commit("Revert \"Divide by two with a shift\"", &[Replace("b == 2 ? a >> 1 : a / b", "a / b"), Reverts("Divide by two with a shift")]),
    commit("Fold maximums", &[Fold("max", "a > b ? a : b"), Test(r#""max", fold_max(-6, 3), 3"#)]),
    commit("Reland \"Divide by two with a shift\"", &[Replace("a / b", "b == 2 && a >= 0 ? a >> 1 : a / b")]),
    commit("Fold bitwise or", &[Fold("or", "a | b"), Test(r#""or", fold_or(6, 3), 7"#)]),
    commit("Fold exclusive or", &[Fold("xor", "a ^ b"), Test(r#""xor", fold_xor(6, 3), 5"#)]),
    commit("Fold left shifts", &[Fold("shl", "a << b"), Test(r#""shl", fold_shl(3, 2), 12"#)]),
    commit("Compare without a sign check in fold_max", &[Replace("a > b ? a : b", "(unsigned long)a > (unsigned long)b ? a : b")]),
    commit("Fold equality", &[Fold("eq", "a == b"), Test(r#""eq", fold_eq(3, 3), 1"#)]),
    commit("Fold inequality", &[Fold("ne", "a != b"), Test(r#""ne", fold_ne(3, 3), 0"#)]),
    commit("Fold less-than", &[Fold("lt", "a < b"), Test(r#""lt", fold_lt(2, 3), 1"#)]),
    commit("Fold greater-than", &[Fold("gt", "a > b"), Test(r#""gt", fold_gt(2, 3), 0"#)]),
];

pub struct Repository {
    path: PathBuf,
    header: String,
    source: String,
    tests: String,
    readme: String,
}

impl Repository {
    /// Makes a repository without commits. `files` gives the name and the text of further files for the
    /// first commit.
    pub fn make(path: &Path, files: &[(&str, &str)]) -> Result<Self> {
        fs::create_dir_all(path.join("src"))?;
        fs::create_dir_all(path.join("tests"))?;
        for (name, text) in files {
            fs::write(path.join(name), text)?;
        }
        let repository = Self {
            path: path.to_owned(),
            header: String::new(),
            source: "#include \"fold.h\"\n".to_owned(),
            tests: include_str!("../../../demo/tests.c").to_owned(),
            readme: "# fold\n\n".to_owned(),
        };
        repository.git(&["init", "--quiet", "--initial-branch=main"])?;
        Ok(repository)
    }

    /// Makes the commits, and returns the hash of the last. `main` moves once, as in a push.
    pub fn land(&mut self, commits: &[Commit]) -> Result<String> {
        self.git(&["checkout", "--quiet", "-B", "work"])?;
        for commit in commits {
            self.commit(commit)?;
        }
        self.git(&["checkout", "--quiet", "-B", "main"])?;
        self.git(&["branch", "--quiet", "--delete", "work"])?;
        self.git(&["rev-parse", "HEAD"])
    }

    fn commit(&mut self, commit: &Commit) -> Result<()> {
        let mut message = commit.subject.to_owned();
        for change in commit.changes {
            match change {
                Fold(name, body) => {
                    self.header += &format!("long fold_{name}(long a, long b);\n");
                    self.source += &format!("\nlong fold_{name}(long a, long b) {{ return {body}; }}\n");
                }
                Test(arguments) => {
                    let last = "  return failures";
                    self.tests = self.tests.replace(last, &format!("  CHECK({arguments});\n{last}"));
                }
                Replace(old, new) => self.source = self.source.replace(old, new),
                Readme(text) => self.readme += text,
                Reverts(subject) => {
                    let hash = self.git(&["rev-parse", &format!("HEAD^{{/^{subject}}}")])?;
                    message += &format!("\n\nThis reverts commit {hash}.");
                }
            }
        }
        for (name, text) in [
            ("src/fold.h", &self.header),
            ("src/fold.c", &self.source),
            ("tests/fold_test.c", &self.tests),
            ("README.md", &self.readme),
        ] {
            fs::write(self.path.join(name), text)?;
        }
        self.git(&["add", "."])?;
        self.git(&["commit", "--quiet", "--message", &message]).map(drop)
    }

    /// Runs git. The user's identity, hooks and signing key have no part in this repository.
    fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.current_dir(&self.path).args([
            "-c",
            "user.name=Demo author",
            "-c",
            "user.email=demo@example.invalid",
        ]);
        let output = git.args(arguments).output().context("the demo needs git")?;
        ensure!(
            output.status.success(),
            "git {} failed: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

/// Makes a project that has `../fold` as a submodule, and bumps it from `old` to `new` together with another change.
/// Returns how many commits it has.
pub fn make_downstream(path: &Path, old: &str, new: &str) -> Result<usize> {
    let config = include_str!("../../../demo/downstream.toml");
    let modules = "[submodule \"fold\"]\n\tpath = fold\n\turl = ../fold\n";
    let project = Repository::make(path, &[("whobroke.toml", config), (".gitmodules", modules)])?;
    fs::create_dir(path.join("fold"))?;
    let history =
        [("Use fold", old), ("Describe the compiler", old), ("Bump fold", new), ("Add release notes", new)];
    for (subject, pin) in history {
        fs::write(path.join("NEWS"), subject)?;
        project.git(&["add", "NEWS", "whobroke.toml", ".gitmodules"])?;
        project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{pin},fold")])?;
        project.git(&["commit", "--quiet", "--message", subject])?;
    }
    Ok(history.len())
}
