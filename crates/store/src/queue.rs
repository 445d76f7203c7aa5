//! Requests for builds: making, reading and cancelling them. `claims` builds and judges them.

use std::collections::BTreeMap;

use crate::database::Lock;
use crate::decisions::cancelling::Cancellation;
use crate::error::Result;
use crate::ids::BuildId;
use crate::parts::QueueStore;
use crate::request::{NewRequest, Request, RequestState};
use crate::sql::{On, Sql, Transaction, Value, sql};

/// In the order of the fields of `Request`.
const COLUMNS: &str = "id, builder, branch, commit_id, change, scheduler, pull, fork = 1, clean, parent, state, build,
    (SELECT number FROM build WHERE build.id = request.build) AS number, worker, tries, merged_into, created, body, plan, remote,
    pinned, not_before, cancel = 1";

/// The requests that meet a condition, which may end in an order and a limit.
pub(crate) async fn select(on: On<'_>, condition: &'static str, values: Vec<Value>) -> Result<Vec<Request>> {
    let text = format!("SELECT {COLUMNS} FROM request WHERE {condition}").into();
    Sql { text, values }.rows(on).await
}

pub(crate) async fn by_id(on: On<'_>, id: i64) -> Result<Option<Request>> {
    Ok(select(on, "id = $1", vec![id.into()]).await?.pop())
}

impl NewRequest {
    pub(crate) async fn insert(&self, transaction: &mut Transaction, now: i64) -> Result<i64> {
        let state = if self.waits { RequestState::Waiting } else { RequestState::Queued };
        sql!(
            "INSERT INTO request (builder, branch, commit_id, scheduler, pull, fork, clean, pinned, parent,
                                  state, not_before, created, body, plan, change)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
                     (SELECT max(id + 0) FROM change WHERE commit_id = $3 AND branch = $2))
             RETURNING id",
            &self.builder,
            &self.branch,
            &self.commit,
            self.scheduler,
            self.pull,
            self.fork,
            self.clean as i64,
            self.pinned.as_ref(),
            self.parent,
            state.as_str(),
            self.not_before,
            now,
            &self.body,
            self.plan.as_ref(),
        )
        .number(transaction)
        .await
    }
}

/// Returns how many requests it affected. A server stops a build when it sees the request's `cancel` flag.
pub(crate) async fn cancel(transaction: &mut Transaction, which: Cancellation<'_>) -> Result<u64> {
    let condition = match which {
        Cancellation::Request(id) | Cancellation::Investigation(id) => sql!("(id = $1 OR parent = $1)", id),
        Cancellation::ExperimentsOf(id) => sql!("parent = $1", id),
        Cancellation::Pull(number) => sql!("pull = $1", number),
        Cancellation::Branch(branch) => sql!("branch = $1", branch),
        Cancellation::RewrittenCommits(branch) => sql!("scheduler = 'commit' AND branch = $1", branch),
        Cancellation::Builder(builder) => sql!("builder = $1", builder),
    };
    let mut affected = Vec::new();
    let mut cases = String::new();
    for state in RequestState::ALL {
        if let Some(next) = which.next_state(state) {
            affected.push(format!("'{}'", state.as_str()));
            cases += &format!("WHEN '{}' THEN '{}' ", state.as_str(), next.as_str());
        }
    }
    let update = format!(
        "UPDATE request SET cancel = 1, state = CASE state {cases}END WHERE state IN ({}) AND {}",
        affected.join(", "),
        condition.text
    );
    Sql { text: update.into(), ..condition }.run(transaction).await
}

