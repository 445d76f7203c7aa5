//! The ids of builders and workers, and which server each worker is connected to.

use std::collections::HashMap;

use crate::database::Lock;
use crate::queue::cancel;
use crate::sql::sql;
use crate::{Result, Store, now};

#[derive(Clone, Debug)]
pub struct StoredWorker {
    pub id: i64,
    pub name: String,
    pub server: Option<i64>,
    pub paused: bool,
    pub draining: bool,
    /// JSON.
    pub info: String,
}

impl Store {
    /// Brings the queue into line with a config. `builders` are all of them, each with whether it
    /// waits for another.
    pub async fn configure(&self, builders: &[(&str, bool)], workers: &[&str]) -> Result<()> {
        let mut transaction = self.begin(Lock::Farm).await?;
        let names: Vec<&str> = builders.iter().map(|(name, _)| *name).collect();
        for (table, names) in [("builder", &names[..]), ("worker", workers)] {
            let known: Vec<String> =
                sql!(format!("SELECT name FROM {table}")).column(&mut transaction).await?;
            let mut known: std::collections::HashSet<String> = known.into_iter().collect();
            // `run` writes to the same history.
            let earlier: Vec<String> =
                sql!(format!("SELECT DISTINCT {table} FROM build")).column(&mut transaction).await?;
            let mut new: Vec<String> = names.iter().map(|&name| name.to_owned()).chain(earlier).collect();
            new.retain(|name| known.insert(name.clone()));
            for name in new {
                sql!(format!("INSERT INTO {table} (name) VALUES ($1)"), &name).run(&mut transaction).await?;
            }
        }
        let queued = sql!("SELECT DISTINCT builder FROM request WHERE state IN ('waiting', 'queued')");
        for builder in queued.column::<String>(&mut transaction).await? {
            match builders.iter().find(|(name, _)| *name == builder) {
                Some((_, true)) => 0,
                Some((_, false)) => {
                    sql!(
                        "UPDATE request SET state = 'queued' WHERE state = 'waiting' AND builder = $1",
                        &builder
                    )
                    .run(&mut transaction)
                    .await?
                }
                None => {
                    cancel(&mut transaction, "state <> 'building' AND builder = $1", (&builder).into())
                        .await?
                }
            };
        }
        transaction.commit().await
    }

    pub async fn builder_ids(&self) -> Result<HashMap<String, i64>> {
        Ok(sql!("SELECT name, id FROM builder").rows(self).await?.into_iter().collect())
    }

    /// All of them, or the one with this name, or else with this id.
    pub async fn workers(&self, only: Option<&str>) -> Result<Vec<StoredWorker>> {
        let select = "SELECT id, name, server, paused = 1, draining = 1, info FROM worker";
        let select = match only {
            Some(name) => {
                let select = format!("{select} WHERE name = $1 OR id = $2 ORDER BY name = $1 DESC LIMIT 1");
                sql!(select, name, name.parse::<i64>().ok())
            }
            None => sql!(format!("{select} ORDER BY id")),
        };
        let worker = |(id, name, server, paused, draining, info)| StoredWorker {
            id,
            name,
            server,
            paused,
            draining,
            info,
        };
        Ok(select.rows(self).await?.into_iter().map(worker).collect())
    }

    /// This server's workers that may take no new build, each with whether it is draining.
    pub async fn held_back(&self) -> Result<HashMap<String, bool>> {
        let select = sql!(
            "SELECT name, draining = 1 FROM worker WHERE server = $1 AND (paused = 1 OR draining = 1)",
            self.server
        );
        Ok(select.rows(self).await?.into_iter().collect())
    }

    /// Returns whether no other server has the worker.
    pub async fn attach(&self, worker: &str, info: &str) -> Result<bool> {
        let mut transaction = self.begin(Lock::None).await?;
        let update = sql!(
            "UPDATE worker SET server = $2, info = $3, since = $4 WHERE name = $1 AND (server IS NULL OR server = $2)",
            worker,
            self.server,
            info,
            now(),
        );
        let attached = update.run(&mut transaction).await? == 1;
        transaction.commit().await?;
        Ok(attached)
    }

    /// With `drained`, it is welcome to build again when it comes back.
    pub async fn detach(&self, worker: &str, drained: bool) -> Result<()> {
        sql!(
            "UPDATE worker SET server = NULL, since = $3, draining = CASE $4 WHEN 1 THEN 0 ELSE draining END
             WHERE name = $1 AND server = $2",
            worker,
            self.server,
            now(),
            drained,
        )
        .run(self)
        .await
        .map(drop)
    }

    /// `None` leaves a flag as it is.
    pub async fn hold_back(&self, worker: &str, paused: Option<bool>, draining: Option<bool>) -> Result<()> {
        sql!(
            "UPDATE worker SET paused = coalesce($2, paused), draining = coalesce($3, draining), since = $4 WHERE name = $1",
            worker, paused, draining, now(),
        )
        .run(self)
        .await
        .map(drop)
    }
}
