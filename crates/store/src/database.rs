//! Opening and migrating a database, and its transactions.
//!
//! SQLite has one writer at a time. PostgreSQL is given the same rule by a lock, for all transactions
//! that read what they then change, so one piece of code is right on both.

use std::fmt::Arguments;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Connection, SqlSafeStr};
use tokio::sync::Semaphore;

use crate::clock::Clock;
use crate::damaged::Damaged;
use crate::error::{Error, Result};
use crate::objects::Objects;
use crate::sql::{On, Pending, Pool, Transaction, sql};

/// The pages' queries use `AS MATERIALIZED`.
const OLDEST_POSTGRES: u32 = 12;

type Migrations<'a> = &'a [(&'static str, &'static str)];

const SQLITE: Migrations = &[
    ("builds", include_str!("../migrations/0001_builds.sql")),
    ("tests and delivery", include_str!("../migrations/0002_tests_and_delivery.sql")),
    ("farm", include_str!("../migrations/0003_farm.sql")),
    ("pages and watch", include_str!("../migrations/0004_pages_and_watch.sql")),
    ("reverts", include_str!("../migrations/0005_reverts.sql")),
    ("former signatures", include_str!("../migrations/0006_former_signatures.sql")),
    ("stored investigations", include_str!("../migrations/0007_stored_investigations.sql")),
    ("shared investigations", include_str!("../migrations/0008_shared_investigations.sql")),
    ("sheriff", include_str!("../migrations/0009_sheriff.sql")),
    ("reductions", include_str!("../migrations/0010_reductions.sql")),
    ("watched actions", include_str!("../migrations/0011_watched_actions.sql")),
    ("flaky names", include_str!("../migrations/0012_flaky_names.sql")),
];
const POSTGRES: Migrations = &[
    ("history and farm", include_str!("../migrations/postgres/0001_history_and_farm.sql")),
    ("pages and watch", include_str!("../migrations/postgres/0002_pages_and_watch.sql")),
    ("reverts", include_str!("../migrations/postgres/0003_reverts.sql")),
    ("former signatures", include_str!("../migrations/postgres/0004_former_signatures.sql")),
    ("stored investigations", include_str!("../migrations/postgres/0005_stored_investigations.sql")),
    ("shared investigations", include_str!("../migrations/postgres/0006_shared_investigations.sql")),
    ("sheriff", include_str!("../migrations/postgres/0007_sheriff.sql")),
    ("reductions", include_str!("../migrations/postgres/0008_reductions.sql")),
    ("watched actions", include_str!("../migrations/postgres/0009_watched_actions.sql")),
    ("flaky names", include_str!("../migrations/postgres/0010_flaky_names.sql")),
];

const NO_POOLER: &str = "connect to PostgreSQL itself, and not through PgBouncer";
const CONNECTIONS: u32 = 8;
const READERS: u32 = 4;

/// Which other transactions must wait.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    /// It touches only the rows of a build that this server holds.
    None,
    /// It changes the queue, the verdicts or the outbox.
    Farm,
    /// It gives ids to the names of tests.
    Tests,
}

/// An open database. Clones share its connections. Most methods are on its parts, such as `queue()`.
#[derive(Clone)]
pub struct Store {
    pub(crate) pool: Pool,
    pub(crate) objects: Objects,
    /// The server in whose name it writes.
    pub(crate) server: Option<i64>,
    pub(crate) id: Arc<str>,
    /// Logs wait here and not for a connection, so that other statements do not wait behind them all.
    pub(crate) log_permits: Arc<Semaphore>,
    pub(crate) damaged: Damaged,
    clock: Clock,
}

impl<'a> From<&'a Store> for On<'a> {
    fn from(store: &'a Store) -> Self {
        Self::Pool(&store.pool)
    }
}

fn migrator(migrations: Migrations) -> Migrator {
    let mut numbered = Vec::new();
    for (&(name, sql), version) in migrations.iter().zip(1..) {
        numbered.push(Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false));
    }
    Migrator::with_migrations(numbered)
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(_) => Self::TooNew,
            other => Self::Database(other.to_string()),
        }
    }
}

/// A connection that was used just now is not worth a round trip to test.
fn postgres_pool(connections: u32) -> PgPoolOptions {
    PgPoolOptions::new().max_connections(connections).test_before_acquire(false).before_acquire(
        |connection, facts| {
            Box::pin(async move {
                Ok(facts.idle_for < Duration::from_millis(200) || connection.ping().await.is_ok())
            })
        },
    )
}

async fn sqlite(path: &Path, migrations: Migrations<'_>) -> Result<Pool> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Normal)
        .busy_timeout(Duration::from_secs(30))
        .statement_cache_capacity(200);
    let pool =
        SqlitePoolOptions::new().max_connections(1).test_before_acquire(false).connect_with(options).await?;
    migrator(migrations).run(&pool).await?;
    Ok(Pool::Sqlite(pool))
}

