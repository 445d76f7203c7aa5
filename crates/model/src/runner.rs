//! What the farm and `whobroke lit` agree on. The two may be of different versions.

/// A variable. If it is set, the runner writes its results to a file, and prints [`RESULTS_LINE`] with the path.
pub const WANTS_RESULTS: &str = "WHOBROKE_LIT_RESULTS";
/// A variable with the names of the only tests to run, one to a line.
pub const ONLY: &str = "WHOBROKE_LIT_ONLY";
pub const RESULTS_LINE: &str = "whobroke lit: results for the farm are in ";
/// How that file's name begins.
pub const RESULTS_PREFIX: &str = "whobroke-lit-results-";
/// The first line of the runner's account of its failures, whose other lines are blank or begin with [`CAUSE_LINE`].
pub const CAUSES_LINE: &str = "Failures by cause:";
pub const CAUSE_LINE: &str = "  | ";
