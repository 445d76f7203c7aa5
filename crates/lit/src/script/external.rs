//! Runs a test's commands as a script for bash.

use std::io;
use std::path::{Path, PathBuf};

use super::{Command, Job};
use crate::paths::{text, which};
use crate::pythonic::quote;
use crate::shell::{Run, State};

fn read_files(command: &str) -> String {
    let (mut out, mut checks, mut rest) = (String::new(), String::new(), command);
    while let Some((before, (name, after))) =
        rest.split_once("%{readfile:").and_then(|(before, it)| Some((before, it.split_once('}')?)))
    {
        out += &format!("{before}$(cat {})", quote(name));
        checks += &format!(" && test -e {name}");
        rest = after;
    }
    out + rest + &checks
}

/// Each command says where it is from, and then bash traces it.
fn traced(Command { origin, text }: &Command, version: u32) -> String {
    let (command, origin) = (read_files(text), quote(origin));
    let shown = quote(command.trim_start());
    let (said, run) = match command.as_str() {
        "" => (format!("{origin} has no command after substitutions"), String::new()),
        _ if version < 21 => (format!("{origin}: {shown}"), format!(" && {{ {command}; }}")),
        _ => (format!("{shown} \\# {origin}"), format!(" && {{ {command}; }}")),
    };
    format!("{{ {{ set +x; }} 2>/dev/null && echo {said} >&2 && {{ set -x; }} 2>/dev/null{run}; }}")
}

pub fn run(job: &Job, commands: &[Command], state: &State, scratch: &Path) -> io::Result<Run> {
    let settings = job.settings;
    // macOS drops these on the way to its shell.
    let exports = state.environment.iter().filter(|(name, _)| name.starts_with("DYLD_"));
    let mut script = String::from(if job.test.config.pipefail { "set -o pipefail;" } else { "" });
    script.extend(exports.map(|(name, value)| format!("export {name}={};", quote(value))));
    let lines: Vec<String> = commands.iter().map(|command| traced(command, settings.version)).collect();
    let path = format!("{}.script", scratch.display());
    std::fs::write(&path, format!("{script}set -x;{}\n", lines.join(" &&\n")))?;
    let search =
        settings.options.path.iter().cloned().chain(std::env::var("PATH")).collect::<Vec<_>>().join(":");
    let bash =
        settings.bash.clone().or_else(|| which("bash", &search)).unwrap_or_else(|| PathBuf::from("/bin/sh"));
    let words = [settings.options.valgrind_words(), vec![text(bash), path.clone()]].concat();
    let (code, [output, errors]) = job.family.run(&words, &state.directory, &state.environment, false)?;
    let paste = format!(
        "(cd {} && PATH={} bash {})",
        quote(&text(&state.directory)),
        quote(state.environment.get("PATH").map_or("", |it| it)),
        quote(&path)
    );
    let words = commands
        .iter()
        .flat_map(|command| command.text.split([' ', '=', '<', '"', '\'']))
        .filter(|_| settings.watches);
    let search = state.environment.get("PATH").map_or("", String::as_str);
    let used = words.filter_map(|word| which(word, search)).collect();
    Ok(Run { code, output, errors, paste: Some(paste), mismatch: None, used })
}
