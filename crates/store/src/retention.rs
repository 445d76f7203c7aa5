//! Deleting what is old. Breakages stay, and so do each builder's latest build and all that an
//! unfinished request needs.

use crate::database::Lock;
use crate::sql::sql;
use crate::{Result, StepId, Store};

/// Small batches leave room for the builds' own writes.
const BATCH: u32 = 200;

const EXPIRED: &str = "build.started < $1 AND build.result IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM request JOIN request AS root ON root.id = coalesce(request.parent, request.id)
    WHERE request.id = build.request AND root.state = 'judging')";

impl Store {
    pub(crate) async fn delete_log(&self, step: StepId) -> Result<()> {
        // Objects first: a row without its object is found again next time, but not the reverse.
        let objects = sql!("SELECT object FROM log_chunk WHERE step = $1 AND object IS NOT NULL", step);
        for key in objects.column::<String>(self).await? {
            self.objects.delete(&key).await?;
        }
        sql!("DELETE FROM log_chunk WHERE step = $1", step).run(self).await.map(drop)
    }

    /// Deletes the logs of the builds that started before `time`, and returns how many.
    pub async fn expire_logs(&self, time: i64) -> Result<u64> {
        let select = format!(
            "SELECT step.id FROM step JOIN build ON build.id = step.build
             WHERE step.id > $3 AND EXISTS (SELECT 1 FROM log_chunk WHERE log_chunk.step = step.id) AND {EXPIRED}
             ORDER BY step.id LIMIT $2"
        );
        let (mut deleted, mut last) = (0, 0);
        loop {
            let steps: Vec<i64> = sql!(select.clone(), time, BATCH, last).column(self).await?;
            if steps.is_empty() {
                return Ok(deleted);
            }
            for step in steps {
                self.delete_log(StepId(step)).await?;
                (deleted, last) = (deleted + 1, step);
            }
        }
    }

    /// Deletes the builds that started before `time`, with all that belongs to them, and returns how many.
    pub async fn expire_builds(&self, time: i64) -> Result<u64> {
        self.expire_logs(time).await?;
        // An experiment names the build that it serves, so that one goes in a later round.
        let select = format!(
            "SELECT id FROM build WHERE {EXPIRED}
             AND NOT EXISTS (SELECT 1 FROM build AS experiment WHERE experiment.serves = build.id)
             AND EXISTS (SELECT 1 FROM build AS later WHERE later.builder = build.builder AND later.number > build.number)
             AND NOT EXISTS (SELECT 1 FROM step JOIN log_chunk ON log_chunk.step = step.id WHERE step.build = build.id)
             LIMIT $2"
        );
        let mut deleted = 0;
        loop {
            let builds: Vec<i64> = sql!(select.clone(), time, BATCH).column(self).await?;
            if builds.is_empty() {
                break;
            }
            let mut transaction = self.begin(Lock::Farm).await?;
            for build in builds {
                for table in ["finding", "test_run", "trial"] {
                    let delete =
                        format!("DELETE FROM {table} WHERE step IN (SELECT id FROM step WHERE build = $1)");
                    sql!(delete, build).run(&mut transaction).await?;
                }
                for delete in [
                    "DELETE FROM step WHERE build = $1",
                    "DELETE FROM verdict WHERE build = $1",
                    "DELETE FROM investigation WHERE build = $1",
                    "DELETE FROM build WHERE id = $1",
                ] {
                    sql!(delete, build).run(&mut transaction).await?;
                }
                deleted += 1;
            }
            transaction.commit().await?;
        }
        for delete in [
            "DELETE FROM request WHERE created < $1 AND state IN ('done', 'merged', 'cancelled')
             AND NOT EXISTS (SELECT 1 FROM build WHERE build.request = coalesce(request.merged_into, request.id))
             AND NOT EXISTS (SELECT 1 FROM request AS root WHERE root.id = request.parent AND root.state = 'judging')",
            "DELETE FROM change WHERE seen < $1 AND id < coalesce((SELECT min(change) FROM request), id + 1)",
            "DELETE FROM suspect WHERE NOT EXISTS (SELECT 1 FROM build WHERE id = suspect.build AND started >= $1)",
            // The other notices are how we know that a mail or a revert has gone out.
            "DELETE FROM outbox WHERE delivered < $1 AND key LIKE 'status %'",
        ] {
            sql!(delete, time).run(self).await?;
        }
        Ok(deleted)
    }
}
