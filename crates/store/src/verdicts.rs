//! Verdicts, and what earlier builds contribute to the next.

use whobroke_model::{Breakage, CommitId, Failure, Signature, Verdict};

use crate::{BuildId, Intention, Line, Result, Store};

/// A build that a later one can be compared with.
pub struct KnownBuild {
    pub id: BuildId,
    pub commit: CommitId,
    /// Otherwise it failed, and each of its failures has a verdict.
    pub green: bool,
}

/// All that follows from judging one build. It is stored whole or not at all.
pub struct Judged<'a> {
    pub build: BuildId,
    pub failures: &'a [Failure],
    /// Those that are new or changed.
    pub breakages: &'a [Breakage],
    pub intentions: &'a [Intention],
}

impl Store {
    pub async fn record(&self, Judged { build, failures, breakages, intentions }: Judged<'_>) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        for breakage in breakages {
            crate::breakages::save(&mut transaction, breakage).await?;
        }
        for intention in intentions {
            crate::outbox::enqueue(&mut transaction, intention).await?;
        }
        for failure in failures {
            for finding in failure.finding.and_related() {
                sqlx::query("INSERT INTO verdict (build, signature, kind, body) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
                    .bind(build.0)
                    .bind(finding.signature.as_str())
                    .bind(failure.verdict.judgement.as_str())
                    .bind(serde_json::to_string(&failure.verdict)?)
                    .execute(&mut *transaction)
                    .await?;
            }
        }
        sqlx::query("UPDATE build SET judged = 1 WHERE id = $1")
            .bind(build.0)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Newest first.
    pub async fn known_builds(&self, line: Line<'_>) -> Result<Vec<KnownBuild>> {
        let rows: Vec<(i64, String, bool)> = sqlx::query_as(
            "SELECT id, commit_id, result IN ('success', 'warnings') FROM build
             WHERE builder = $1 AND recipe = $2 AND reason <> 'partial' AND (judged = 1 OR result IN ('success', 'warnings'))
             ORDER BY id DESC LIMIT 5000",
        )
        .bind(line.builder)
        .bind(line.recipe)
        .fetch_all(&self.pool)
        .await?;
        Ok(rows
            .into_iter()
            .map(|(id, commit, green)| KnownBuild { id: BuildId(id), commit: CommitId(commit), green })
            .collect())
    }

    pub async fn verdict(&self, build: BuildId, signature: &Signature) -> Result<Option<Verdict>> {
        let select = sqlx::query_scalar("SELECT body FROM verdict WHERE build = $1 AND signature = $2");
        let body: Option<String> =
            select.bind(build.0).bind(signature.as_str()).fetch_optional(&self.pool).await?;
        Ok(body.map(|body| serde_json::from_str(&body)).transpose()?)
    }

    /// The commits that any builder has lately blamed for this failure.
    pub async fn blamed_for(&self, signature: &Signature) -> Result<Vec<CommitId>> {
        let select = sqlx::query_scalar(
            "SELECT body FROM verdict WHERE signature = $1 AND kind = 'introduced' ORDER BY build DESC LIMIT 20",
        );
        let bodies: Vec<String> = select.bind(signature.as_str()).fetch_all(&self.pool).await?;
        let verdicts = bodies
            .iter()
            .map(|body| serde_json::from_str::<Verdict>(body))
            .collect::<serde_json::Result<Vec<_>>>()?;
        Ok(verdicts.iter().filter_map(|verdict| Some(verdict.judgement.culprit()?.id.clone())).collect())
    }
}
