//! The history of builds, in SQLite. All SQL is in this crate.

mod breakages;
mod builds;
mod history;
mod logs;
mod outbox;
mod verdicts;

use std::path::Path;
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{SqlSafeStr, SqlitePool};

pub use builds::{BuildId, Line, NewBuild, StepId};
pub use logs::LogWriter;
pub use outbox::{Intention, Pending};
pub use verdicts::{Judged, KnownBuild};

const MIGRATIONS: &[(&str, &str)] = &[
    ("builds", include_str!("../migrations/0001_builds.sql")),
    ("tests and delivery", include_str!("../migrations/0002_tests_and_delivery.sql")),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Database(String),
    #[error("it was written by a newer whobroke; upgrade, or use another --state")]
    TooNew,
    #[error("a stored record is damaged: {0}")]
    Record(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    pool: SqlitePool,
}

impl Store {
    /// Opens or creates the database, and migrates it.
    pub async fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, MIGRATIONS).await
    }

    async fn open_with(path: &Path, migrations: &[(&'static str, &'static str)]) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal)
            .busy_timeout(Duration::from_secs(30));
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await?;
        let migration = |(&(name, sql), version): (&(&'static str, &'static str), i64)| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        };
        match Migrator::with_migrations(migrations.iter().zip(1..).map(migration).collect()).run(&pool).await
        {
            Ok(()) => Ok(Self { pool }),
            Err(MigrateError::VersionMissing(_)) => Err(Error::TooNew),
            Err(other) => Err(Error::Database(other.to_string())),
        }
    }

    /// Folds the write-ahead log into the database file, so that a copy of that file is whole.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_history_from_each_earlier_schema_opens_whole() {
        use whobroke_model::{CommitId, Outcome, Reason, Step};
        for version in 1..MIGRATIONS.len() {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("history.sqlite");
            let old = Store::open_with(&path, &MIGRATIONS[..version]).await.unwrap();
            let line = Line { builder: "b", recipe: "r" };
            let new = NewBuild {
                line,
                commit: &CommitId("c".into()),
                worker: "w",
                reason: Reason::Head,
                serves: None,
            };
            let (build, _) = old.start_build(&new).await.unwrap();
            let step = old.start_step(build, "s").await.unwrap();
            let mut log = old.log_writer(step);
            log.write(b"kept").await.unwrap();
            log.flush().await.unwrap();
            old.finish_step(step, &Step { name: "s".into(), ..Step::default() }, &[]).await.unwrap();
            old.finish_build(build, Outcome::Success).await.unwrap();
            let before = old.builds(None, None, 9).await.unwrap();
            old.close().await;

            let (store, mut text) = (Store::open(&path).await.unwrap(), Vec::new());
            store.read_log(step, &mut text).await.unwrap();
            assert_eq!((store.builds(None, None, 9).await.unwrap(), &text[..]), (before, &b"kept"[..]));
            assert!(store.pending(1).await.unwrap().is_empty());
        }
    }

    #[tokio::test]
    async fn a_history_from_a_newer_release_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.sqlite");
        let newer = [MIGRATIONS, &[("future", "CREATE TABLE future (id INTEGER)")]].concat();
        Store::open_with(&path, &newer).await.unwrap().close().await;
        assert!(matches!(Store::open(&path).await, Err(Error::TooNew)));
    }
}
