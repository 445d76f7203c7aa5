//! After a pull request is judged. Nothing has landed, so there is no breakage to follow and no mail.

use whobroke_model::Failure;

use super::notice::Notice;
use crate::build::Built;
use crate::config::Builder;
use crate::engine::Engine;
use crate::error::Result;

impl Engine<'_> {
    pub(super) async fn settle_pull(
        &self,
        builder: &Builder,
        head: &Built,
        failures: &[Failure],
        pull: u32,
    ) -> Result<()> {
        let mut notices = Vec::new();
        if let Some(forge) = self.config.forge.as_ref().filter(|_| !builder.silent) {
            let is_blamed =
                |failures: &[Failure]| failures.iter().any(|it| it.verdict.judgement.culprit().is_some());
            let earlier = self.state.store.pull_failures(pull).await?;
            let is_news = is_blamed(failures) || earlier.iter().any(|(_, failures)| is_blamed(failures));
            notices.extend((forge.comments && is_news).then_some(Notice::PullComment { pull }));
            notices.extend(self.status(builder, head, failures));
        }
        self.record(head, failures, &[], &notices.iter().map(Notice::intention).collect::<Vec<_>>()).await
    }
}
