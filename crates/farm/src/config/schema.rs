//! The keys of `whobroke.toml`. Each is public, so none may be renamed or removed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;
use whobroke_model::Signature;

use super::delivery::{ForgeConfig, MailConfig};

/// LLVM's lab allows a step this much silence.
const DEFAULT_SILENCE: Duration = Duration::from_secs(1200);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    #[serde(default)]
    pub project: Project,
    #[serde(default)]
    pub blame: Blame,
    pub forge: Option<ForgeConfig>,
    pub mail: Option<MailConfig>,
    #[serde(default, rename = "server")]
    _server: Server,
    #[serde(default)]
    pub worker: Vec<Worker>,
    #[serde(default)]
    pub builder: Vec<Builder>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Project {
    pub repo: Option<Spanned<String>>,
    #[serde(default)]
    pub branches: Vec<String>,
    #[serde(rename = "poll")]
    _poll: Option<Limit>,
    #[serde(default)]
    pub rules: Vec<Spanned<PathBuf>>,
    /// Where others can read a build's log, with `{builder}` and `{build}` in it.
    pub link: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Blame {
    pub budget: Option<usize>,
    pub confidence: Option<Spanned<f64>>,
}

/// `run` accepts what only a server uses, so that one file can serve both.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    #[serde(rename = "http")]
    _http: Option<String>,
    #[serde(rename = "buildbot_workers")]
    _buildbot_workers: Option<String>,
}

pub(crate) type Environment = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Worker {
    pub name: Spanned<String>,
    pub password_env: Option<String>,
    /// Who is mailed about its infrastructure failures.
    pub owner: Option<Spanned<String>>,
    /// It is a share of this machine, such as one of its GPUs.
    #[serde(default)]
    pub local: bool,
    #[serde(default)]
    pub env: Environment,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Builder {
    pub name: Spanned<String>,
    #[serde(default)]
    pub workers: Vec<Spanned<String>>,
    #[serde(default)]
    pub projects: Vec<String>,
    #[serde(default)]
    pub env: Environment,
    #[serde(default)]
    pub step: Vec<StepConfig>,
    /// It sends nothing.
    #[serde(default)]
    pub silent: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepConfig {
    pub name: Spanned<String>,
    pub run: Spanned<Command>,
    /// A shell command that runs only the tests in `"$@"`.
    pub rerun: Option<String>,
    /// Globs for lit's JSON and for JUnit XML, from the working directory.
    #[serde(default)]
    pub results: Vec<String>,
    pub workdir: Option<Spanned<PathBuf>>,
    #[serde(default)]
    pub env: Environment,
    #[serde(default = "default_silence")]
    pub silence_timeout: Limit,
    #[serde(default)]
    pub timeout: Limit,
    #[serde(default = "yes")]
    pub halt_on_failure: bool,
    #[serde(default)]
    pub always_run: bool,
    #[serde(default)]
    pub annotated: bool,
}

fn default_silence() -> Limit {
    Limit(Some(DEFAULT_SILENCE))
}

pub(super) fn yes() -> bool {
    true
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "a command: a string for the shell, or an array of strings")]
pub(crate) enum Command {
    Shell(String),
    Words(Vec<String>),
}

/// A duration such as `"90s"` or `"1h 30m"`, or `"none"`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limit(pub Option<Duration>);

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        match value.as_str().map(|text| (text, humantime::parse_duration(text))) {
            Some(("none", _)) => Ok(Self(None)),
            Some((_, Ok(duration))) if !duration.is_zero() => Ok(Self(Some(duration))),
            _ => Err(serde::de::Error::custom(
                "not a duration, expected a string such as \"90s\", \"20m\" or \"none\"",
            )),
        }
    }
}

impl Builder {
    /// `within` is where in the repository the user stands.
    pub(super) fn for_command(command: &[String], within: PathBuf) -> Self {
        fn given<T>(value: T) -> Spanned<T> {
            Spanned::new(0..0, value)
        }
        let run = match command {
            [script] => Command::Shell(script.clone()),
            words => Command::Words(words.to_vec()),
        };
        let step = StepConfig {
            name: given("check".to_owned()),
            run: given(run),
            rerun: None,
            results: Vec::new(),
            workdir: Some(given(within)),
            env: Environment::new(),
            silence_timeout: default_silence(),
            timeout: Limit(None),
            halt_on_failure: true,
            always_run: false,
            annotated: false,
        };
        Self {
            name: given("default".to_owned()),
            workers: Vec::new(),
            projects: Vec::new(),
            env: Environment::new(),
            step: vec![step],
            silent: false,
        }
    }

    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    /// A digest of what the builder runs. Histories store it, so its inputs must not change.
    pub fn recipe(&self) -> String {
        let steps: Vec<_> =
            self.step.iter().map(|step| (&step.name, &step.run, &step.workdir, &step.env)).collect();
        Signature::of(&[&serde_json::json!([self.env, steps]).to_string()]).to_string()
    }
}
