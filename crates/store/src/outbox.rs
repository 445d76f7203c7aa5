//! What we mean to send. An intention is written in the transaction that causes it, and crossed out
//! only after the other side has taken it, so a kill can repeat a delivery but never lose one.

use sqlx::SqliteConnection;

use crate::{Result, Store, now};

#[derive(Clone, Debug)]
pub struct Intention {
    pub key: String,
    /// The server that takes it. A pause holds back all of a channel.
    pub channel: String,
    pub body: String,
    /// Whether to deliver it again if its key has been delivered before.
    pub repeats: bool,
}

pub struct Pending {
    pub key: String,
    pub channel: String,
    pub body: String,
    pub attempts: u32,
    revision: i64,
}

pub(crate) async fn enqueue(connection: &mut SqliteConnection, intention: &Intention) -> Result<()> {
    sqlx::query(
        "INSERT INTO outbox (key, channel, body, created) VALUES ($1, $2, $3, $4)
         ON CONFLICT (key) DO UPDATE SET body = $3, revision = revision + 1, attempts = 0, delivered = NULL WHERE $5",
    )
    .bind(&intention.key)
    .bind(&intention.channel)
    .bind(&intention.body)
    .bind(now())
    .bind(intention.repeats)
    .execute(connection)
    .await?;
    Ok(())
}

impl Store {
    pub async fn enqueue(&self, intention: &Intention) -> Result<()> {
        enqueue(&mut *self.pool.acquire().await?, intention).await
    }

    /// Oldest first, leaving out those that have been refused `tries` times.
    pub async fn pending(&self, tries: u32) -> Result<Vec<Pending>> {
        let select = "SELECT key, channel, body, attempts, revision FROM outbox WHERE delivered IS NULL AND attempts < $1 ORDER BY created, rowid";
        let rows: Vec<(String, String, String, u32, i64)> =
            sqlx::query_as(select).bind(tries).fetch_all(&self.pool).await?;
        Ok(rows
            .into_iter()
            .map(|(key, channel, body, attempts, revision)| Pending {
                key,
                channel,
                body,
                attempts,
                revision,
            })
            .collect())
    }

    pub async fn delivered(&self, pending: &Pending) -> Result<()> {
        let update =
            sqlx::query("UPDATE outbox SET delivered = $3, error = NULL WHERE key = $1 AND revision = $2");
        update.bind(&pending.key).bind(pending.revision).bind(now()).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn refused(&self, pending: &Pending, error: &str) -> Result<()> {
        sqlx::query("UPDATE outbox SET attempts = attempts + 1, error = $2 WHERE key = $1")
            .bind(&pending.key)
            .bind(error)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// How many intentions whose key starts so were written in the last `seconds`.
    pub async fn intended_lately(&self, prefix: &str, seconds: i64) -> Result<u32> {
        let select =
            sqlx::query_scalar("SELECT count(*) FROM outbox WHERE instr(key, $1) = 1 AND created > $2");
        Ok(select.bind(prefix).bind(now() - seconds).fetch_one(&self.pool).await?)
    }

    pub async fn delivered_lately(&self, channel: &str, seconds: i64) -> Result<u32> {
        let select = sqlx::query_scalar(
            "SELECT coalesce(sum(revision), 0) FROM outbox WHERE channel = $1 AND delivered > $2",
        );
        Ok(select.bind(channel).bind(now() - seconds).fetch_one(&self.pool).await?)
    }

    pub async fn pause(&self, channel: &str, seconds: u32) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO pause (channel, until) VALUES ($1, $2) ON CONFLICT (channel) DO UPDATE SET until = $2",
        );
        // The clock counts whole seconds, and must not round the wait down.
        insert.bind(channel).bind(now() + i64::from(seconds) + 1).execute(&self.pool).await?;
        Ok(())
    }

    /// The seconds for which the channel is still paused.
    pub async fn paused(&self, channel: &str) -> Result<u64> {
        let until: Option<i64> = sqlx::query_scalar("SELECT until FROM pause WHERE channel = $1")
            .bind(channel)
            .fetch_optional(&self.pool)
            .await?;
        Ok((until.unwrap_or(0) - now()).max(0).unsigned_abs())
    }
}