/// PgBouncer refuses our settings. In its transaction mode it would also break the locks that a session holds.
fn why_not_connected(error: sqlx::Error) -> Error {
    match error.as_database_error().map(|said| said.message()) {
        Some(said) if said.contains("unsupported startup parameter") => {
            Error::Database(format!("{said}; {NO_POOLER}"))
        }
        _ => error.into(),
    }
}

impl Store {
    /// Opens or creates an SQLite database, and migrates it.
    pub fn open(path: &Path) -> Pending<'_, Self> {
        Box::pin(async { Self::with_pool(sqlite(path, SQLITE).await?).await })
    }

    /// As `open`, but the file must be a history already, and undamaged.
    pub async fn open_existing(path: &Path) -> Result<Self> {
        let pool = Pool::Sqlite(
            SqlitePoolOptions::new().connect_with(SqliteConnectOptions::new().filename(path)).await?,
        );
        let tables =
            sql!("SELECT count(*) FROM sqlite_schema WHERE name IN ('_sqlx_migrations', 'log_chunk')");
        if tables.number(On::Pool(&pool)).await? < 2 {
            return Err(Error::Database("it is not a history of whobroke's".to_owned()));
        }
        if sql!("PRAGMA quick_check(1)").value::<String>(On::Pool(&pool)).await?.as_deref() != Some("ok") {
            return Err(Error::Database("it is damaged".to_owned()));
        }
        drop(pool);
        Self::open(path).await
    }

    /// Opens a PostgreSQL database, and migrates it.
    pub async fn connect(url: &str) -> Result<Self> {
        let options: PgConnectOptions = url.parse()?;
        let options = options.options([
            // A frozen server must not hold the lock for ever.
            ("idle_in_transaction_session_timeout", "10s"),
            // Compiling a page's query takes longer than running it.
            ("jit", "off"),
            // The rows that are looked up by their keys are recent, and so in memory.
            ("random_page_cost", "1.1"),
        ]);
        // A pool would keep trying, and then report a time-out instead of the cause.
        let mut first = sqlx::PgConnection::connect_with(&options).await.map_err(why_not_connected)?;
        if let Some(version) = first.server_version_num().map(|number| number / 10_000)
            && version < OLDEST_POSTGRES
        {
            return Err(Error::Database(format!(
                "it is PostgreSQL {version}, and {OLDEST_POSTGRES} or later is needed"
            )));
        }
        // PgBouncer can be told to drop our settings instead of refusing them. A plain query prepares nothing.
        let setting = sqlx::raw_sql("SHOW idle_in_transaction_session_timeout").fetch_one(&mut first).await?;
        if sqlx::Row::try_get::<String, _>(&setting, 0)? != "10s" {
            return Err(Error::Database(format!("it has dropped the connection's settings; {NO_POOLER}")));
        }
        migrator(POSTGRES).run(&mut first).await?;
        first.close().await?;
        Self::with_pool(Pool::Postgres(postgres_pool(CONNECTIONS).connect_lazy_with(options))).await
    }

    async fn with_pool(pool: Pool) -> Result<Self> {
        let log_permits = Arc::new(Semaphore::new(if matches!(pool, Pool::Sqlite(_)) { 1 } else { 2 }));
        let mut store = Self {
            pool,
            log_permits,
            objects: Objects::default(),
            server: None,
            id: "".into(),
            damaged: Damaged::default(),
            clock: Clock::System,
        };
        let select = || sql!("SELECT value FROM setting WHERE name = 'id'");
        if select().value::<String>(&store).await?.is_none() {
            let id = format!("{:016x}", fastrand::u64(..));
            sql!("INSERT INTO setting (name, value) VALUES ('id', $1) ON CONFLICT DO NOTHING", &id)
                .run(&store)
                .await?;
        }
        store.id = select().value::<String>(&store).await?.unwrap_or_default().into();
        Ok(store)
    }

    pub fn with_objects(self, objects: Objects) -> Self {
        Self { objects, ..self }
    }

    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// The same store as the server with this id sees it.
    pub(crate) fn as_server(&self, server: i64) -> Self {
        Self { server: Some(server), ..self.clone() }
    }

    /// The same store on connections of its own, so that readers do not wait behind the builds' writes.
    pub fn for_reading(&self) -> Self {
        let pool = match &self.pool {
            Pool::Sqlite(pool) => Pool::Sqlite(
                SqlitePoolOptions::new()
                    .max_connections(READERS)
                    .test_before_acquire(false)
                    .connect_lazy_with((*pool.connect_options()).clone()),
            ),
            Pool::Postgres(pool) => {
                Pool::Postgres(postgres_pool(READERS).connect_lazy_with((*pool.connect_options()).clone()))
            }
        };
        Self { pool, ..self.clone() }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Seconds since 1970.
    pub fn now(&self) -> i64 {
        self.clock.now()
    }

    /// Milliseconds since 1970.
    pub fn now_ms(&self) -> i64 {
        self.clock.now_ms()
    }

    /// Parses a stored row. One that is damaged is passed over, so that it does not stop all other work.
    /// `what` names the row.
    pub(crate) fn readable<T: serde::de::DeserializeOwned>(&self, what: Arguments, body: &str) -> Option<T> {
        serde_json::from_str(body).inspect_err(|error| self.damaged.note(&what.to_string(), body, error)).ok()
    }

    /// Says once that a row which the caller cannot parse is set aside.
    pub fn note_damaged(&self, what: &str, body: &str, error: &dyn std::fmt::Display) {
        self.damaged.note(what, body, error);
    }

    /// How many different rows this process has set aside.
    pub fn damaged_rows(&self) -> usize {
        self.damaged.count()
    }

    /// Tells this database from every other.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether other servers can use it at the same time.
    pub fn is_shared(&self) -> bool {
        matches!(self.pool, Pool::Postgres(_))
    }

    pub(crate) fn dialect(&self, sqlite: &'static str, postgres: &'static str) -> &'static str {
        if self.is_shared() { postgres } else { sqlite }
    }

    /// What follows `IN` to mean the numbers in the JSON array `$1`.
    pub(crate) fn among(&self) -> &'static str {
        self.dialect(
            "(SELECT value FROM json_each($1))",
            "(SELECT unnest(translate($1, '[]', '{}')::bigint[]))",
        )
    }

    /// As `among`, for a JSON array of texts in this parameter.
    pub(crate) fn among_texts(&self, parameter: &str) -> String {
        let elements = self.dialect("json_each(?)", "json_array_elements_text(?::json)");
        format!("(SELECT value FROM {})", elements.replace('?', parameter))
    }

    /// Fails if this server's lease has passed to others, and keeps it from passing until the end.
    pub(crate) fn begin(&self, lock: Lock) -> Pending<'_, Transaction> {
        Box::pin(self.begin_unboxed(lock))
    }

    async fn begin_unboxed(&self, lock: Lock) -> Result<Transaction> {
        let pool = match &self.pool {
            Pool::Sqlite(pool) => return Ok(Transaction::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?)),
            Pool::Postgres(pool) => pool,
        };
        let begin = match lock {
            Lock::None => "BEGIN",
            Lock::Farm => "BEGIN; SELECT pg_advisory_xact_lock(2003332962, 1)",
            Lock::Tests => "BEGIN; SELECT pg_advisory_xact_lock(2003332962, 2)",
        };
        let mut transaction = Transaction::Postgres(pool.begin_with(begin).await?);
        if let Some(server) = self.server {
            let held = sql!("SELECT id FROM server WHERE id = $1 FOR KEY SHARE", server);
            held.value::<i64>(&mut transaction).await?.ok_or(Error::LeaseLost)?;
        }
        Ok(transaction)
    }

    pub async fn ping(&self) -> Result<()> {
        sql!("SELECT count(*) FROM setting").number(self).await.map(drop)
    }

    /// Folds SQLite's write-ahead log into the database file, so that a copy of that file is whole.
    pub async fn close(&self) {
        match &self.pool {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::Postgres(pool) => pool.close().await,
        }
    }
}

