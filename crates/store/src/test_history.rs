//! What the pages ask about tests. No question here may cost more as the history grows.

use std::collections::HashSet;

use roaring::RoaringBitmap;
use whobroke_model::{Breakage, CommitId, Outcome, Status, Step};

use crate::builds::Line;
use crate::error::Result;
use crate::history::holds;
use crate::ids::{self, BuildId, StepId};
use crate::parts::TestStore;
use crate::record::{Text, record};
use crate::sql::{Sql, sql};

/// How many of the latest flaky verdicts, and of a test's latest failures, are looked at.
const LATEST: u32 = 5000;

pub struct TestRun {
    pub number: u32,
    pub commit: CommitId,
    pub started: i64,
    /// `None` if the build does not show that the test ran.
    pub passed: Option<bool>,
    pub has_build_passed: bool,
}

record! {
    pub struct FlakySighting {
        pub signature: String,
        /// The name of its test, or else its signature.
        pub name: String,
        pub step: String,
        pub build: BuildId,
        pub builder: String,
        pub number: u32,
        pub started: i64,
    }
}

record! {
    /// Where a test or a signature last failed on one builder.
    pub struct LatestFailure {
        pub builder: String,
        pub build: BuildId,
        pub number: u32,
        pub commit: CommitId,
        pub step: String,
        pub signature: String,
    }
}

record! {
    pub struct StepRuns {
        pub count: u32,
        pub first_started: Option<i64>,
    }
}

/// How much a step ran when it last passed, beside a run of it now.
pub struct PassingRun {
    pub step: StepId,
    pub test_runs: u32,
    pub sub_steps: usize,
    /// How many tests it named as passing, and how many of those the run now does not name.
    pub tests: u64,
    pub missing_tests: u64,
}

/// How a test did in one build.
pub struct TestOutcome {
    pub build: BuildId,
    pub passed: bool,
}

record! {
    struct RunRow {
        number: u32,
        commit: CommitId,
        started: Option<i64>,
        has_build_passed: bool,
        step: String,
        result: Option<Outcome>,
        has_the_signature: bool,
        passed: Option<Vec<u8>>,
        failed: Option<Vec<u8>>,
    }
}

fn bitmap(bytes: Option<&[u8]>) -> Result<RoaringBitmap> {
    Ok(bytes.map(RoaringBitmap::deserialize_from).transpose()?.unwrap_or_default())
}

impl RunRow {
    /// `test` is `None` for a signature. `home` is the step in which it has failed.
    fn has_passed(&self, test: Option<u32>, home: Option<&str>) -> Result<Option<bool>> {
        if self.has_the_signature {
            return Ok(Some(false));
        }
        let named = has_passed(test, self.passed.as_deref(), self.failed.as_deref())?;
        if named.is_some() || home != Some(&self.step) {
            return Ok(named);
        }
        // A terse runner, such as `lit -s`, names only the tests that fail.
        let would_be_named = test.is_some() && !bitmap(self.passed.as_deref())?.is_empty();
        let has_run = self.result.is_some_and(Outcome::passed) || !bitmap(self.failed.as_deref())?.is_empty();
        Ok(if has_run && !would_be_named { Some(true) } else { None })
    }
}

/// Whether the test passed in a step with these bitmaps, or `None` if the step does not name it.
fn has_passed(test: Option<u32>, passed: Option<&[u8]>, failed: Option<&[u8]>) -> Result<Option<bool>> {
    if holds(failed, test)? {
        Ok(Some(false))
    } else if holds(passed, test)? {
        Ok(Some(true))
    } else {
        Ok(None)
    }
}

