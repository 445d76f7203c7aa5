//! Who broke it, and how sure we are.
//!
//! A [`Judgement`] is the conclusion about one failure. A [`Verdict`] is that conclusion with its evidence.

use serde::{Deserialize, Serialize};

use crate::{Build, Commit, CommitId, Finding, Mute, Outcome, Within, WithinRange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "few verdicts are held at once")]
pub enum Judgement {
    /// The only judgement that names an author.
    Introduced {
        #[serde(flatten)]
        culprit: Commit,
        last_good: CommitId,
        /// The probability that this is the commit.
        confidence: f64,
        /// How often it fails since, where the commit made it flaky.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rate: Option<f64>,
        /// The merge that brought the commit into the branch.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        merge: Option<Box<Commit>>,
        /// The builder whose builds have shown it, if that is another one with the same failure.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        traced_on: Option<String>,
        /// The builders that have the same failure, but whose builds do not follow this commit.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        contradicted_on: Vec<String>,
        #[serde(flatten)]
        particulars: Box<Particulars>,
    },
    /// Only `whobroke run --fixed` gives this.
    Fixed {
        #[serde(flatten)]
        fix: Commit,
        last_bad: CommitId,
        confidence: f64,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        deterministic: bool,
    },
    AlreadyBroken {
        /// The oldest commit that is known to fail.
        since: CommitId,
    },
    Flaky {
        rate: f64,
    },
    Infrastructure {
        worker: String,
    },
    /// Silence beats blaming the wrong author.
    Undecided {
        missing: String,
        /// The commits that remain, where they are few.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        suspects: Vec<CommitId>,
    },
}

/// What only some blames have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Particulars {
    /// Where the commit moves a pin, the commit of the pinned repository that is at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Within>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within_range: Option<WithinRange>,
    /// The commit is one that we made of the working tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncommitted: bool,
    /// It rests on the user's word that the failure is not flaky.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deterministic: bool,
    /// The path of the first bad toolchain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    /// The commits between that toolchain and the one before it, as `GOOD..BAD`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_range: Option<String>,
}

impl Judgement {
    /// A blame that needs no further remark.
    pub fn introduced(culprit: Commit, last_good: CommitId, confidence: f64) -> Self {
        Self::Introduced {
            culprit,
            last_good,
            confidence,
            rate: None,
            merge: None,
            traced_on: None,
            contradicted_on: Vec::new(),
            particulars: Box::default(),
        }
    }

    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Introduced { .. } => "introduced",
            Self::Fixed { .. } => "fixed",
            Self::AlreadyBroken { .. } => "already_broken",
            Self::Flaky { .. } => "flaky",
            Self::Infrastructure { .. } => "infrastructure",
            Self::Undecided { .. } => "undecided",
        }
    }

    /// The commit that it traces the failure back to, whether or not it blames that.
    pub fn goes_back_to(&self) -> Option<&CommitId> {
        match self {
            Self::Introduced { culprit, .. } => Some(&culprit.id),
            Self::AlreadyBroken { since } => Some(since),
            _ => None,
        }
    }

    pub fn culprit(&self) -> Option<&Commit> {
        match self {
            Self::Introduced { culprit, .. } => Some(culprit),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Verdict {
    #[serde(flatten)]
    pub judgement: Judgement,
    /// What was observed, for a person to read.
    pub evidence: String,
}

impl Verdict {
    const DISPUTED: &str = "a person's judgement, because its verdict was disputed";

    /// What stands in the place of a verdict that was called wrong.
    pub fn disputed(by: &str, reason: &str) -> Self {
        Self {
            judgement: Judgement::Undecided { missing: Self::DISPUTED.to_owned(), suspects: Vec::new() },
            evidence: format!("{by} says that the verdict was wrong: {reason}"),
        }
    }

    pub fn is_disputed(&self) -> bool {
        matches!(&self.judgement, Judgement::Undecided { missing, .. } if missing == Self::DISPUTED)
    }

    /// What a build inherits from the one before it.
    pub fn carried_from(since: CommitId) -> Self {
        let evidence =
            format!("the previous build had the same failure, which goes back to {}", since.short());
        Self { judgement: Judgement::AlreadyBroken { since }, evidence }
    }
}

/// One distinct failure of one builder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = BuilderFailure))]
pub struct Failure {
    pub builder: String,
    pub worker: String,
    /// The number of the build whose log the finding quotes.
    pub build: u32,
    pub step: String,
    /// The step's position in the build, counted from 1.
    pub step_number: u32,
    /// The top-level directories that the culprit, or else the built commit, changes.
    pub projects: Vec<String>,
    /// The URL or path of the step's whole log.
    pub link: String,
    /// The page that opens with this failure, where a server has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
    pub finding: Finding,
    pub verdict: Verdict,
    /// The mute that held for it when the build started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub muted: Option<Mute>,
}

/// All that one run found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The commit that was judged.
    pub head: CommitId,
    pub failures: Vec<Failure>,
    /// Each builder's build of that commit.
    pub builds: Vec<Build>,
    /// Where fixes were asked for, the failures of the older commit that the head does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixes: Option<Vec<Failure>>,
    /// The working tree has uncommitted changes, which were not built.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
}

impl Report {
    /// Whether nothing failed, every build passed by a mute, or each fix that was asked for was found.
    pub fn has_passed(&self) -> bool {
        if let Some(fixes) = &self.fixes {
            let is_fixed = |failure: &Failure| matches!(failure.verdict.judgement, Judgement::Fixed { .. });
            return self.failures.is_empty() && fixes.iter().all(is_fixed);
        }
        let all_passed = self.builds.iter().all(|build| build.result.is_some_and(Outcome::passed));
        self.failures.is_empty()
            || (all_passed && self.failures.iter().all(|failure| failure.muted.is_some()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_has_its_kind_and_commit_at_the_top_level() {
        let culprit = Commit { id: CommitId("abc".into()), ..Commit::default() };
        let judgement = Judgement::introduced(culprit, CommitId("ab".into()), 1.0);
        let verdict = Verdict { judgement, evidence: String::new() };
        let json = serde_json::to_value(&verdict).unwrap();
        assert_eq!((json["kind"].as_str(), json["commit"].as_str()), (Some("introduced"), Some("abc")));
        assert_eq!(serde_json::from_value::<Verdict>(json).unwrap(), verdict);
    }
}
