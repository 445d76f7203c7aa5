//! Values that the tests of the decisions share.

use whobroke_model::{Commit, CommitId, Failure, Finding, Judgement, Kind, Outcome, Signature, Verdict};
use whobroke_store::{BuildId, NumberedBuild, Progress, RequestState, Sighting};

pub fn commit(id: &str) -> Commit {
    Commit { id: CommitId(id.to_owned()), ..Commit::default() }
}

/// A finished build on `main`, whose id is also its number.
pub fn finished(builder: &str, build: u32, result: Outcome) -> Progress {
    Progress {
        builder: builder.to_owned(),
        branch: "main".to_owned(),
        change: 1,
        state: RequestState::Done,
        build: Some(NumberedBuild { id: BuildId(build.into()), number: build }),
        result: Some(result),
        started: 0,
        is_muted: false,
    }
}

/// A request on `main` that has no build.
pub fn unbuilt(builder: &str, state: RequestState) -> Progress {
    Progress { state, build: None, result: None, ..finished(builder, 0, Outcome::Success) }
}

pub fn introduced(culprit: &str) -> Judgement {
    Judgement::introduced(commit(culprit), CommitId::default(), 1.0)
}

pub fn already_broken(since: &str) -> Judgement {
    Judgement::AlreadyBroken { since: commit(since).id }
}

pub fn flaky() -> Judgement {
    Judgement::Flaky { rate: 0.1 }
}

pub fn verdict(judgement: Judgement) -> Verdict {
    Verdict { judgement, evidence: String::new() }
}

pub fn sighting(build: i64, signature: &str, judgement: Option<Judgement>) -> Sighting {
    Sighting {
        build: BuildId(build),
        signature: signature.to_owned(),
        name: signature.to_owned(),
        verdict: judgement.map(verdict),
        is_muted: false,
    }
}

pub fn finding(headline: &str) -> Finding {
    Finding::new(Kind::Test, "", headline.to_owned(), Signature::of(&[headline]))
}

pub fn failure(builder: &str, headline: &str, judgement: Judgement) -> Failure {
    Failure {
        builder: builder.to_owned(),
        worker: String::new(),
        build: 1,
        step: String::new(),
        step_number: 1,
        projects: Vec::new(),
        link: String::new(),
        page: None,
        finding: finding(headline),
        verdict: verdict(judgement),
        muted: None,
    }
}
