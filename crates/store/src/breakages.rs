//! Breakages, and the pull requests that they belong to.

use sqlx::SqliteConnection;
use whobroke_model::{Breakage, CommitId, Status};

use crate::{Result, Store};

fn parse(bodies: Vec<String>) -> Result<Vec<Breakage>> {
    Ok(bodies.iter().map(|body| serde_json::from_str(body)).collect::<serde_json::Result<_>>()?)
}

pub(crate) async fn save(connection: &mut SqliteConnection, breakage: &Breakage) -> Result<()> {
    sqlx::query(
        "INSERT INTO breakage (builder, signature, culprit, landed, followed, body) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (builder, signature, culprit) DO UPDATE SET landed = $4, followed = $5, body = $6",
    )
    .bind(&breakage.failure.builder)
    .bind(breakage.failure.finding.signature.as_str())
    .bind(&breakage.culprit().id.0)
    .bind(&breakage.landed().id.0)
    .bind(matches!(breakage.status, Status::Open | Status::Reverted { relanded: None, .. }))
    .bind(serde_json::to_string(breakage)?)
    .execute(connection)
    .await?;
    Ok(())
}

impl Store {
    /// Newest first.
    pub async fn breakages(&self, builder: Option<&str>, most: u32) -> Result<Vec<Breakage>> {
        let select = sqlx::query_scalar(
            "SELECT body FROM breakage WHERE $1 IS NULL OR builder = $1 ORDER BY id DESC LIMIT $2",
        );
        parse(select.bind(builder).bind(most).fetch_all(&self.pool).await?)
    }

    /// The builder's latest breakages that are open, or reverted and not yet re-landed.
    pub async fn followed_breakages(&self, builder: &str) -> Result<Vec<Breakage>> {
        let select = sqlx::query_scalar(
            "SELECT body FROM breakage WHERE builder = $1 AND followed = 1 ORDER BY id DESC LIMIT 2000",
        );
        parse(select.bind(builder).fetch_all(&self.pool).await?)
    }

    /// Those that the commit caused or merged, on any builder, oldest first.
    pub async fn breakages_of(&self, commit: &CommitId) -> Result<Vec<Breakage>> {
        let select =
            sqlx::query_scalar("SELECT body FROM breakage WHERE landed = $1 OR culprit = $1 ORDER BY id");
        parse(select.bind(&commit.0).fetch_all(&self.pool).await?)
    }

    pub async fn link_pull(&self, commit: &CommitId, number: u32) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO pull_commit (commit_id, number) VALUES ($1, $2) ON CONFLICT (commit_id) DO UPDATE SET number = $2",
        );
        insert.bind(&commit.0).bind(number).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn breakages_of_pull(&self, number: u32) -> Result<Vec<Breakage>> {
        let select = sqlx::query_scalar(
            "SELECT body FROM breakage JOIN pull_commit ON commit_id = landed WHERE number = $1 ORDER BY id",
        );
        parse(select.bind(number).fetch_all(&self.pool).await?)
    }
}
