//! Verdicts, and what earlier builds contribute to the next.

use std::collections::HashMap;

use whobroke_model::{Breakage, CommitId, Failure, Finding, Judgement, Mute, Signature, Trace, Verdict};

use crate::breakages;
use crate::builds::Line;
use crate::database::Lock;
use crate::decisions::blames::{self, Suspects};
use crate::decisions::cancelling::Cancellation;
use crate::error::Result;
use crate::ids::{self, BuildId};
use crate::outbox::{self, OutboxEntry};
use crate::parts::VerdictStore;
use crate::queue;
use crate::record::{Text, record};
use crate::request::Request;
use crate::sql::{Transaction, sql};
use crate::transitions;

record! {
    /// A build that a later one can be compared with.
    pub struct KnownBuild {
        pub id: BuildId,
        pub commit: CommitId,
        /// False if it failed, in which case each of its failures has a verdict.
        pub green: bool,
    }
}

/// All that follows from judging one build. It is stored whole or not at all.
pub struct VerdictRecord<'a> {
    pub build: BuildId,
    pub failures: &'a [Failure],
    /// Those that are new or changed.
    pub breakages: &'a [Breakage],
    pub outbox_entries: &'a [OutboxEntry],
    /// The request that this ends.
    pub request: Option<Concluded<'a>>,
}

/// A request whose build has been judged.
#[derive(Clone, Copy)]
pub struct Concluded<'a> {
    pub request: &'a Request,
    /// The builders that may now go ahead.
    pub releases: &'a [String],
}

#[derive(Debug, PartialEq)]
pub struct StoredVerdict {
    /// The name of the step that failed.
    pub step: String,
    pub finding: Finding,
    pub verdict: Verdict,
    pub muted: Option<Mute>,
}

pub struct WorkerVerdict {
    pub worker: String,
    pub verdict: Verdict,
}

/// One builder's judged build of a pull request.
pub struct PullBuild {
    pub commit: CommitId,
    pub failures: Vec<Failure>,
}

/// A failure that one build shows.
#[derive(Clone)]
pub struct Sighting {
    pub build: BuildId,
    pub signature: String,
    /// The name of its test, or else its signature.
    pub name: String,
    pub verdict: Option<Verdict>,
    pub is_muted: bool,
}

impl Sighting {
    pub fn is_of_a_test(&self) -> bool {
        self.name != self.signature
    }
}

record! {
    struct SightingRow {
        build: BuildId,
        signature: String,
        name: String,
        verdict: Option<String>,
        is_muted: bool,
    }
}

record! {
    /// A kind of verdict that a build has.
    pub struct BuildVerdictKind {
        pub build: BuildId,
        pub kind: String,
    }
}

async fn note_suspects(transaction: &mut Transaction, build: BuildId, failure: &Failure) -> Result<()> {
    let builder = &failure.builder;
    let signature = failure.finding.signature.as_str();
    let suspects = match blames::suspects(&failure.verdict.judgement) {
        Suspects::Add(suspects) => suspects,
        Suspects::Clear => {
            return sql!("DELETE FROM suspect WHERE signature = $1 AND builder = $2", signature, builder)
                .run(transaction)
                .await
                .map(drop);
        }
    };
    for commit in suspects {
        sql!(
            "INSERT INTO suspect (commit_id, builder, signature, build) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            commit, builder, signature, build,
        )
        .run(&mut *transaction)
        .await?;
    }
    Ok(())
}

/// Copies into the build's flaky verdicts what the list of flakes needs of their findings.
async fn name_the_flakes(transaction: &mut Transaction, build: BuildId) -> Result<()> {
    let update = sql!(
        "UPDATE verdict SET (flaky_step, flaky_name) = (
             SELECT step.name, coalesce(test.name, finding.signature)
             FROM step JOIN finding ON finding.step = step.id LEFT JOIN test ON test.id = finding.test
             WHERE step.build = verdict.build AND finding.signature = verdict.signature ORDER BY step.id LIMIT 1)
         WHERE build = $1 AND kind = 'flaky'",
        build
    );
    update.run(transaction).await.map(drop)
}

