//! What the runner knows of a config. `python/configs.py` describes one, and `data` makes one of a `lit.toml`.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use crate::process::Environment;
use crate::script::{Rules, Written};

#[derive(Clone, Default, Deserialize)]
pub struct ShellFormat {
    pub external: bool,
    pub preamble: Vec<String>,
    /// It asks for the external shell in a way that only lits with `%T` took.
    pub is_for_older_lit: bool,
}

#[derive(Clone, Deserialize)]
pub struct GoogleFormat {
    pub directories: Vec<String>,
    pub suffixes: Vec<String>,
    pub prefixes: Vec<String>,
    pub run_under: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Format {
    #[default]
    None,
    Shell(ShellFormat),
    Google(GoogleFormat),
    /// Only its own code can run its tests. With `lists_files`, they are found as ShTest's are.
    Python {
        lists_files: bool,
    },
}

/// With the large parts as `Once`, this is what Python sends.
#[derive(Clone, Default, Deserialize)]
pub struct Described<E, R, F> {
    /// Its number in Python.
    pub id: Option<usize>,
    pub file: PathBuf,
    pub name: String,
    pub source_root: Option<PathBuf>,
    pub exec_root: Option<PathBuf>,
    pub suffixes: Vec<String>,
    pub excludes: Vec<String>,
    pub format: Format,
    pub environment: E,
    #[serde(rename = "substitutions")]
    pub rules: R,
    /// How many of the rules are the format's.
    pub extra_substitutions: usize,
    pub features: F,
    pub limit_to_features: Vec<String>,
    pub unsupported: bool,
    pub pipefail: bool,
    pub standalone: bool,
    pub group: Option<String>,
    pub group_is_computed: bool,
    pub recursion_limit: Option<usize>,
    pub timeout: u64,
    pub retries: Option<i64>,
    #[serde(skip)]
    pub inherited: Arc<super::data::Inherited>,
}

pub type Config = Described<Arc<Environment>, Arc<Rules>, Arc<Vec<String>>>;
pub type Sent = Described<Once<Environment>, Once<Vec<Written>>, Once<Vec<String>>>;

/// A value that many configs share has a place, and is sent only the first time.
#[derive(Deserialize)]
pub struct Once<T> {
    place: usize,
    value: Option<T>,
}

impl<T> Once<T> {
    fn share<S>(self, known: &mut Vec<Arc<S>>, make: fn(T) -> S) -> Arc<S> {
        known.extend(self.value.map(make).map(Arc::new));
        known[self.place].clone()
    }
}

#[derive(Default)]
pub struct Shared {
    environments: Vec<Arc<Environment>>,
    rules: Vec<Arc<Rules>>,
    features: Vec<Arc<Vec<String>>>,
}

impl Shared {
    #[rustfmt::skip]
    pub fn config(&mut self, sent: Sent) -> Config {
        let Described {
            id, file, name, source_root, exec_root, suffixes, excludes, format, environment, rules, extra_substitutions,
            features, limit_to_features, unsupported, pipefail, standalone, group, group_is_computed, recursion_limit,
            timeout, retries, inherited,
        } = sent;
        Described {
            environment: environment.share(&mut self.environments, |it| it),
            rules: rules.share(&mut self.rules, Rules::new),
            features: features.share(&mut self.features, |it| it),
            id, file, name, source_root, exec_root, suffixes, excludes, format, extra_substitutions, limit_to_features,
            unsupported, pipefail, standalone, group, group_is_computed, recursion_limit, timeout, retries, inherited,
        }
    }
}

impl Config {
    pub fn excludes(&self, name: &str) -> bool {
        self.excludes.iter().any(|excluded| excluded == name)
    }

    pub fn takes(&self, name: &str) -> bool {
        !name.starts_with('.')
            && self.suffixes.iter().any(|suffix| name.ends_with(suffix))
            && !self.excludes(name)
    }
}
