//! What all tests of a run share.

use std::path::PathBuf;
use std::sync::Arc;

use crate::options::Options;
use crate::process::Environment;
use crate::stand_ins::StandIns;
use crate::warm::Warm;

/// As much as a process has, since FileCheck runs on these threads.
pub const STACK: usize = 8 << 20;
/// The lit that we act as where no package says otherwise.
pub const VERSION: [u32; 3] = [23, 1, 8];

pub struct Settings {
    pub options: Options,
    /// The major version of the lit package that loaded the configs. Its shell is the one that the tests expect.
    pub version: u32,
    /// The interpreter, for GoogleTest programs that are scripts.
    pub python: String,
    /// The variables that name the run's temporary directory.
    pub scratch: Environment,
    pub output_limit: Option<usize>,
    /// For the tests whose config has none.
    pub timeout: u64,
    pub per_test_coverage: bool,
    pub bash: Option<PathBuf>,
    /// Whether Python runs every test that it has a config for.
    pub prefers_python: bool,
    pub watches: bool,
    pub stand_ins: StandIns,
    pub warm: Option<Arc<Warm>>,
}
