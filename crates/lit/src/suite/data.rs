//! `lit.toml` and `lit.local.toml`: a suite that needs no Python.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::{Config, Format, GoogleFormat, ShellFormat};
use crate::options::Options;
use crate::paths::{normal, text, which};
use crate::script::{Rules, Written, condition};

/// What tests get of the user's environment without asking.
#[rustfmt::skip]
const PASSED: [&str; 14] = [
    "HOME", "TERM", "TMPDIR", "LD_LIBRARY_PATH", "LIBRARY_PATH", "FILECHECK_OPTS", "GTEST_FILTER", "SOURCE_DATE_EPOCH",
    "LLVM_SYMBOLIZER_PATH", "ASAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS",
];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Shell,
    Bash,
    GoogleTest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    name: Option<String>,
    format: Option<Kind>,
    suffixes: Option<Vec<String>>,
    excludes: Vec<String>,
    source_root: Option<String>,
    exec_root: Option<String>,
    features: Vec<String>,
    requires: Option<String>,
    path: Vec<String>,
    tools: Vec<String>,
    pass_environment: Vec<String>,
    timeout: Option<u64>,
    retries: Option<u32>,
    pipefail: Option<bool>,
    params: BTreeMap<String, String>,
    environment: BTreeMap<String, String>,
    substitutions: BTreeMap<String, String>,
}

/// What a local file adds to, and cannot read back from its parent's config.
#[derive(Clone, Default)]
pub struct Inherited {
    params: BTreeMap<String, String>,
    substitutions: BTreeMap<String, String>,
    tools: BTreeSet<String>,
}

/// The longest goes first, so that `%cc` leaves `%cc1` alone, and none takes the start of one of lit's own.
fn rules(Inherited { substitutions, tools, .. }: &Inherited, search: &str) -> Result<Rules, String> {
    let mut pairs: Vec<_> = substitutions.iter().collect();
    pairs.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    let rule = |pattern: String, replacement: String| Written { pattern, replacement, has_groups: false };
    let mut rules = Vec::new();
    for (name, value) in pairs {
        if name.is_empty() {
            return Err("a substitution has no name".to_owned());
        }
        // A `%{name}` means itself, and REDEFINE: looks for it as it is.
        let mut pattern = fancy_regex::escape(name).replace(r"%\{", "%{").replace(r"\}", "}");
        let rests =
            ["%dbg(", "%basename_t", "%if ", "%else "].into_iter().filter_map(|own| own.strip_prefix(name));
        pattern.extend(rests.map(|rest| format!("(?!{})", fancy_regex::escape(rest))));
        rules.push(rule(pattern, value.clone()));
    }
    for tool in tools {
        let found = which(tool, search).ok_or_else(|| format!("the tool `{tool}` is not in {search}"))?;
        rules.push(rule(
            format!(r"(?<![-\w./%=]){}(?![-\w./+])", fancy_regex::escape(tool)),
            crate::pythonic::quote(&text(found)),
        ));
    }
    Ok(Rules::new(rules))
}

fn defaults(folder: &Path, options: &Options) -> Config {
    let search = options.path.iter().cloned().chain(std::env::var("PATH")).collect::<Vec<_>>().join(":");
    let passed = PASSED.iter().filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?)));
    let own = [("PATH", &*search), ("LLVM_DISABLE_CRASH_REPORT", "1")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    Config {
        name: text(folder.file_name().unwrap_or_default()),
        format: Format::Shell(ShellFormat::default()),
        environment: Arc::new(passed.chain(own).collect()),
        features: Arc::new(vec![format!("system-{}", std::env::consts::OS.replace("macos", "darwin"))]),
        pipefail: true,
        ..Config::default()
    }
}

/// Replaces each `${NAME}` by that parameter.
fn fill(mut rest: &str, parameter: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut out = String::new();
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, it)| Some((before, it.split_once('}')?)))
    {
        out += before;
        out += &parameter(name).ok_or_else(|| {
            format!("`${{{name}}}` has no value; give it -D{name}=VALUE, or a default under [params]")
        })?;
        rest = after;
    }
    Ok(out + rest)
}

