//! `whobroke filecheck` and `whobroke tools`: the commands that stand in for LLVM's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use whobroke_commands::NAMES;

use crate::output;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Passed {
    /// As LLVM's takes them; --help lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// If the command line is one of LLVM's commands, runs that and returns its exit code. clap would
/// not leave its arguments as they are.
pub fn run_as_called() -> Option<u8> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    if Path::new(words.first()?).file_name().is_some_and(|name| name == "lit" || name == "llvm-lit") {
        return Some(whobroke_lit::main("lit", words.split_off(1)));
    }
    if words.get(1).is_some_and(|word| word == "lit") && whobroke_commands::named(&words[0]).is_none() {
        return Some(whobroke_lit::main("lit", words.split_off(2)));
    }
    if words.get(1).is_some_and(|word| word == "filecheck") && whobroke_commands::named(&words[0]).is_none() {
        words.splice(..2, ["FileCheck".into()]);
    }
    Some(whobroke_commands::main(whobroke_commands::named(words.first()?)?, words))
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put FileCheck, not, count and split-file in a directory
    Install {
        /// It is made if need be
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Replace programs of these names that are not whobroke's
        #[arg(long)]
        force: bool,
    },
}

fn is_ours(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"whobroke").is_some())
}

/// A test that is running keeps the old file.
fn put(source: &Path, first: Option<&Path>, target: &Path) -> std::io::Result<()> {
    let make = |path: &Path| match first {
        Some(first) if fs::hard_link(first, path).is_ok() => Ok(()),
        _ => fs::copy(source, path).map(drop),
    };
    Ok(tempfile::Builder::new().make_in(target.parent().unwrap_or(target), make)?.persist(target)?)
}

pub fn run(Command::Install { directory, force }: Command) -> Result<()> {
    let own = std::env::current_exe()?;
    // It is missing where only `whobroke` was copied, which answers to these names too.
    let source = Some(own.with_file_name("whobroke-tools")).filter(|small| small.exists()).unwrap_or(own);
    let targets = NAMES.map(|name| directory.join(name));
    for target in &targets {
        ensure!(
            force || !target.exists() || is_ours(target),
            "{} is another program; --force replaces it",
            target.display()
        );
    }
    fs::create_dir_all(&directory).with_context(|| format!("cannot make {}", directory.display()))?;
    for (place, target) in targets.iter().enumerate() {
        put(&source, (place > 0).then_some(&targets[0]), target)
            .with_context(|| format!("cannot write {}", target.display()))?;
    }
    output::bytes(format!("Put {} in {}.\n", NAMES.join(", "), directory.display()).as_bytes())
}
