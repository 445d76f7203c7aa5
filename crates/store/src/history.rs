//! The history of every test and signature, passes included.

use std::collections::HashMap;

use roaring::RoaringBitmap;
use whobroke_model::{CommitId, Finding, Flake, Run, TestResults};

use crate::{Line, Result, StepId, Store};

/// How many of a builder's latest builds make up a flake rate.
const RECENT: u32 = 300;

fn holds(bitmap: Option<&[u8]>, test: Option<u32>) -> Result<bool> {
    let Some((bitmap, test)) = bitmap.zip(test) else { return Ok(false) };
    Ok(RoaringBitmap::deserialize_from(bitmap)?.contains(test))
}

impl Store {
    pub async fn record_tests(&self, step: StepId, results: &TestResults) -> Result<()> {
        if results.passed.is_empty() && results.failed.is_empty() {
            return Ok(());
        }
        // One statement for all names: a statement for each would take seconds.
        let names = serde_json::to_string(&results.passed.iter().chain(&results.failed).collect::<Vec<_>>())?;
        let mut transaction = self.pool.begin().await?;
        sqlx::query("INSERT OR IGNORE INTO test (name) SELECT value FROM json_each($1)")
            .bind(&names)
            .execute(&mut *transaction)
            .await?;
        let select = "SELECT json_group_array(test.id ORDER BY given.key) FROM json_each($1) AS given JOIN test ON test.name = given.value";
        let ids: String = sqlx::query_scalar(select).bind(&names).fetch_one(&mut *transaction).await?;
        let ids: Vec<u32> = serde_json::from_str(&ids)?;
        let (passed, failed) = ids.split_at(results.passed.len().min(ids.len()));
        let mut insert =
            sqlx::query("INSERT INTO test_run (step, passed, failed) VALUES ($1, $2, $3)").bind(step.0);
        for ids in [passed, failed] {
            let (mut bitmap, mut bytes) = (ids.iter().collect::<RoaringBitmap>(), Vec::new());
            bitmap.optimize();
            bitmap.serialize_into(&mut bytes)?;
            insert = insert.bind(bytes);
        }
        insert.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    async fn test_id(&self, name: Option<&str>) -> Result<Option<u32>> {
        Ok(sqlx::query_scalar("SELECT id FROM test WHERE name = $1")
            .bind(name)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// How often the failure has lately shown as a flake, and how often it was surely absent. Runs
    /// in which it was really broken count as neither.
    pub async fn flake_record(&self, line: Line<'_>, step: &str, finding: &Finding) -> Result<(u32, u32)> {
        let test = self.test_id(finding.test.as_deref()).await?;
        let rows: Vec<(bool, bool, bool, Option<Vec<u8>>)> = sqlx::query_as(
            "SELECT EXISTS (SELECT 1 FROM finding WHERE finding.step = step.id AND signature = $4),
                    verdict.body ->> 'rate' IS NOT NULL,
                    step.result IN ('success', 'warnings') AND (reason <> 'partial' OR verdict.body ->> 'rate' IS NOT NULL),
                    test_run.passed
             FROM build JOIN step ON step.build = build.id AND step.name = $3
             LEFT JOIN verdict ON verdict.build = coalesce(build.serves, build.id) AND verdict.signature = $4
             LEFT JOIN test_run ON test_run.step = step.id
             WHERE builder = $1 AND recipe = $2 AND step.result IN ('success', 'warnings', 'failure')
             ORDER BY build.id DESC LIMIT $5",
        )
        .bind(line.builder)
        .bind(line.recipe)
        .bind(step)
        .bind(finding.signature.as_str())
        .bind(RECENT)
        .fetch_all(&self.pool)
        .await?;
        let (mut failed, mut passed) = (0, 0);
        for (seen, flaky, step_passed, tests) in rows {
            failed += u32::from(seen && flaky);
            passed += u32::from(!seen && (step_passed || holds(tests.as_deref(), test)?));
        }
        Ok((failed, passed))
    }

    /// The failures whose verdicts have a rate, as flaky or as made flaky by a commit, and that have
    /// shown lately; the most frequent first.
    pub async fn flakes(&self, builder: Option<&str>) -> Result<Vec<Flake>> {
        let rows: Vec<(String, String, String, String)> = sqlx::query_as(
            "SELECT builder, recipe, step.name, finding.body FROM verdict JOIN build ON build.id = verdict.build
             JOIN step ON step.build = build.id JOIN finding ON finding.step = step.id AND finding.signature = verdict.signature
             WHERE verdict.body ->> 'rate' IS NOT NULL AND ($1 IS NULL OR builder = $1) ORDER BY build.id",
        )
        .bind(builder)
        .fetch_all(&self.pool)
        .await?;
        let mut latest = HashMap::new();
        for (builder, recipe, step, body) in rows {
            let finding: Finding = serde_json::from_str(&body)?;
            latest.insert((builder, finding.signature.clone()), (recipe, step, finding));
        }
        let mut flakes = Vec::new();
        for ((builder, signature), (recipe, step, finding)) in latest {
            let (failed, passed) =
                self.flake_record(Line { builder: &builder, recipe: &recipe }, &step, &finding).await?;
            let (runs, Finding { test, headline, .. }) = (failed + passed, finding);
            flakes.extend((failed > 0).then(|| Flake {
                builder,
                signature,
                test,
                headline,
                failed,
                runs,
                rate: f64::from(failed) / f64::from(runs),
            }));
        }
        flakes.sort_by(|a, b| {
            b.rate
                .total_cmp(&a.rate)
                .then_with(|| (&a.builder, &a.signature).cmp(&(&b.builder, &b.signature)))
        });
        Ok(flakes)
    }

    /// The latest results of a test or a signature, newest first.
    pub async fn runs(&self, name: &str, builder: Option<&str>, most: usize) -> Result<Vec<Run>> {
        type Row = (i64, String, u32, String, bool, bool, Option<Vec<u8>>, Option<Vec<u8>>);
        let test = self.test_id(Some(name)).await?;
        let (mut runs, mut before) = (Vec::new(), i64::MAX);
        while runs.len() < most {
            // A step has passed for a signature or a test only if it has ever shown that.
            let rows: Vec<Row> = sqlx::query_as(
                "WITH known AS (
                     SELECT builder, step.name, step.id FROM finding JOIN step ON step.id = finding.step JOIN build ON build.id = step.build
                     WHERE signature = $1)
                 SELECT step.id, builder, number, commit_id, step.id IN (SELECT id FROM known),
                        step.result IN ('success', 'warnings') AND reason <> 'partial' AND (builder, step.name) IN (SELECT builder, name FROM known),
                        test_run.passed, test_run.failed
                 FROM step JOIN build ON build.id = step.build LEFT JOIN test_run ON test_run.step = step.id
                 WHERE step.result IS NOT NULL AND ($2 IS NULL OR builder = $2) AND step.id < $3 ORDER BY step.id DESC LIMIT 1000",
            )
            .bind(name)
            .bind(builder)
            .bind(before)
            .fetch_all(&self.pool)
            .await?;
            let Some(last) = rows.last() else { break };
            before = last.0;
            for (_, builder, build, commit, seen, absent, passed, failed) in rows {
                let failed = seen || holds(failed.as_deref(), test)?;
                if failed || absent || holds(passed.as_deref(), test)? {
                    runs.push(Run { builder, build, commit: CommitId(commit), passed: !failed });
                }
            }
        }
        runs.truncate(most);
        Ok(runs)
    }

    /// Names of tests that hold `part`.
    pub async fn tests_like(&self, part: &str) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT name FROM test WHERE instr(name, $1) > 0 ORDER BY name LIMIT 10")
            .bind(part)
            .fetch_all(&self.pool)
            .await?)
    }
}
