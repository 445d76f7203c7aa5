//! What became of a breakage: reverts, fixes and re-lands, told by commit messages and later builds.

use whobroke_model::{Breakage, Commit, Judgement, Signature, Status, Verdict};

use crate::trial::{Observer, Seen, Trial};

/// A later build on the breakage's builder.
pub struct Sequel<'a> {
    pub head: &'a Commit,
    pub trial: &'a Trial,
    /// The head's verdict on the same failure, if it has the failure.
    pub verdict: Option<&'a Verdict>,
    /// The commits after the culprit, oldest first; `None` if the branch no longer has the culprit.
    pub since: Option<&'a [Commit]>,
}

pub fn follow(breakage: &mut Breakage, sequel: &Sequel) {
    let Some(since) = sequel.since else {
        if breakage.status == Status::Open {
            breakage.status =
                Status::Cleared { reason: "the commit is no longer on the branch".to_owned(), by: None };
        }
        return;
    };
    if breakage.status == Status::Open {
        let (failure, trials) = (&breakage.failure, std::slice::from_ref(sequel.trial));
        match Observer::new(&failure.step, &failure.finding, trials)
            .beside(&breakage.beside)
            .read(sequel.trial)
        {
            Seen::Passes => breakage.passes += 1,
            Seen::Fails => {
                (breakage.passes, breakage.beside) = (0, beside(sequel.trial, &breakage.failure.step));
            }
            Seen::Blocked | Seen::Unclear => return,
        }
        breakage.status = ending(breakage, sequel, since).unwrap_or_default();
    }
    let culprit = breakage.culprit().clone();
    match &mut breakage.status {
        Status::Open if sequel.verdict.is_some() => breakage.last_bad = sequel.head.id.clone(),
        Status::Reverted { by, relanded: relanded @ None } => {
            *relanded = since
                .iter()
                .skip_while(|commit| commit.id != by.id)
                .skip(1)
                .find(|commit| relands(commit, &culprit, by))
                .cloned();
        }
        _ => {}
    }
}

fn ending(breakage: &Breakage, sequel: &Sequel, since: &[Commit]) -> Option<Status> {
    let revert = since
        .iter()
        .rfind(|commit| reverts(commit, breakage.culprit()) || reverts(commit, breakage.landed()));
    let (rate, is_steady) = match breakage.failure.verdict.judgement {
        Judgement::Introduced { rate: Some(rate), .. } => (rate, false),
        _ => (1.0, true),
    };
    let cleared = |reason: &str| Some(Status::Cleared { reason: reason.to_owned(), by: None });
    match sequel.verdict.map(|verdict| &verdict.judgement) {
        Some(Judgement::Flaky { .. }) if is_steady => cleared("the failure has turned out to be flaky"),
        Some(Judgement::Infrastructure { .. }) if since.is_empty() => {
            cleared("the failure has turned out to be the machine's")
        }
        // It was mended and broken anew between two builds.
        Some(Judgement::Introduced { culprit, last_good, .. }) if culprit.id != breakage.culprit().id => {
            let good = since.iter().find(|commit| commit.id == *last_good)?;
            Some(revert.map_or(Status::Fixed { by: good.clone() }, |by| Status::Reverted {
                by: by.clone(),
                relanded: None,
            }))
        }
        Some(_) => None,
        // The odds that a test which is still broken would have passed this often.
        None if breakage.passes == 0
            || (revert.is_none() && (1.0 - rate).powf(breakage.passes.into()) > 0.001) =>
        {
            None
        }
        None if sequel.head.id == breakage.last_bad => {
            cleared("the same commit has passed since").filter(|_| is_steady)
        }
        None => Some(revert.map_or(Status::Fixed { by: sequel.head.clone() }, |by| Status::Reverted {
            by: by.clone(),
            relanded: None,
        })),
    }
}

/// The signatures of the step's failures.
pub fn beside(trial: &Trial, step: &str) -> Vec<Signature> {
    trial
        .findings()
        .filter(|(of, _)| of.name == step)
        .map(|(_, found)| found.signature.clone())
        .take(500)
        .collect()
}

/// A subject without the pull request numbers that squashing appends.
fn title(subject: &str) -> &str {
    match subject.trim_end().strip_suffix(')').and_then(|rest| rest.rsplit_once(" (#")) {
        Some((rest, number)) if number.parse::<u64>().is_ok() => title(rest),
        _ => subject.trim_end(),
    }
}

/// Whether the message is a revert's, as git, GitHub and LLVM's authors write them.
pub fn is_revert(message: &str) -> bool {
    message.starts_with("Revert \"")
        || message.to_lowercase().starts_with("revert: ")
        || message.contains("This reverts commit ")
}

pub(crate) fn reverts(commit: &Commit, target: &Commit) -> bool {
    let hashes = commit
        .body
        .split("reverts commit")
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() >= 7));
    let hashes: Vec<&str> = hashes.collect();
    let quoted = title(&commit.subject).strip_prefix("Revert \"").and_then(|rest| rest.strip_suffix('"'));
    // Two commits may share a subject, so a hash has the last word.
    if hashes.is_empty() {
        quoted.map(title) == Some(title(&target.subject))
    } else {
        hashes.iter().any(|hash| target.id.0.starts_with(hash))
    }
}

fn relands(commit: &Commit, culprit: &Commit, revert: &Commit) -> bool {
    let again = ["reland", "re-land", "reapply", "re-apply", "recommit", "re-commit"];
    let is_marked = again.iter().any(|word| commit.subject.to_lowercase().contains(word));
    let names_it =
        commit.subject.contains(title(&culprit.subject)) || commit.body.contains(culprit.id.short());
    reverts(commit, revert) || (is_marked && names_it) || title(&commit.subject) == title(&culprit.subject)
}

#[cfg(test)]
mod tests {
    use whobroke_model::CommitId;

    use super::*;

    fn commit(id: &str, subject: &str, body: &str) -> Commit {
        Commit {
            id: CommitId(id.repeat(40)),
            subject: subject.into(),
            body: body.into(),
            ..Commit::default()
        }
    }

    #[test]
    fn reverts_and_relands_are_known_in_their_usual_spellings() {
        let culprit = commit("a", "[IR] Fold it (#12)", "");
        let revert = commit("b", "Revert \"[IR] Fold it\" (#13)", "Reverts llvm/llvm-project#12");
        assert!(reverts(&revert, &culprit));
        assert!(reverts(&commit("b", "Back it out", "This reverts commit aaaaaaaa."), &culprit));
        assert!(!reverts(&commit("b", "Revert \"[IR] Fold it\"", "This reverts commit cccccccc."), &culprit));
        for subject in
            ["Reland \"[IR] Fold it\" (#14)", "Reapply \"[IR] Fold it (#12)\"", "[IR] Fold it (#14)"]
        {
            assert!(relands(&commit("c", subject, ""), &culprit, &revert), "{subject}");
        }
        assert!(!relands(&commit("c", "Reland \"Something else\"", ""), &culprit, &revert));
    }
}
