//! A pipeline as a line for a person's own shell.

use super::State;
use super::syntax::{Simple, Word};
use crate::paths::text;
use crate::pythonic::quote;
use crate::settings::Settings;

/// They say nothing about a failure, or would hide a crash's stack.
const LEFT_OUT: [&str; 3] =
    ["LIT_CURRENT_TESTCASE", "LLVM_DISABLE_CRASH_REPORT", "LLVM_DISABLE_SYMBOLIZATION"];

pub fn command(pipeline: &[Simple], state: &State, pipefail: bool, settings: &Settings) -> String {
    let word = |word: &Word| state.expand(word).iter().map(|path| quote(path)).collect::<Vec<_>>().join(" ");
    let simple = |simple: &Simple| {
        let redirects = simple.redirects.iter().map(|redirect| {
            let descriptor = redirect.descriptor.map(|number| number.to_string()).unwrap_or_default();
            format!("{descriptor}{}{}", redirect.operator, word(&redirect.target))
        });
        let words = simple.words.iter().map(|it| if it.text == "!" { it.text.clone() } else { word(it) });
        words.chain(redirects).collect::<Vec<_>>().join(" ")
    };
    let assignment = |(name, value): (&String, &String)| {
        let own = std::env::var(name).ok();
        let is_left_out = LEFT_OUT.contains(&name.as_str()) || settings.scratch.contains_key(name);
        let prefix = own.as_ref().and_then(|own| value.strip_suffix(own)).filter(|_| name == "PATH");
        (!is_left_out && own.as_ref() != Some(value)).then(|| match prefix {
            Some(prefix) => format!("PATH={}\"$PATH\"", quote(prefix)),
            None => quote(&format!("{name}={value}")),
        })
    };
    let assignments: Vec<String> = state.environment.iter().filter_map(assignment).collect();
    let steps = [
        Some(format!("cd {}", quote(&text(&state.directory)))),
        (!assignments.is_empty()).then(|| format!("export {}", assignments.join(" "))),
        (pipefail && pipeline.len() > 1).then(|| "set -o pipefail".to_owned()),
        Some(pipeline.iter().map(simple).collect::<Vec<_>>().join(" | ")),
    ];
    format!("({})", steps.into_iter().flatten().collect::<Vec<_>>().join(" && "))
}
