//! "This verdict is wrong": takes it back, and corrects what was sent.

use whobroke_model::{Judgement, Signature, Status, Verdict};
use whobroke_store::{BuildRow, Dispute, Store};

use super::ledger::news_of;
use super::notice::Notice;
use crate::config::Config;
use crate::error::Result;

/// What stands in the place of a verdict that was called wrong.
pub(crate) fn disputed(by: &str, reason: &str) -> Verdict {
    Verdict {
        judgement: Judgement::Undecided {
            missing: "a person's judgement, because its verdict was disputed".to_owned(),
            suspects: Vec::new(),
        },
        evidence: format!("{by} says that the verdict was wrong: {reason}"),
    }
}

pub(crate) struct Objection<'a> {
    pub build: &'a BuildRow,
    pub signatures: Vec<Signature>,
    pub verdict: &'a Verdict,
    pub by: &'a str,
    pub reason: &'a str,
    /// Whether the builder sends anything.
    pub speaks: bool,
}

impl Objection<'_> {
    pub async fn uphold(mut self, config: &Config, store: &Store) -> Result<()> {
        let Self { build, by, reason, .. } = self;
        let pull = store.request_of(build.id).await?.and_then(|request| request.pull);
        let mut cleared = match self.verdict.judgement.culprit().filter(|_| pull.is_none()) {
            Some(culprit) => store.breakages_of(&culprit.id).await?,
            None => Vec::new(),
        };
        cleared.retain(|breakage| {
            Some(&breakage.culprit().id) == self.verdict.judgement.culprit().map(|culprit| &culprit.id)
                && breakage
                    .failure
                    .finding
                    .and_related()
                    .any(|found| self.signatures.contains(&found.signature))
        });
        for breakage in &mut cleared {
            breakage.status = Status::Cleared { reason: reason.to_owned(), by: Some(by.to_owned()) };
            self.signatures
                .extend(breakage.failure.finding.and_related().map(|found| found.signature.clone()));
        }
        self.signatures.sort();
        self.signatures.dedup();
        let mut notices = Vec::new();
        if let Some(told) = cleared.iter().find(|breakage| breakage.announced) {
            let others = store.breakages_of(&told.landed().id).await?;
            let resolved = others.iter().all(|other| {
                !other.announced
                    || other.status != Status::Open
                    || self.signatures.contains(&other.failure.finding.signature)
            });
            notices = news_of(config, store, &told.landed().id, resolved).await?;
        }
        if let Some(forge) = config.forge.as_ref().filter(|_| self.speaks) {
            notices.extend(pull.filter(|_| forge.comments).map(|pull| Notice::PullComment { pull }));
            notices.extend((forge.statuses && build.result.is_some_and(|result| result.failed())).then(
                || Notice::Status {
                    commit: build.commit.clone(),
                    builder: build.builder.clone(),
                    state: "failure".to_owned(),
                    description: "undecided: a verdict was disputed".to_owned(),
                    link: config.page_link(&build.builder, build.number),
                },
            ));
        }
        let dispute = Dispute {
            build: build.id,
            signatures: &self.signatures,
            old: self.verdict,
            new: &disputed(by, reason),
            by,
            reason,
            pull,
            breakages: &cleared,
            intentions: &notices.iter().map(Notice::intention).collect::<Vec<_>>(),
        };
        Ok(store.dispute(&dispute).await?)
    }
}
