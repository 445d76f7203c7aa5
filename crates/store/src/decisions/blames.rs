//! What a verdict or a dispute changes in the record of who is suspected and who is blamed.

use whobroke_model::{CommitId, Judgement, Status};

#[derive(Debug, PartialEq)]
pub(crate) enum Suspects<'a> {
    Add(&'a [CommitId]),
    /// The failure is explained, so no commit is suspected of it any longer.
    Clear,
}

pub(crate) fn suspects(judgement: &Judgement) -> Suspects<'_> {
    match judgement {
        Judgement::Undecided { suspects, .. } => Suspects::Add(suspects),
        Judgement::AlreadyBroken { since } => Suspects::Add(std::slice::from_ref(since)),
        Judgement::Infrastructure { .. } => Suspects::Add(&[]),
        Judgement::Introduced { .. } | Judgement::Fixed { .. } | Judgement::Flaky { .. } => Suspects::Clear,
    }
}

/// Whether a dispute of one judgement also takes back another of the same failure. A later build that says the
/// failure goes back to the culprit repeats the blame.
pub(crate) fn is_same_blame(disputed: &Judgement, other: &Judgement) -> bool {
    disputed.culprit().is_some_and(|culprit| other.goes_back_to() == Some(&culprit.id))
}

/// Whether later builds can still change a breakage with this status.
pub(crate) fn is_followed(status: &Status) -> bool {
    matches!(status, Status::Open | Status::Reverted { relanded: None, .. })
}

#[cfg(test)]
mod tests {
    use whobroke_model::Commit;

    use super::*;

    fn blame(id: &str) -> Judgement {
        let culprit = Commit { id: CommitId(id.to_owned()), ..Commit::default() };
        Judgement::introduced(culprit, CommitId::default(), 1.0)
    }

    #[test]
    fn commits_are_suspected_until_the_failure_is_explained() {
        let since = CommitId("a".to_owned());
        assert_eq!(suspects(&Judgement::AlreadyBroken { since: since.clone() }), Suspects::Add(&[since]));
        assert_eq!(suspects(&blame("a")), Suspects::Clear);
        assert_eq!(suspects(&Judgement::Flaky { rate: 0.5 }), Suspects::Clear);
    }

    #[test]
    fn a_dispute_spreads_only_to_blames_of_the_same_commit() {
        let flaky = Judgement::Flaky { rate: 0.5 };
        assert!(is_same_blame(&blame("a"), &blame("a")));
        assert!(!is_same_blame(&blame("a"), &blame("b")));
        assert!(!is_same_blame(&flaky, &flaky));
        assert!(is_same_blame(&blame("a"), &Judgement::AlreadyBroken { since: CommitId("a".to_owned()) }));
    }

    #[test]
    fn a_cleared_breakage_is_not_followed() {
        assert!(is_followed(&Status::Open));
        assert!(!is_followed(&Status::Cleared { reason: String::new(), by: None }));
    }
}
