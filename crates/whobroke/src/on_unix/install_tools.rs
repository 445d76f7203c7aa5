//! `whobroke tools install`: puts the commands that stand in for LLVM's in a directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use whobroke_commands::NAMES;

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put FileCheck, not, count, split-file, lit and llvm-lit in a directory
    Install {
        /// It is made if need be
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Replace programs of these names that are not whobroke's
        #[arg(long)]
        force: bool,
    },
}

/// Whether we installed the file. Both of our executables, and our `llvm-lit`, contain these words.
fn is_ours(path: &Path) -> bool {
    const WORDS: &[u8] = b"`whobroke tools install DIR` installs";
    fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, WORDS).is_some())
}

/// Makes the file under a temporary name and renames it, so that a test that is running keeps the old one.
fn replace_file(target: &Path, make: impl FnMut(&Path) -> std::io::Result<()>) -> Result<()> {
    let made = tempfile::Builder::new().make_in(target.parent().unwrap_or(target), make);
    made.and_then(|made| Ok(made.persist(target)?))
        .with_context(|| format!("cannot write {}", target.display()))
}

/// Copies `program` to the first of the `NAMES`, and links the others to that where it can. `program` itself
/// is linked to only if it is one of our copies.
fn install_commands(directory: &Path, program: &Path, is_our_copy: bool) -> Result<()> {
    let mut source = program.to_owned();
    let mut may_link = is_our_copy;
    for target in NAMES.map(|name| directory.join(name)) {
        replace_file(&target, |path| {
            if may_link && fs::hard_link(&source, path).is_ok() {
                return Ok(());
            }
            fs::copy(&source, path).map(drop)
        })?;
        source = target;
        may_link = true;
    }
    Ok(())
}

pub fn run(command: Command) -> Result<()> {
    let Command::Install { directory, force } = command;
    let own = std::env::current_exe()?;
    let names = [&NAMES[..], &["lit", "llvm-lit"]].concat();
    let script = directory.join("llvm-lit");
    let has_cmake_script = whobroke_lit::is_cmakes_script(&script);
    for target in names.iter().map(|name| directory.join(name)) {
        ensure!(
            force || !target.exists() || is_ours(&target) || (target == script && has_cmake_script),
            "{} is another program; --force replaces it",
            target.display()
        );
    }
    fs::create_dir_all(&directory).with_context(|| format!("cannot make {}", directory.display()))?;
    let lit = directory.join("lit");
    replace_file(&lit, |path| fs::copy(&own, path).map(drop))?;
    let small = own.with_file_name("whobroke-tools");
    if small.exists() {
        install_commands(&directory, &small, false)?;
    } else {
        // Only `whobroke` was copied to this machine, and it answers to these names too.
        install_commands(&directory, &lit, true)?;
    }
    if has_cmake_script {
        replace_file(&directory.join("llvm-lit.py"), |path| fs::copy(&script, path).map(drop))?;
    }
    replace_file(&script, |path| {
        fs::write(path, whobroke_lit::LLVM_LIT)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))
    })?;
    let kept = if has_cmake_script { " CMake's llvm-lit is now llvm-lit.py." } else { "" };
    output::bytes(format!("Put {} in {}.{kept}\n", names.join(", "), directory.display()).as_bytes())
}
