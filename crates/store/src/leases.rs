//! The servers of a farm. Each renews a lease, and what a dead one held goes back to the others.
//!
//! Leases go by the database's clock, so the servers' clocks need not agree.

use whobroke_model::Outcome;

use crate::database::Lock;
use crate::queue::select;
use crate::sql::{Sql, sql};
use crate::{Error, Result, Store, claims, now, now_ms};

impl Store {
    fn clock(&self) -> &'static str {
        self.dialect("unixepoch()", "CAST(extract(epoch FROM clock_timestamp()) AS BIGINT)")
    }

    /// The store as a new server sees it. An earlier server of the same name must be dead.
    pub async fn join(&self, name: &str, lease: i64) -> Result<Self> {
        self.dismiss(sql!("DELETE FROM server WHERE name = $1 OR $2 = 0", name, self.is_shared())).await?;
        let insert =
            format!("INSERT INTO server (name, expires) VALUES ($1, {} + $2) RETURNING id", self.clock());
        Ok(Self { server: Some(sql!(insert, name, lease).number(self).await?), ..self.clone() })
    }

    pub async fn renew(&self, lease: i64) -> Result<()> {
        let update = format!("UPDATE server SET expires = {} + $2 WHERE id = $1", self.clock());
        if sql!(update, self.server, lease).run(self).await? == 0 { Err(Error::Deposed) } else { Ok(()) }
    }

    /// Dismisses the servers whose leases have run out, and returns how many.
    pub async fn reap(&self) -> Result<u64> {
        self.dismiss(sql!(
            format!("DELETE FROM server WHERE expires < {} AND id <> $1", self.clock()),
            self.server
        ))
        .await
    }

    pub async fn leave(&self) -> Result<()> {
        self.dismiss(sql!("DELETE FROM server WHERE id = $1", self.server)).await.map(drop)
    }

    async fn dismiss(&self, delete: Sql) -> Result<u64> {
        let mut transaction = self.begin(Lock::Farm).await?;
        let dismissed = delete.run(&mut transaction).await?;
        if dismissed > 0 {
            let lost = "state = 'building' AND resumable = 0 AND server NOT IN (SELECT id FROM server)";
            for request in select((&mut transaction).into(), lost, Vec::new()).await? {
                claims::end(&mut transaction, &request, Outcome::Retry).await?;
            }
            for statement in [
                sql!(
                    "UPDATE request SET server = NULL, not_before = $1 WHERE state IN ('building', 'judging')
                     AND server IS NOT NULL AND server NOT IN (SELECT id FROM server)",
                    now_ms(),
                ),
                sql!(
                    "UPDATE worker SET server = NULL, since = $1 WHERE server IS NOT NULL AND server NOT IN (SELECT id FROM server)",
                    now()
                ),
                sql!("DELETE FROM duty WHERE server NOT IN (SELECT id FROM server)"),
            ] {
                statement.run(&mut transaction).await?;
            }
        }
        transaction.commit().await?;
        Ok(dismissed)
    }

    /// The id and name of each live server.
    pub async fn servers(&self) -> Result<Vec<(i64, String)>> {
        sql!("SELECT id, name FROM server ORDER BY id").rows(self).await
    }

    /// Returns whether this server has the duty now. It keeps it until it gives it up or dies.
    pub async fn take_duty(&self, name: &str) -> Result<bool> {
        let mut transaction = self.begin(Lock::None).await?;
        let insert = sql!(
            "INSERT INTO duty (name, server) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET server = $2 WHERE duty.server = $2",
            name,
            self.server,
        );
        let taken = insert.run(&mut transaction).await? == 1;
        transaction.commit().await?;
        Ok(taken)
    }

    /// Gives up one duty, or all.
    pub async fn give_up_duty(&self, name: Option<&str>) -> Result<()> {
        sql!("DELETE FROM duty WHERE (name = $1 OR $1 IS NULL) AND server = $2", name, self.server)
            .run(self)
            .await
            .map(drop)
    }
}