/// The error lacks the file's name.
pub fn load(path: &Path, parent: Option<&Config>, options: &Options) -> Result<Config, String> {
    let source = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let file: File = toml::from_str(&source).map_err(|error| error.to_string())?;
    let folder = path.parent().unwrap_or(path);
    if parent.is_some() && (file.name.is_some() || file.source_root.is_some() || file.exec_root.is_some()) {
        return Err("only a suite's own lit.toml can have `name`, `source_root` and `exec_root`".to_owned());
    }
    let mut inherited = parent.map(|parent| (*parent.inherited).clone()).unwrap_or_default();
    let lookup = |params: &BTreeMap<String, String>, name: &str| {
        options.params.get(name).or(params.get(name)).cloned().or((name == "here").then(|| text(folder)))
    };
    let defaults_here: Vec<_> = (file.params.iter())
        .map(|(name, value)| Ok((name.clone(), fill(value, |name| lookup(&inherited.params, name))?)))
        .collect::<Result<_, String>>()?;
    inherited.params.extend(defaults_here);
    let fill = |value: &String| fill(value, |name| lookup(&inherited.params, name));
    let place = |value: &String| fill(value).map(|value| normal(&folder.join(value)));
    let mut config = Config {
        id: None,
        file: path.to_owned(),
        ..parent.cloned().unwrap_or_else(|| defaults(folder, options))
    };
    config.name = file.name.clone().unwrap_or(config.name);
    (config.source_root, config.exec_root) =
        (file.source_root.as_ref().map(place).transpose()?, file.exec_root.as_ref().map(place).transpose()?);
    config.suffixes = file.suffixes.clone().unwrap_or(config.suffixes);
    if config.suffixes.is_empty() && parent.is_none() {
        return Err("`suffixes` must say which files are tests, as in suffixes = [\".ll\"]".to_owned());
    }
    config.format = match (&file.format, config.format) {
        (Some(Kind::GoogleTest), _) | (None, Format::Google(_)) => {
            let directories = vec![String::new()];
            Format::Google(GoogleFormat {
                directories,
                suffixes: config.suffixes.clone(),
                prefixes: Vec::new(),
                run_under: Vec::new(),
            })
        }
        (Some(kind), _) => {
            Format::Shell(ShellFormat { external: matches!(kind, Kind::Bash), ..ShellFormat::default() })
        }
        (None, inherited) => inherited,
    };
    config.excludes.extend(file.excludes.iter().cloned());
    config.timeout = file.timeout.unwrap_or(config.timeout);
    config.retries = file.retries.map(i64::from).or(config.retries);
    config.pipefail = file.pipefail.unwrap_or(config.pipefail);

    let features = Arc::make_mut(&mut config.features);
    for feature in &file.features {
        features
            .extend(fill(feature)?.split([' ', ',', ';']).filter(|name| !name.is_empty()).map(str::to_owned));
    }
    features.sort();
    if let Some(requirement) = &file.requires {
        config.unsupported |= !condition::holds(requirement, &config.features)
            .map_err(|error| format!("in `requires`: {error}"))?;
    }

    let environment = Arc::make_mut(&mut config.environment);
    environment.extend(
        file.pass_environment.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))),
    );
    for (name, value) in &file.environment {
        environment.insert(name.clone(), fill(value)?);
    }
    let folders: Vec<PathBuf> = file.path.iter().map(place).collect::<Result<_, _>>()?;
    let search =
        folders.iter().map(text).chain(environment.get("PATH").cloned()).collect::<Vec<_>>().join(":");
    environment.insert("PATH".to_owned(), search.clone());

    for (name, value) in &file.substitutions {
        inherited.substitutions.insert(name.clone(), fill(value)?);
    }
    inherited.tools.extend(file.tools.iter().cloned());
    Ok(Config { rules: Arc::new(rules(&inherited, &search)?), inherited: Arc::new(inherited), ..config })
}
