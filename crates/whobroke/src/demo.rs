//! `whobroke demo`: makes a real repository, a constant folder in C with one bad optimisation, and
//! runs the usual pipeline on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use whobroke_farm::{Config, Request};

use crate::output::{Found, Style};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    style: Style,
    /// Make the repository and its history in this new directory [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

enum Change {
    /// Adds a function: its name and its body.
    Fold(&'static str, &'static str),
    /// Adds a test: the arguments of `CHECK`.
    Test(&'static str),
    Replace(&'static str, &'static str),
    Readme(&'static str),
}

use Change::{Fold, Readme, Replace, Test};

#[rustfmt::skip]
const HISTORY: &[(&str, &[Change])] = &[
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

/// The demo succeeds if it finds a culprit, so it exits 0.
pub async fn run(args: Args) -> Result<Found> {
    Command::new("cc").arg("--version").output().context("the demo needs a C compiler named `cc`")?;
    let folder = match args.dir {
        Some(folder) => std::path::absolute(folder)?,
        None => tempfile::Builder::new().prefix("whobroke-demo-").tempdir()?.keep(),
    };
    let repository = folder.join("fold");
    ensure!(!repository.exists(), "{} exists already; give --dir a new directory", repository.display());
    make_repository(&repository).with_context(|| format!("cannot make {}", repository.display()))?;
    let since = format!("HEAD~{}", HISTORY.len() - 1);
    eprintln!(
        "Made {} with {} commits. In it:\n$ whobroke run --since {since} --state ../state\n",
        repository.display(),
        HISTORY.len()
    );
    let config = Config::load(&repository, None, &[]).await?;
    let request = Request { state: folder.join("state"), since: Some(since), ..Request::default() };
    let report = crate::run::judge(&config, &request, &args.style).await?;
    if !report.failures.iter().any(|failure| failure.verdict.judgement.culprit().is_some()) {
        bail!("the demo found no culprit; the report above says why");
    }
    Ok(Found::Nothing)
}

fn make_repository(path: &Path) -> Result<()> {
    fs::create_dir_all(path.join("src"))?;
    fs::create_dir_all(path.join("tests"))?;
    fs::write(path.join("whobroke.toml"), include_str!("../demo/whobroke.toml"))?;
    git(path, &["init", "--quiet", "--initial-branch=main"])?;
    let (mut header, mut source, mut readme) =
        (String::new(), "#include \"fold.h\"\n".to_owned(), "# fold\n\n".to_owned());
    let mut tests = include_str!("../demo/tests.c").to_owned();
    for (subject, changes) in HISTORY {
        for change in *changes {
            match change {
                Fold(name, body) => {
                    header += &format!("long fold_{name}(long a, long b);\n");
                    source += &format!("\nlong fold_{name}(long a, long b) {{ return {body}; }}\n");
                }
                Test(arguments) => {
                    tests = tests
                        .replace("  return failures", &format!("  CHECK({arguments});\n  return failures"))
                }
                Replace(old, new) => source = source.replace(old, new),
                Readme(text) => readme += text,
            }
        }
        for (name, text) in [
            ("src/fold.h", &header),
            ("src/fold.c", &source),
            ("tests/fold_test.c", &tests),
            ("README.md", &readme),
        ] {
            fs::write(path.join(name), text)?;
        }
        git(path, &["add", "."])?;
        git(path, &["commit", "--quiet", "--message", subject])?;
    }
    Ok(())
}

/// The user's identity, hooks and signing key have no part in this repository.
fn git(path: &Path, arguments: &[&str]) -> Result<()> {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    git.current_dir(path).args(["-c", "user.name=Demo author", "-c", "user.email=demo@example.invalid"]);
    let output = git.args(arguments).output().context("the demo needs git")?;
    ensure!(
        output.status.success(),
        "git {} failed: {}",
        arguments[0],
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
