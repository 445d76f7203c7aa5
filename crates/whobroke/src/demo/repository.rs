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

/// A subject and what it changes.
pub type Commit = (&'static str, &'static [Change]);

/// The seventh breaks a test.
#[rustfmt::skip]
pub const HISTORY: &[Commit] = &[
    ("Fold additions", &[Fold("add", "a + b")]),
    ("Fold subtractions", &[Fold("sub", "a - b"), Test(r#""sub", fold_sub(2, 3), -1"#)]),
    ("Fold divisions", &[Fold("div", "a / b"), Test(r#""div", fold_div(7, 2), 3"#)]),
    ("Test that division rounds towards zero", &[Test(r#""div_negative", fold_div(-7, 2), -3"#)]),
    ("Describe the project", &[Readme("A constant folder for a small compiler.\n")]),
    ("Fold multiplications", &[Fold("mul", "a * b"), Test(r#""mul", fold_mul(-4, 3), -12"#)]),
    ("Divide by two with a shift", &[Replace("a / b", "b == 2 ? a >> 1 : a / b")]),
    ("Fold remainders", &[Fold("rem", "a % b"), Test(r#""rem", fold_rem(7, 4), 3"#)]),
    ("Fold bitwise and", &[Fold("and", "a & b"), Test(r#""and", fold_and(6, 3), 2"#)]),
    ("Multiply by zero early", &[Replace("a * b", "b == 0 ? 0 : a * b")]),
    ("Fold minimums", &[Fold("min", "a < b ? a : b"), Test(r#""min", fold_min(6, 3), 3"#)]),
    ("Say how to run the tests", &[Readme("\nRun `whobroke run` to test it.\n")]),
];

/// Its revert and its re-land, and then a breakage that nobody fixes.
#[rustfmt::skip]
pub const SEQUEL: &[Commit] = &[
    ("Revert \"Divide by two with a shift\"", &[Replace("b == 2 ? a >> 1 : a / b", "a / b"), Reverts("Divide by two with a shift")]),
    ("Fold maximums", &[Fold("max", "a > b ? a : b"), Test(r#""max", fold_max(-6, 3), 3"#)]),
    ("Reland \"Divide by two with a shift\"", &[Replace("a / b", "b == 2 && a >= 0 ? a >> 1 : a / b")]),
    ("Fold bitwise or", &[Fold("or", "a | b"), Test(r#""or", fold_or(6, 3), 7"#)]),
    ("Fold exclusive or", &[Fold("xor", "a ^ b"), Test(r#""xor", fold_xor(6, 3), 5"#)]),
    ("Fold left shifts", &[Fold("shl", "a << b"), Test(r#""shl", fold_shl(3, 2), 12"#)]),
    ("Compare without a sign check in fold_max", &[Replace("a > b ? a : b", "(unsigned long)a > (unsigned long)b ? a : b")]),
    ("Fold equality", &[Fold("eq", "a == b"), Test(r#""eq", fold_eq(3, 3), 1"#)]),
    ("Fold inequality", &[Fold("ne", "a != b"), Test(r#""ne", fold_ne(3, 3), 0"#)]),
    ("Fold less-than", &[Fold("lt", "a < b"), Test(r#""lt", fold_lt(2, 3), 1"#)]),
    ("Fold greater-than", &[Fold("gt", "a > b"), Test(r#""gt", fold_gt(2, 3), 0"#)]),
];

pub struct Repository {
    path: PathBuf,
    header: String,
    source: String,
    tests: String,
    readme: String,
}

impl Repository {
    /// It starts with these files besides.
    pub fn make(path: &Path, files: &[(&str, &str)]) -> Result<Self> {
        fs::create_dir_all(path.join("src"))?;
        fs::create_dir_all(path.join("tests"))?;
        files.iter().try_for_each(|(name, text)| fs::write(path.join(name), text))?;
        let repository = Self {
            path: path.to_owned(),
            header: String::new(),
            source: "#include \"fold.h\"\n".to_owned(),
            tests: include_str!("../../demo/tests.c").to_owned(),
            readme: "# fold\n\n".to_owned(),
        };
        repository.git(&["init", "--quiet", "--initial-branch=main"])?;
        Ok(repository)
    }

    /// Returns the hash of the last. `main` moves once, as in a push.
    pub fn land(&mut self, commits: &[Commit]) -> Result<String> {
        self.git(&["checkout", "--quiet", "-B", "work"])?;
        commits.iter().try_for_each(|commit| self.commit(commit))?;
        self.git(&["checkout", "--quiet", "-B", "main"])?;
        self.git(&["branch", "--quiet", "--delete", "work"])?;
        self.git(&["rev-parse", "HEAD"])
    }

    fn commit(&mut self, (subject, changes): &Commit) -> Result<()> {
        let mut message = (*subject).to_owned();
        for change in *changes {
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

    /// The user's identity, hooks and signing key have no part in this repository.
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
