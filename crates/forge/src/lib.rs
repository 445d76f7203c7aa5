//! Where the code comes from: git.

mod git;
mod mirror;

pub use git::{GitError, REPOSITORY_VARIABLES, Repository};
pub use mirror::{Mirror, Source};