impl QueueStore<'_> {
    pub async fn request_build(self, new: &NewRequest) -> Result<i64> {
        let mut transaction = self.store.begin(Lock::Farm).await?;
        let id = new.insert(&mut transaction, self.store.now()).await?;
        transaction.commit().await?;
        Ok(id)
    }

    /// Also stores what the investigation of `parent` knows, so that it never has the one without the other.
    pub async fn request_experiments(
        self,
        parent: i64,
        experiments: &[NewRequest],
        checkpoint: Option<Vec<u8>>,
    ) -> Result<Vec<i64>> {
        let mut transaction = self.store.begin(Lock::Farm).await?;
        let mut ids = Vec::new();
        for new in experiments {
            ids.push(new.insert(&mut transaction, self.store.now()).await?);
        }
        if let Some(data) = checkpoint {
            sql!(
                "INSERT INTO checkpoint (request, data) VALUES ($1, $2) ON CONFLICT (request) DO UPDATE SET data = $2",
                parent, data,
            )
            .run(&mut transaction)
            .await?;
        }
        transaction.commit().await?;
        Ok(ids)
    }

    /// Cancels an experiment, and gives it a body that says why.
    pub async fn withdraw(self, request: i64, body: &str) -> Result<()> {
        let mut transaction = self.store.begin(Lock::Farm).await?;
        sql!("UPDATE request SET body = $2 WHERE id = $1", request, body).run(&mut transaction).await?;
        cancel(&mut transaction, Cancellation::Request(request)).await?;
        transaction.commit().await
    }

    pub async fn checkpoint(self, request: i64) -> Result<Option<Vec<u8>>> {
        sql!("SELECT data FROM checkpoint WHERE request = $1", request).value(self.store).await
    }

    /// The requests that this one's investigation has made, oldest first.
    pub async fn children(self, request: i64) -> Result<Vec<Request>> {
        select(self.store.into(), "parent = $1 ORDER BY id", vec![request.into()]).await
    }

    pub async fn request(self, id: i64) -> Result<Option<Request>> {
        by_id(self.store.into(), id).await
    }

    pub async fn request_of(self, build: BuildId) -> Result<Option<Request>> {
        Ok(select(self.store.into(), "id = (SELECT request FROM build WHERE id = $1)", vec![build.into()])
            .await?
            .pop())
    }

    /// The requests that are not finished, oldest first, from the id after `after`.
    pub async fn open_requests(self, builder: Option<&str>, after: i64, most: u32) -> Result<Vec<Request>> {
        // `+ 0` keeps PostgreSQL from going through all finished requests in the order of their ids.
        let condition = "id IN (SELECT id FROM request WHERE state IN ('waiting', 'queued', 'building', 'judging')
                                AND ($1 IS NULL OR builder = $1) AND id + 0 > $2 ORDER BY id + 0 LIMIT $3) ORDER BY id";
        select(self.store.into(), condition, vec![builder.into(), after.into(), most.into()]).await
    }

    /// How many unfinished requests are in each state.
    pub async fn lengths(self) -> Result<BTreeMap<String, i64>> {
        let select = sql!(
            "SELECT state, count(*) FROM request WHERE state IN ('waiting', 'queued', 'building', 'judging') GROUP BY state"
        );
        Ok(select.rows(self.store).await?.into_iter().collect())
    }

    /// Returns whether there was anything to cancel.
    pub async fn cancel(self, request: i64) -> Result<bool> {
        self.cancel_all(Cancellation::Request(request)).await
    }

    /// The investigation ends with what it knows.
    pub async fn cancel_investigation(self, request: i64) -> Result<bool> {
        self.cancel_all(Cancellation::Investigation(request)).await
    }

    async fn cancel_all(self, which: Cancellation<'_>) -> Result<bool> {
        let mut transaction = self.store.begin(Lock::Farm).await?;
        let cancelled = cancel(&mut transaction, which).await?;
        transaction.commit().await?;
        Ok(cancelled > 0)
    }

    /// Takes the request's judgement out of its turn. Returns false if a server has it already.
    pub async fn claim_judgement(self, request: i64) -> Result<bool> {
        let mut transaction = self.store.begin(Lock::Farm).await?;
        let update = sql!(
            "UPDATE request SET server = $2 WHERE id = $1 AND state = 'judging' AND server IS NULL",
            request,
            self.store.server
        );
        let is_ours = update.run(&mut transaction).await? > 0;
        transaction.commit().await?;
        Ok(is_ours)
    }

    /// This server's builds that someone has cancelled.
    pub async fn cancelled(self) -> Result<Vec<i64>> {
        sql!(
            "SELECT id FROM request WHERE state = 'building' AND server = $1 AND cancel = 1",
            self.store.server
        )
        .column(self.store)
        .await
    }

    /// The authors of the changes that the request and those merged into it stand for.
    pub async fn blamelist(self, request: i64) -> Result<Vec<String>> {
        sql!(
            "SELECT author FROM change WHERE id IN (SELECT change FROM request WHERE id = $1 OR merged_into = $1)
             GROUP BY author ORDER BY min(id) LIMIT 200",
            request,
        )
        .column(self.store)
        .await
    }
}
