//! Builds, their steps and their findings.

use whobroke_model::{Build, CommitId, Finding, Outcome, Reason, Step};

use crate::{Result, Store, now};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildId(pub(crate) i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepId(pub(crate) i64);

/// The builds that can be compared: one builder's, with one recipe.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub builder: &'a str,
    pub recipe: &'a str,
}

pub struct NewBuild<'a> {
    pub line: Line<'a>,
    pub commit: &'a CommitId,
    pub worker: &'a str,
    pub reason: Reason,
    pub serves: Option<BuildId>,
}

type BuildRow = (i64, String, u32, String, String, String, Option<String>, i64);

impl Store {
    /// Returns the build's key and its number.
    pub async fn start_build(&self, new: &NewBuild<'_>) -> Result<(BuildId, u32)> {
        let (id, number) = sqlx::query_as(
            "INSERT INTO build (builder, number, recipe, commit_id, worker, reason, serves, started)
             SELECT $1, coalesce(max(number), 0) + 1, $2, $3, $4, $5, $6, $7 FROM build WHERE builder = $1
             RETURNING id, number",
        )
        .bind(new.line.builder)
        .bind(new.line.recipe)
        .bind(&new.commit.0)
        .bind(new.worker)
        .bind(new.reason.as_str())
        .bind(new.serves.map(|build| build.0))
        .bind(now())
        .fetch_one(&self.pool)
        .await?;
        Ok((BuildId(id), number))
    }

    pub async fn finish_build(&self, build: BuildId, result: Outcome) -> Result<()> {
        sqlx::query("UPDATE build SET result = $2 WHERE id = $1")
            .bind(build.0)
            .bind(result.as_str())
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Closes the builds that a killed process left running.
    pub async fn cancel_unfinished(&self) -> Result<()> {
        sqlx::query("UPDATE build SET result = 'cancelled' WHERE result IS NULL").execute(&self.pool).await?;
        Ok(())
    }

    pub async fn start_step(&self, build: BuildId, name: &str) -> Result<StepId> {
        let insert = sqlx::query_scalar("INSERT INTO step (build, name) VALUES ($1, $2) RETURNING id");
        Ok(StepId(insert.bind(build.0).bind(name).fetch_one(&self.pool).await?))
    }

    pub async fn finish_step(&self, id: StepId, step: &Step, findings: &[Finding]) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query("UPDATE step SET result = $2, body = $3 WHERE id = $1")
            .bind(id.0)
            .bind(step.result.as_str())
            .bind(serde_json::to_string(step)?)
            .execute(&mut *transaction)
            .await?;
        for (finding, position) in findings.iter().flat_map(Finding::and_related).zip(0..) {
            sqlx::query("INSERT INTO finding (step, signature, position, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
                .bind(id.0)
                .bind(finding.signature.as_str())
                .bind(position)
                .bind(serde_json::to_string(&Finding { related: Vec::new(), ..finding.clone() })?)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// The newest builds first, of one builder or of all, and with one number or any.
    pub async fn builds(
        &self,
        builder: Option<&str>,
        number: Option<u32>,
        most: u32,
    ) -> Result<Vec<(BuildId, Build)>> {
        let rows: Vec<BuildRow> = sqlx::query_as(
            "SELECT id, builder, number, commit_id, worker, reason, result, started FROM build
             WHERE ($1 IS NULL OR builder = $1) AND ($2 IS NULL OR number = $2) ORDER BY id DESC LIMIT $3",
        )
        .bind(builder)
        .bind(number)
        .bind(most)
        .fetch_all(&self.pool)
        .await?;
        let mut builds = Vec::new();
        for (id, builder, number, commit, worker, reason, result, started) in rows {
            let steps = self.steps(BuildId(id)).await?.into_iter().map(|(_, step)| step).collect();
            let reason = Reason::ALL.into_iter().find(|known| known.as_str() == reason).unwrap_or_default();
            let result = Outcome::ALL.into_iter().find(|known| Some(known.as_str()) == result.as_deref());
            builds.push((
                BuildId(id),
                Build { builder, number, commit: CommitId(commit), worker, reason, result, started, steps },
            ));
        }
        Ok(builds)
    }

    /// A step that never finished reads as cancelled.
    pub async fn steps(&self, build: BuildId) -> Result<Vec<(StepId, Step)>> {
        let select = sqlx::query_as("SELECT id, name, body FROM step WHERE build = $1 ORDER BY id");
        let rows: Vec<(i64, String, Option<String>)> = select.bind(build.0).fetch_all(&self.pool).await?;
        let step = |(id, name, body): (i64, String, Option<String>)| {
            let unfinished = Step { name, result: Outcome::Cancelled, ..Step::default() };
            Ok((StepId(id), body.map_or(Ok(unfinished), |body| serde_json::from_str(&body))?))
        };
        rows.into_iter().map(step).collect()
    }
}