#[cfg(test)]
#[path = "../tests/postgres/mod.rs"]
mod postgres;

#[cfg(test)]
mod tests {
    use whobroke_model::Outcome;

    use super::*;

    #[tokio::test]
    async fn a_history_from_each_earlier_schema_opens_whole() {
        for version in 1..SQLITE.len() {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("history.sqlite");
            let old = sqlite(&path, &SQLITE[..version]).await.unwrap();
            let frame = |text: &str| zstd::bulk::compress(text.as_bytes(), 3).unwrap();
            let mut rows = vec![
                sql!(
                    "INSERT INTO build (id, builder, number, recipe, commit_id, worker, reason, result, judged, started)
                     VALUES (1, 'b', 4, 'r', 'c', 'w', 'head', 'success', 1, 9)"
                ),
                sql!(
                    r#"INSERT INTO step (id, build, name, result, body) VALUES (1, 1, 's', 'success', '{"name":"s","result":"success","seconds":2,"first_line":1}')"#
                ),
                sql!("INSERT INTO log_chunk (step, position, first_line, data) VALUES (1, 0, 1, $1), (1, 1, 2, $2)", frame("one\ntw"), frame("o\nthree\n")),
            ];
            let waiting: &[&str] = if version > 1 { &["z", "a"] } else { &[] };
            for &key in waiting {
                rows.push(sql!(
                    "INSERT INTO outbox (key, channel, body, created) VALUES ($1, 'mail', '', 5)",
                    key
                ));
            }
            for row in rows {
                row.run(On::Pool(&old)).await.unwrap();
            }

            let store = Store::open(&path).await.unwrap();
            let mut text = Vec::new();
            let crate::StoredBuild { id, build } =
                store.builds().list(None, None, 9).await.unwrap().remove(0);
            assert_eq!(
                (build.number, build.result, build.steps[0].seconds),
                (4, Some(Outcome::Success), 2.0)
            );
            let step = store.builds().steps(id).await.unwrap()[0].id;
            store.logs().write_to(step, &mut text).await.unwrap();
            assert_eq!(
                (&text[..], store.logs().count_lines(step).await.unwrap()),
                (&b"one\ntwo\nthree\n"[..], 3)
            );
            let third = store.logs().reader(step, 3, None).await.unwrap().next().await.unwrap();
            assert_eq!(third.unwrap(), "three\n");
            let keys: Vec<_> =
                store.outbox().pending("mail", 0, 10).await.unwrap().into_iter().map(|it| it.key).collect();
            assert_eq!(keys, waiting);
        }
    }