impl TestStore<'_> {
    pub async fn has_test(self, name: &str) -> Result<bool> {
        Ok(self.test_id(name).await?.is_some())
    }

    /// For each builder on which the test or the signature has failed, its latest failure. The newest comes first.
    pub async fn latest_failures(self, name: &str) -> Result<Vec<LatestFailure>> {
        let findings = match self.test_id(name).await? {
            Some(test) => {
                sql!("SELECT step, signature FROM finding WHERE test = $1 ORDER BY step DESC", test)
            }
            None => sql!(
                "SELECT finding.step, finding.signature FROM verdict JOIN step ON step.build = verdict.build
                 JOIN finding ON finding.step = step.id AND finding.signature = verdict.signature
                 WHERE verdict.signature = $1 ORDER BY verdict.build DESC",
                name
            ),
        };
        self.latest_among(findings).await
    }

    /// As `latest_failures`, for a test that has only failed as one of several with the same message.
    pub async fn latest_shared_failures(self, test: &str) -> Result<Vec<LatestFailure>> {
        let place = self.store.dialect("instr", "strpos");
        let text = format!(
            "SELECT step, signature FROM (SELECT step, signature, body FROM finding WHERE test IS NOT NULL ORDER BY step DESC LIMIT {LATEST}) AS recent
             WHERE {place}(body, $1) > 0 ORDER BY step DESC"
        );
        self.latest_among(sql!(text, &serde_json::to_string(test)?)).await
    }

    async fn latest_among(self, findings: Sql) -> Result<Vec<LatestFailure>> {
        let text = format!(
            "SELECT builder, build.id, number, commit_id, step.name, latest.signature FROM ({} LIMIT {}) AS latest
             JOIN step ON step.id = latest.step JOIN build ON build.id = step.build
             WHERE pull IS NULL AND serves IS NULL ORDER BY step.id DESC",
            findings.text,
            LATEST / 10,
        );
        let mut failures: Vec<LatestFailure> = Sql { text: text.into(), ..findings }.rows(self.store).await?;
        let mut builders = HashSet::new();
        failures.retain(|failure| builders.insert(failure.builder.clone()));
        Ok(failures)
    }

    /// The signatures that the test has lately failed with.
    pub async fn signatures_of(self, test: &str) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT DISTINCT signature FROM (SELECT signature FROM finding WHERE test = $1 ORDER BY step DESC LIMIT $2) AS latest",
            self.test_id(test).await?,
            LATEST
        );
        select.column(self.store).await
    }

    /// The step's latest whole run that passed, if there is one. `ran` says whether a test has run now.
    pub async fn passing_run(
        self,
        line: Line<'_>,
        step: &str,
        ran: impl Fn(&str) -> bool,
    ) -> Result<Option<PassingRun>> {
        let select = sql!(
            "SELECT step.id, step.test_runs, step.body, passed FROM (
                 SELECT id FROM build WHERE builder = $1 AND recipe = $2 AND reason <> 'partial' AND pull IS NULL
                 ORDER BY id DESC LIMIT $4) AS latest
             JOIN step ON step.build = latest.id AND step.name = $3 LEFT JOIN test_run ON test_run.step = step.id
             WHERE step.result IN ('success', 'warnings') ORDER BY latest.id DESC LIMIT 1",
            line.builder, line.recipe, step, LATEST,
        );
        let Some((id, test_runs, Text(body), passed)) =
            select.row::<(i64, i64, Text, Option<Vec<u8>>)>(self.store).await?
        else {
            return Ok(None);
        };
        let body: Step =
            self.store.readable(format_args!("a step of {}", line.builder), &body).unwrap_or_default();
        let ids: Vec<u32> = bitmap(passed.as_deref())?.iter().collect();
        let names = sql!(
            format!("SELECT name FROM test WHERE id IN {}", self.store.among()),
            &serde_json::to_string(&ids)?
        );
        let names: Vec<String> = names.column(self.store).await?;
        Ok(Some(PassingRun {
            step: StepId(id),
            test_runs: test_runs as u32,
            sub_steps: body.steps.len(),
            tests: names.len() as u64,
            missing_tests: names.iter().filter(|name| !ran(name)).count() as u64,
        }))
    }

    /// How many of the builder's `most` latest builds of branches ran the step, of those that started after `since`.
    pub async fn step_runs(self, builder: &str, step: &str, most: u32, since: i64) -> Result<StepRuns> {
        // `|| ''` keeps SQLite from the index of names, with which it would have to read each step's row.
        let select = sql!(
            "SELECT count(*), min(latest.started) FROM (
                 SELECT id, started FROM build WHERE builder = $1 AND reason = 'head' AND pull IS NULL ORDER BY number DESC LIMIT $3) AS latest
             JOIN step ON step.build = latest.id AND step.name || '' = $2
             WHERE step.result IN ('success', 'warnings', 'failure') AND latest.started > $4",
            builder, step, most, since,
        );
        Ok(select.row(self.store).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// The test or the signature in the builder's latest builds of branches, newest first. Experiments are left
    /// out. `home` is the step in which it has failed.
    pub async fn test_runs(
        self,
        name: &str,
        builder: &str,
        home: Option<&str>,
        most: u32,
    ) -> Result<Vec<TestRun>> {
        let test = self.test_id(name).await?;
        let select = sql!(
            "SELECT number, commit_id, started, has_passed, step.name, step.result,
                 EXISTS (SELECT 1 FROM finding WHERE finding.step = step.id AND signature = $3), passed, failed FROM (
                 SELECT id, number, commit_id, result IN ('success', 'warnings') AS has_passed FROM build
                 WHERE builder = $1 AND reason = 'head' AND pull IS NULL AND result IN ('success', 'warnings', 'failure')
                 ORDER BY number DESC LIMIT $2) AS latest
             JOIN step ON step.build = latest.id LEFT JOIN test_run ON test_run.step = step.id ORDER BY number DESC, step.id",
            builder,
            most,
            name,
        );

        let mut runs: Vec<TestRun> = Vec::new();
        let mut is_off = self.was_turned_off(name, test, builder).await?;
        for row in select.rows::<RunRow>(self.store).await? {
            // Since it was turned off, a terse log that does not name it says nothing for it.
            let passed = row.has_passed(test, if is_off { None } else { home })?;
            is_off &= passed.is_none();
            let RunRow { number, commit, started, has_build_passed, .. } = row;
            let started = started.unwrap_or_default();
            match runs.last_mut().filter(|run| run.number == number) {
                // A failure in any of the build's steps outweighs a pass in another.
                Some(run) => run.passed = run.passed.into_iter().chain(passed).min(),
                None => runs.push(TestRun { number, commit, started, passed, has_build_passed }),
            }
        }
        Ok(runs)
    }

    /// Whether the last breakage of the test or the signature on the builder ended because the test was turned off.
    async fn was_turned_off(self, name: &str, test: Option<u32>, builder: &str) -> Result<bool> {
        let select = sql!(
            "SELECT body FROM breakage WHERE builder = $1 AND (signature = $2 OR signature IN (
                 SELECT signature FROM (SELECT signature FROM finding WHERE test = $3 ORDER BY step DESC LIMIT 20) AS latest))
             ORDER BY id DESC LIMIT 1",
            builder,
            name,
            test,
        );
        let Some(Text(body)) = select.value(self.store).await? else { return Ok(false) };
        let breakage: Option<Breakage> = self.store.readable(format_args!("a breakage of {builder}"), &body);
        Ok(breakage.is_some_and(|breakage| matches!(breakage.status, Status::Disabled { .. })))
    }

    /// Whether the test passed in each of these builds that names it.
    pub async fn test_results(self, name: &str, builds: &[BuildId]) -> Result<Vec<TestOutcome>> {
        let test = self.test_id(name).await?;
        let select = sql!(
            format!(
                "SELECT build, passed, failed FROM step JOIN test_run ON test_run.step = step.id WHERE build IN {}",
                self.store.among()
            ),
            &ids::json_array(builds)?
        );
        let mut results = Vec::new();
        for (build, passed, failed) in select.rows::<(i64, Vec<u8>, Vec<u8>)>(self.store).await? {
            if let Some(passed) = has_passed(test, Some(&passed), Some(&failed))? {
                results.push(TestOutcome { build: BuildId(build), passed });
            }
        }
        Ok(results)
    }

    /// The latest failures that were judged flaky, newest first.
    pub async fn flaky_sightings(self) -> Result<Vec<FlakySighting>> {
        // `+ 0` keeps PostgreSQL from a merge join, which reads all the builds in between.
        let select = sql!(
            "SELECT signature, flaky_name, flaky_step, build.id, builder, number, started FROM (
                 SELECT build, signature, flaky_step, flaky_name FROM verdict WHERE kind = 'flaky' ORDER BY build DESC LIMIT $1) AS latest
             JOIN build ON build.id = latest.build + 0 WHERE pull IS NULL AND flaky_name IS NOT NULL ORDER BY latest.build DESC",
            LATEST
        );
        select.rows(self.store).await
    }

    /// When the newest build started that has a flaky verdict too old for `flaky_sightings`.
    pub async fn flaky_horizon(self) -> Result<Option<i64>> {
        let select = sql!(
            "SELECT started FROM build WHERE id = (
                 SELECT build FROM verdict WHERE kind = 'flaky' ORDER BY build DESC LIMIT 1 OFFSET $1)",
            LATEST
        );
        select.value(self.store).await
    }
}
