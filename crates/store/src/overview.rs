//! What the pages ask about builds. No question here may cost more as the history grows.

use whobroke_model::{CommitId, Finding, Outcome, Reason, Verdict};

use crate::sql::{Sql, Value, sql};
use crate::{BuildId, RequestState, Result, StepId, Store};

/// A build without its steps.
#[derive(Clone, Debug)]
pub struct BuildRow {
    pub id: BuildId,
    pub builder: String,
    pub number: u32,
    pub commit: CommitId,
    pub worker: String,
    pub reason: Reason,
    pub result: Option<Outcome>,
    pub started: i64,
    pub finished: Option<i64>,
    pub serves: Option<BuildId>,
    /// Its commit's, if that was seen on a branch.
    pub subject: Option<String>,
}

/// Which builds to list.
pub enum Builds<'a> {
    One(BuildId),
    /// A builder's, up to this number.
    UpTo(&'a str, u32),
    OnWorker(&'a str),
    /// Those of this very commit, experiments left out.
    OfCommit(&'a CommitId),
    /// The experiments for a build.
    Serving(BuildId),
    Running,
}

/// How far one builder has got with one commit.
#[derive(Clone, Debug)]
pub struct Progress {
    pub builder: String,
    pub branch: String,
    /// 0 if the commit was not seen on the branch.
    pub change: i64,
    pub state: RequestState,
    /// The build that stands for it, which is the last try, with its number.
    pub build: Option<(BuildId, u32)>,
    pub result: Option<Outcome>,
    pub started: i64,
}

/// A failure that one build shows.
pub struct Sighting {
    pub build: BuildId,
    pub signature: String,
    pub verdict: Option<Verdict>,
}

/// It must be spelled as the index `request_built` has it.
const BUILT: &str =
    "builder = line.builder AND branch = line.branch AND parent IS NULL AND state IN ('judging', 'done')";

fn ids(builds: &[BuildId]) -> Result<Value> {
    Ok((&serde_json::to_string(&builds.iter().map(|build| build.0).collect::<Vec<_>>())?).into())
}

impl Store {
    /// Newest first.
    pub async fn build_rows(&self, which: Builds<'_>, most: u32) -> Result<Vec<BuildRow>> {
        let select = |condition| {
            format!(
                "SELECT id, builder, number, commit_id, worker, reason, result, started, finished, serves,
                     (SELECT substr(message, 1, 300) FROM change WHERE change.commit_id = build.commit_id LIMIT 1)
                 FROM build WHERE {condition} DESC LIMIT $1"
            )
        };
        let select = match which {
            Builds::One(id) => sql!(select("id = $2 ORDER BY id"), most, id),
            Builds::UpTo(builder, number) => {
                sql!(select("builder = $2 AND number <= $3 ORDER BY number"), most, builder, number)
            }
            Builds::OnWorker(worker) => sql!(select("worker = $2 ORDER BY worker DESC, id"), most, worker),
            Builds::OfCommit(commit) => {
                sql!(select("commit_id = $2 AND serves IS NULL ORDER BY id + 0"), most, commit)
            }
            Builds::Serving(id) => sql!(select("serves = $2 ORDER BY id + 0"), most, id),
            Builds::Running => {
                sql!(
                    select("id IN (SELECT build FROM request WHERE state = 'building') ORDER BY id + 0"),
                    most
                )
            }
        };
        type Row = (
            i64,
            String,
            i64,
            String,
            String,
            String,
            Option<String>,
            i64,
            Option<i64>,
            Option<i64>,
            Option<String>,
        );
        let row = |(
            id,
            builder,
            number,
            commit,
            worker,
            reason,
            result,
            started,
            finished,
            serves,
            message,
        ): Row| BuildRow {
            id: BuildId(id),
            builder,
            number: number as u32,
            commit: CommitId(commit),
            worker,
            reason: Reason::ALL.into_iter().find(|known| known.as_str() == reason).unwrap_or_default(),
            result: result.as_deref().and_then(Outcome::named),
            started,
            finished,
            serves: serves.map(BuildId),
            subject: message.and_then(|message| message.lines().next().map(str::to_owned)),
        };
        Ok(select.rows(self).await?.into_iter().map(row).collect())
    }

    /// Of the requests that meet the condition, oldest first.
    async fn progress(&self, condition: Sql) -> Result<Vec<Progress>> {
        // For a join, PostgreSQL would read all builds.
        let text = format!(
            "WITH asked AS MATERIALIZED (
                 SELECT id, builder, branch, change, state, created, coalesce((
                     SELECT max(try.build) FROM request AS try
                     WHERE try.parent = request.id AND try.scheduler = 'retry' AND try.state || '' = 'done'), build) AS shown
                 FROM request WHERE {})
             SELECT builder, branch, coalesce(change, 0), state, shown, (SELECT number FROM build WHERE id = shown),
                 (SELECT result FROM build WHERE id = shown), coalesce((SELECT started FROM build WHERE id = shown), created)
             FROM asked ORDER BY id",
            condition.text
        );
        type Row = (String, String, i64, String, Option<i64>, Option<i64>, Option<String>, i64);
        let progress = |(builder, branch, change, state, build, number, result, started): Row| {
            let state = RequestState::named(&state);
            // A request that is back in the queue still names the build that was lost.
            let build = build.zip(number).filter(|_| state != RequestState::Queued);
            Progress {
                builder,
                branch,
                change,
                state,
                build: build.map(|(id, number)| (BuildId(id), number as u32)),
                result: build.and(result.as_deref()).and_then(Outcome::named),
                started,
            }
        };
        Ok(Sql { text: text.into(), ..condition }.rows(self).await?.into_iter().map(progress).collect())
    }

    /// Each builder's finished build of the newest commit of each of its branches.
    pub async fn standings(&self) -> Result<Vec<Progress>> {
        self.progress(sql!(format!(
            "id IN (SELECT (SELECT id FROM request WHERE {BUILT} ORDER BY coalesce(change, 0) DESC, id DESC LIMIT 1) FROM line)"
        )))
        .await
    }

    /// The requests for the changes with ids from `first` to `last`.
    pub async fn progress_of(&self, first: i64, last: i64) -> Result<Vec<Progress>> {
        self.progress(sql!("change BETWEEN $1 AND $2 AND parent IS NULL", first, last)).await
    }

    /// For each builder, its first finished build and its first unfinished request that have the change.
    /// A build counts only if no force-push came between, and the builder's history reaches back so far.
    pub async fn progress_since(&self, branch: &str, change: i64) -> Result<Vec<Progress>> {
        let rewrite =
            sql!("SELECT min(id) FROM change WHERE rewrites = 1 AND branch = $1 AND id > $2", branch, change);
        let rewrite = rewrite.value::<Option<i64>>(self).await?.flatten().unwrap_or(i64::MAX);
        let select = format!(
            "id IN (SELECT (SELECT id FROM request WHERE {BUILT} AND coalesce(change, 0) >= $2 AND coalesce(change, 0) < $3
                            ORDER BY coalesce(change, 0), id LIMIT 1)
             FROM line WHERE branch = $1 AND (SELECT min(coalesce(change, 0)) FROM request WHERE {BUILT}) <= $2
             UNION ALL SELECT min(id) FROM request
             WHERE state IN ('waiting', 'queued', 'building') AND branch = $1 AND change + 0 >= $2 AND change + 0 < $3
               AND coalesce(parent, 0) = 0
             GROUP BY builder)"
        );
        self.progress(sql!(select, branch, change, rewrite)).await
    }

    /// For each builder with a failure that may have begun at the commit, the first build that says so.
    pub async fn suspicions(&self, commit: &CommitId) -> Result<Vec<Progress>> {
        let condition = "id IN (SELECT (SELECT request FROM build WHERE id = first.build)
                                FROM (SELECT min(build) AS build FROM suspect WHERE commit_id = $1 GROUP BY builder) AS first)";
        self.progress(sql!(condition, commit)).await
    }

    /// Those of these builds that left out steps after one failed. Buildbot does not list such steps,
    /// so a build of its own is compared with the last that passed.
    pub async fn cut_short(&self, builds: &[BuildId]) -> Result<Vec<BuildId>> {
        let text = format!(
            "SELECT id FROM build WHERE id IN {} AND (
                 EXISTS (SELECT 1 FROM step WHERE step.build = build.id AND step.result = 'skipped' AND step.id > (
                     SELECT min(id + 0) FROM step WHERE step.build = build.id AND step.result IN ('failure', 'exception')))
                 OR remote IS NOT NULL AND (SELECT count(*) FROM step WHERE step.build = build.id) < (
                     SELECT count(*) FROM step WHERE step.build = (
                         SELECT id FROM build AS green WHERE green.builder = build.builder AND green.number < build.number
                         AND green.result IN ('success', 'warnings') ORDER BY green.number DESC LIMIT 1)))",
            self.among()
        );
        Ok(Sql { text: text.into(), values: vec![ids(builds)?] }
            .column(self)
            .await?
            .into_iter()
            .map(BuildId)
            .collect())
    }

    /// The first `most` failures of each of these builds' steps, in order.
    pub async fn sightings(&self, builds: &[BuildId], most: u32) -> Result<Vec<Sighting>> {
        let text = format!(
            "SELECT step.build, finding.signature, verdict.body FROM step JOIN finding ON finding.step = step.id
             LEFT JOIN verdict ON verdict.build = step.build AND verdict.signature = finding.signature
             WHERE step.build IN {} AND position < $2 ORDER BY step.id, position",
            self.among()
        );
        let rows: Vec<(i64, String, Option<String>)> =
            Sql { text: text.into(), values: vec![ids(builds)?, most.into()] }.rows(self).await?;
        let sighting = |(build, signature, verdict): (_, _, Option<String>)| {
            let verdict = verdict.as_deref().map(serde_json::from_str).transpose()?;
            Ok(Sighting { build: BuildId(build), signature, verdict })
        };
        rows.into_iter().map(sighting).collect()
    }

    /// The kinds of verdict that each of these builds has.
    pub async fn verdict_kinds(&self, builds: &[BuildId]) -> Result<Vec<(BuildId, String)>> {
        let text = format!("SELECT DISTINCT build, kind FROM verdict WHERE build IN {}", self.among());
        let rows: Vec<(i64, String)> =
            Sql { text: text.into(), values: vec![ids(builds)?] }.rows(self).await?;
        Ok(rows.into_iter().map(|(build, kind)| (BuildId(build), kind)).collect())
    }

    pub async fn first_findings(&self, step: StepId, most: u32) -> Result<Vec<Finding>> {
        let select =
            sql!("SELECT body FROM finding WHERE step = $1 AND position < $2 ORDER BY position", step, most);
        select.column::<String>(self).await?.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
    }

    pub async fn finding(&self, build: BuildId, signature: &str) -> Result<Option<Finding>> {
        let select = sql!(
            "SELECT finding.body FROM step JOIN finding ON finding.step = step.id WHERE step.build = $1 AND signature = $2 LIMIT 1",
            build,
            signature
        );
        Ok(select.value::<String>(self).await?.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// For a failure that was already broken at `since`: the builder's verdict on it then, with its build.
    pub async fn origin(
        &self,
        builder: &str,
        signature: &str,
        since: &CommitId,
    ) -> Result<Option<(BuildId, Verdict)>> {
        let select = sql!(
            "SELECT build.id, body FROM build JOIN verdict ON verdict.build = build.id AND signature = $2
             WHERE commit_id = $3 AND builder || '' = $1 AND kind <> 'already_broken' ORDER BY build.id + 0 DESC LIMIT 1",
            builder,
            signature,
            since,
        );
        let found: Option<(i64, String)> = select.row(self).await?;
        found.map(|(build, body)| Ok((BuildId(build), serde_json::from_str(&body)?))).transpose()
    }
}