    /// Fills the farm's first schema, and checks what the pages find there after `migrate`.
    async fn the_pages_find_what_was_there_before_them(
        old: Pool,
        migrate: impl Future<Output = Result<Store>>,
    ) {
        for row in [
            "INSERT INTO build (id, builder, number, recipe, commit_id, worker, reason, result, started) VALUES (1, 'b', 4, 'r', 'c', 'w', 'head', 'failure', 9)",
            "INSERT INTO step (id, build, name) VALUES (1, 1, 's')",
            "INSERT INTO test (id, name) VALUES (1, 'a :: t')",
            r#"INSERT INTO finding (step, signature, position, body) VALUES (1, 'x', 0, '{"headline":"\u0000 \\u0000","test":"a :: t"}'), (1, 'y', 1, '{}')"#,
            r#"INSERT INTO breakage (builder, signature, culprit, landed, followed, body)
               VALUES ('b', 'x', 'c', 'c', 1, '{"status":"open"}'), ('b', 'y', 'c', 'c', 1, '{"status":"reverted"}')"#,
            "INSERT INTO change (branch, commit_id, author, message, files, unsettles, committed, seen) VALUES
             ('main', 'c', 'a <b>', 'Revert (#3) (#12)\n\nSee (#13)', '[]', 'null', 1, 1), ('main', 'd', 'a <b>', 'One line (#14)', '[]', 'null', 1, 1),
             ('main', 'e', 'a <b>', 'Not (#12) at the end', '[]', 'null', 1, 1)",
        ] {
            sql!(row).run(On::Pool(&old)).await.unwrap();
        }
        let store = migrate.await.unwrap();
        assert_eq!(store.tests().latest_failures("a :: t").await.unwrap()[0].builder, "b");
        let open =
            crate::BreakageRow { id: 1, builder: "b".into(), signature: "x".into(), culprit: "c".into() };
        assert_eq!(store.verdicts().open_breakages().await.unwrap(), [open]);
        for (pull, commits) in [(3, ""), (12, "c"), (13, ""), (14, "d")] {
            let changes = store.changes().list(crate::Changes::Merging(pull), 9).await.unwrap();
            assert_eq!(changes.into_iter().map(|change| change.commit.id.0).collect::<String>(), commits);
        }
    }

    #[tokio::test]
    async fn a_farm_on_sqlite_gets_pages() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.sqlite");
        the_pages_find_what_was_there_before_them(
            sqlite(&path, &SQLITE[..3]).await.unwrap(),
            Store::open(&path),
        )
        .await;
    }

    #[tokio::test]
    async fn a_farm_on_postgresql_gets_pages() {
        let folder = tempfile::tempdir().unwrap();
        let server = postgres::Postgres::start(folder.path()).await;
        let old = postgres_pool(1).connect(&server.url).await.unwrap();
        migrator(&POSTGRES[..1]).run(&old).await.unwrap();
        the_pages_find_what_was_there_before_them(Pool::Postgres(old), Store::connect(&server.url)).await;
    }

    #[tokio::test]
    async fn a_history_from_a_newer_release_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.sqlite");
        sqlite(&path, &[SQLITE, &[("future", "CREATE TABLE future (id INTEGER)")]].concat()).await.unwrap();
        assert!(matches!(Store::open(&path).await, Err(Error::TooNew)));
    }
}
