//! Reads the password or cookie that a command signs in with.

use std::path::Path;

use anyhow::{Context, Result, bail};

/// Reads the secret in the file, or else in the variable, without what an editor may have added.
pub fn read_secret(file: Option<&Path>, variable: &str) -> Result<String> {
    let text = match file {
        Some(path) => {
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => std::env::var(variable).unwrap_or_default(),
    };
    let secret = text.trim_start_matches('\u{feff}').trim();
    if !secret.is_empty() {
        return Ok(secret.to_owned());
    }
    match file {
        Some(path) => bail!("there is no password in {}", path.display()),
        None => bail!("there is no password; put it in a file for --password-file, or set {variable}"),
    }
}