impl VerdictStore<'_> {
    /// Stores a build's verdicts, breakages and notices, and ends its request.
    pub async fn record(self, judged: VerdictRecord<'_>) -> Result<()> {
        let mut transaction = self.store.begin(Lock::Farm).await?;
        for breakage in judged.breakages {
            breakages::save(&mut transaction, breakage, self.store.now()).await?;
        }
        outbox::enqueue(&mut transaction, judged.outbox_entries, self.store.now()).await?;
        // The request names the first try, which has the verdicts too if the head was tried again.
        let first = judged
            .request
            .and_then(|concluded| concluded.request.build)
            .filter(|first| *first != judged.build);
        for failure in judged.failures {
            let kind = failure.verdict.judgement.as_str();
            let body = serde_json::to_string(&failure.verdict)?;
            let mute = failure.muted.as_ref().map(serde_json::to_string).transpose()?;
            note_suspects(&mut transaction, judged.build, failure).await?;
            let findings: Vec<&Finding> = failure.finding.and_related().collect();
            for finding in findings {
                for build in [judged.build].into_iter().chain(first) {
                    sql!(
                        "INSERT INTO verdict (build, signature, kind, body, mute) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
                        build, finding.signature.as_str(), kind, &body, mute.as_ref(),
                    )
                    .run(&mut transaction)
                    .await?;
                }
            }
        }
        if judged.failures.iter().any(|failure| matches!(failure.verdict.judgement, Judgement::Flaky { .. }))
        {
            for build in [judged.build].into_iter().chain(first) {
                name_the_flakes(&mut transaction, build).await?;
            }
        }
        sql!("UPDATE build SET judged = 1 WHERE id = $1", judged.build).run(&mut transaction).await?;
        if let Some(Concluded { request, releases }) = judged.request {
            let failures =
                if request.pull.is_some() { Some(serde_json::to_string(judged.failures)?) } else { None };
            if !judged.failures.is_empty() {
                // An investigation that was taken over may have done without an experiment it had asked for.
                queue::cancel(&mut transaction, Cancellation::ExperimentsOf(request.id)).await?;
            }
            transitions::conclude(&mut transaction, request, failures).await?;
            transitions::release(&mut transaction, request, releases).await?;
        }
        transaction.commit().await
    }

    /// Keeps later builds from being compared with this one, whose verdicts were given without a look at the history.
    pub async fn set_aside(self, build: BuildId) -> Result<()> {
        sql!("UPDATE build SET judged = 0 WHERE id = $1", build).run(self.store).await.map(drop)
    }

    /// Lists the line's builds that have passed or been judged, newest first.
    /// The experiments for the `investigated` build itself are left out.
    pub async fn known_builds(self, line: Line<'_>, investigated: BuildId) -> Result<Vec<KnownBuild>> {
        let select = sql!(
            "SELECT id, commit_id, result IN ('success', 'warnings') AND muted = 0 FROM build
             WHERE builder = $1 AND recipe = $2 AND reason <> 'partial' AND pull IS NULL AND coalesce(serves, 0) <> $3
               AND (judged = 1 OR (result IN ('success', 'warnings') AND muted = 0))
             ORDER BY id DESC LIMIT 5000",
            line.builder, line.recipe, investigated,
        );
        select.rows(self.store).await
    }

    pub async fn verdict(self, build: BuildId, signature: &Signature) -> Result<Option<Verdict>> {
        let select =
            sql!("SELECT body FROM verdict WHERE build = $1 AND signature = $2", build, signature.as_str());
        let Some(Text(body)) = select.value(self.store).await? else { return Ok(None) };
        Ok(self.parse_verdict(build, &body))
    }

    fn parse_verdict(self, build: BuildId, body: &str) -> Option<Verdict> {
        self.store.readable(format_args!("a verdict of build {}", build.0), body)
    }

    /// The build's verdicts, each with its step and finding; `None` until it is judged. The finding
    /// is another build's where this one stopped too early to show it.
    pub async fn of_build(self, build: BuildId) -> Result<Option<Vec<StoredVerdict>>> {
        let select = sql!(
            "SELECT step.name, finding.body, verdict.body, verdict.mute FROM verdict
             JOIN finding ON finding.signature = verdict.signature AND finding.step = (
                 SELECT step.id FROM build JOIN step ON step.build = build.id
                 JOIN finding AS shown ON shown.step = step.id AND shown.signature = verdict.signature
                 WHERE (build.id = $1 OR build.serves = $1) AND build.reverted IS NULL ORDER BY step.id LIMIT 1)
             JOIN step ON step.id = finding.step
             WHERE verdict.build = $1 ORDER BY step.id, finding.position, finding.signature",
            build,
        );
        let judged = sql!(
            "SELECT build.id FROM build LEFT JOIN request ON request.id = build.request WHERE build.id = $1
             AND (judged = 1 OR (request.parent IS NULL AND request.state = 'done' AND request.build = build.id))",
            build,
        );
        if judged.value::<i64>(self.store).await?.is_none() {
            return Ok(None);
        }
        let mut verdicts = Vec::new();
        for (step, Text(finding), Text(verdict), mute) in
            select.rows::<(String, Text, Text, Option<Text>)>(self.store).await?
        {
            let Some(finding) = self.store.readable(format_args!("a finding of build {}", build.0), &finding)
            else {
                continue;
            };
            let Some(verdict) = self.parse_verdict(build, &verdict) else { continue };
            let muted = mute.and_then(|Text(mute)| {
                self.store.readable(format_args!("a mute of build {}", build.0), &mute)
            });
            verdicts.push(StoredVerdict { step, finding, verdict, muted });
        }
        Ok(Some(verdicts))
    }

    /// What the other builders lately made of this failure where they were undecided, with their workers.
    pub async fn undecided_elsewhere(
        self,
        builder: &str,
        signature: &Signature,
    ) -> Result<Vec<WorkerVerdict>> {
        let select = sql!(
            "SELECT build, worker, body FROM verdict JOIN build ON build.id = verdict.build
             WHERE signature = $1 AND kind = 'undecided' AND builder <> $2 AND pull IS NULL ORDER BY verdict.build DESC LIMIT 20",
            signature.as_str(),
            builder,
        );
        let mut verdicts = Vec::new();
        for (build, worker, Text(body)) in select.rows(self.store).await? {
            if let Some(verdict) = self.parse_verdict(BuildId(build), &body) {
                verdicts.push(WorkerVerdict { worker, verdict });
            }
        }
        Ok(verdicts)
    }

    pub async fn save_traces(self, build: BuildId, traces: &[Trace]) -> Result<()> {
        sql!(
            "INSERT INTO investigation (build, body) VALUES ($1, $2) ON CONFLICT (build) DO UPDATE SET body = $2",
            build,
            &serde_json::to_string(traces)?
        )
        .run(self.store)
        .await
        .map(drop)
    }

    pub async fn traces(self, build: BuildId) -> Result<Vec<Trace>> {
        let select = sql!("SELECT body FROM investigation WHERE build = $1", build);
        let Some(Text(body)) = select.value(self.store).await? else { return Ok(Vec::new()) };
        Ok(self
            .store
            .readable(format_args!("the investigation of build {}", build.0), &body)
            .unwrap_or_default())
    }

    /// The commits that any builder has lately blamed for each of these failures.
    pub async fn blamed_for(self, signatures: &[&Signature]) -> Result<HashMap<Signature, Vec<CommitId>>> {
        let select = format!(
            "SELECT build, signature, body FROM (
                 SELECT build, signature, body, row_number() OVER (PARTITION BY signature ORDER BY build DESC) AS age
                 FROM verdict WHERE signature IN {} AND kind = 'introduced') AS blame
             WHERE age <= 20",
            self.store.among_texts("$1")
        );
        let by_text: HashMap<&str, &Signature> = signatures.iter().map(|&it| (it.as_str(), it)).collect();
        let mut blamed: HashMap<Signature, Vec<CommitId>> = HashMap::new();
        for (build, signature, Text(body)) in
            sql!(select, &serde_json::to_string(signatures)?).rows::<(i64, String, Text)>(self.store).await?
        {
            let Some(verdict) = self.parse_verdict(BuildId(build), &body) else { continue };
            let culprit = verdict.judgement.culprit().map(|culprit| culprit.id.clone());
            blamed.entry(by_text[signature.as_str()].clone()).or_default().extend(culprit);
        }
        Ok(blamed)
    }

    /// The failures of each builder's latest judged build of the pull request, with the commit it built.
    pub async fn pull_failures(self, pull: u32) -> Result<Vec<PullBuild>> {
        let select = sql!(
            "SELECT id, commit_id, failures FROM request WHERE id IN (
                 SELECT max(id) FROM request WHERE pull = $1 AND failures IS NOT NULL GROUP BY builder)
             ORDER BY id",
            pull,
        );
        let mut builds = Vec::new();
        for (request, commit, Text(body)) in select.rows::<(i64, String, Text)>(self.store).await? {
            if let Some(failures) =
                self.store.readable(format_args!("the failures of request {request}"), &body)
            {
                builds.push(PullBuild { commit: CommitId(commit), failures });
            }
        }
        Ok(builds)
    }

    /// The first `most` failures of each of these builds' steps, in order.
    pub async fn sightings(self, builds: &[BuildId], most: u32) -> Result<Vec<Sighting>> {
        // With a join, PostgreSQL may read all of a build's verdicts for each of its findings.
        let its_verdict =
            "FROM verdict WHERE verdict.build = step.build AND verdict.signature = finding.signature";
        let text = format!(
            "SELECT step.build, finding.signature, coalesce((SELECT name FROM test WHERE id = finding.test), finding.signature),
                 (SELECT verdict.body {its_verdict}), (SELECT verdict.mute {its_verdict}) IS NOT NULL
             FROM step JOIN finding ON finding.step = step.id
             WHERE step.build IN {} AND position < $2 ORDER BY step.id, position",
            self.store.among()
        );
        let rows: Vec<SightingRow> = sql!(text, &ids::json_array(builds)?, most).rows(self.store).await?;
        let mut sightings = Vec::new();
        for SightingRow { build, signature, name, verdict, is_muted } in rows {
            let verdict = verdict.and_then(|body| self.parse_verdict(build, &body));
            sightings.push(Sighting { build, signature, name, verdict, is_muted });
        }
        Ok(sightings)
    }

    /// The kinds of verdict that each of these builds has.
    pub async fn verdict_kinds(self, builds: &[BuildId]) -> Result<Vec<BuildVerdictKind>> {
        let text = format!("SELECT DISTINCT build, kind FROM verdict WHERE build IN {}", self.store.among());
        sql!(text, &ids::json_array(builds)?).rows(self.store).await
    }

    /// For a failure that was already broken at `since`: the builder's verdict on it then.
    pub async fn origin(self, builder: &str, signature: &str, since: &CommitId) -> Result<Option<Verdict>> {
        let select = sql!(
            "SELECT build.id, body FROM build JOIN verdict ON verdict.build = build.id AND signature = $2
             WHERE commit_id = $3 AND builder || '' = $1 AND kind <> 'already_broken' ORDER BY build.id + 0 DESC LIMIT 1",
            builder,
            signature,
            since,
        );
        let Some((build, Text(body))) = select.row(self.store).await? else { return Ok(None) };
        Ok(self.parse_verdict(BuildId(build), &body))
    }
}
