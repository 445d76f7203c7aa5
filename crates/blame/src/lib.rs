//! From the results of builds to verdicts. Nothing here does I/O: the caller asks an
//! [`Investigation`] what to build, builds it, and hands back the [`Trial`].
//!
//! `trial` reads what one build says about one failure, and `odds` weighs those readings and the
//! `hints`. `range` lays the commits in lines, `search` bisects one line, `case` gives one failure
//! its verdict, and `investigation` picks the build that serves all failures best. `hindsight` does
//! without experiments, `trace` keeps the course of it all, and `follow` tracks a breakage to its end.

mod case;
mod follow;
mod hindsight;
mod hints;
mod investigation;
mod odds;
mod range;
mod search;
mod trace;
mod trial;

pub use case::{Case, is_infrastructure};
pub use follow::{Sequel, beside, follow, is_revert};
pub use investigation::{Experiment, Investigation, Means, Settings};
pub use odds::Tally;
pub use range::Range;
pub use trial::{StepTrial, Trial};
