//! The history of every test and signature, passes included.

use std::collections::HashMap;

use roaring::RoaringBitmap;
use whobroke_model::{CommitId, Finding, Flake, Run, TestResults};

use crate::database::Lock;
use crate::sql::sql;
use crate::{BuildId, Line, Result, Store};

/// How many of a builder's latest builds make up a flake rate.
const RECENT: u32 = 300;
/// A statement for each name would take seconds, and one for all would hold up every other writer.
const NAMES_AT_ONCE: usize = 4000;

pub(crate) fn holds(bitmap: Option<&[u8]>, test: Option<u32>) -> Result<bool> {
    let Some((bitmap, test)) = bitmap.zip(test) else { return Ok(false) };
    Ok(RoaringBitmap::deserialize_from(bitmap)?.contains(test))
}

impl Store {
    /// The passed and the failed tests as sets of ids, if there are any. New names get ids.
    pub(crate) async fn bitmaps(&self, results: &TestResults) -> Result<Option<[Vec<u8>; 2]>> {
        let lists: [Vec<&str>; 2] =
            [results.passed.iter().collect(), results.failed.iter().map(String::as_str).collect()];
        if lists.iter().all(Vec::is_empty) {
            return Ok(None);
        }
        let mut packed = [Vec::new(), Vec::new()];
        for (names, bytes) in lists.iter().zip(&mut packed) {
            let mut bitmap = RoaringBitmap::new();
            for batch in names.chunks(NAMES_AT_ONCE) {
                bitmap.extend(self.test_ids(batch).await?);
            }
            bitmap.optimize();
            bitmap.serialize_into(bytes)?;
        }
        Ok(Some(packed))
    }

    async fn test_ids(&self, names: &[&str]) -> Result<Vec<u32>> {
        let names: Vec<_> = names.iter().map(|name| name.replace('\0', "\u{fffd}")).collect();
        let given = serde_json::to_string(&names)?;
        let select = self.dialect(
            "SELECT json_group_array(test.id) FROM json_each($1) AS given JOIN test ON test.name = given.value",
            "SELECT coalesce(json_agg(found.id)::text, '[]') FROM json_array_elements_text($1::json) AS given (value),
             LATERAL (SELECT id FROM test WHERE name = value LIMIT 1) AS found",
        );
        let known = || async {
            let ids: Option<String> = sql!(select, &given).value(self).await?;
            Ok::<Vec<u32>, crate::Error>(serde_json::from_str(&ids.unwrap_or_default())?)
        };
        let ids = known().await?;
        if ids.len() == names.len() {
            return Ok(ids);
        }
        let insert = self.dialect(
            "INSERT OR IGNORE INTO test (name) SELECT value FROM json_each($1)",
            "INSERT INTO test (name) SELECT value FROM json_array_elements_text($1::json) WITH ORDINALITY AS given (value, key)
             WHERE (SELECT id FROM test WHERE name = value LIMIT 1) IS NULL GROUP BY value ORDER BY min(key)",
        );
        let mut transaction = self.begin(Lock::Tests).await?;
        sql!(insert, &given).run(&mut transaction).await?;
        transaction.commit().await?;
        known().await
    }

    pub(crate) async fn test_id(&self, name: Option<&str>) -> Result<Option<u32>> {
        Ok(sql!("SELECT id FROM test WHERE name = $1", name).value::<i64>(self).await?.map(|id| id as u32))
    }

    /// The condition that the verdict has a rate.
    fn has_rate(&self) -> &'static str {
        self.dialect("(verdict.body ->> 'rate' IS NOT NULL)", "(verdict.body::json ->> 'rate' IS NOT NULL)")
    }

    /// How often the failure has lately shown as a flake, and how often it was surely absent. Runs
    /// in which it was really broken count as neither, nor do the experiments for the build under `inquiry`.
    pub async fn flake_record(
        &self,
        line: Line<'_>,
        step: &str,
        finding: &Finding,
        inquiry: Option<BuildId>,
    ) -> Result<(u32, u32)> {
        let test = self.test_id(finding.test.as_deref()).await?;
        let rows: Vec<(bool, bool, bool, Option<Vec<u8>>)> = sql!(
            format!(
                "SELECT EXISTS (SELECT 1 FROM finding WHERE finding.step = step.id AND signature = $4),
                    {has_rate},
                    step.result IN ('success', 'warnings') AND (reason <> 'partial' OR {has_rate}),
                    test_run.passed
             FROM build JOIN step ON step.build = build.id AND step.name = $3
             LEFT JOIN verdict ON verdict.build = coalesce(build.serves, build.id) AND verdict.signature = $4
             LEFT JOIN test_run ON test_run.step = step.id
             WHERE builder = $1 AND recipe = $2 AND pull IS NULL AND coalesce(serves, -1) <> $6
               AND step.result IN ('success', 'warnings', 'failure')
             ORDER BY build.id DESC LIMIT $5",
                has_rate = self.has_rate()
            ),
            line.builder,
            line.recipe,
            step,
            finding.signature.as_str(),
            RECENT,
            inquiry.map_or(0, |build| build.0)
        )
        .rows(self)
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
        let rows: Vec<(String, String, String, String)> = sql!(format!("SELECT builder, recipe, step.name, finding.body FROM verdict JOIN build ON build.id = verdict.build
             JOIN step ON step.build = build.id JOIN finding ON finding.step = step.id AND finding.signature = verdict.signature
             WHERE {has_rate} AND pull IS NULL AND ($1 IS NULL OR builder = $1) ORDER BY build.id", has_rate = self.has_rate()), builder).rows(self).await?;
        let mut latest = HashMap::new();
        for (builder, recipe, step, body) in rows {
            let finding: Finding = serde_json::from_str(&body)?;
            latest.insert((builder, finding.signature.clone()), (recipe, step, finding));
        }
        let mut flakes = Vec::new();
        for ((builder, signature), (recipe, step, finding)) in latest {
            let (failed, passed) =
                self.flake_record(Line { builder: &builder, recipe: &recipe }, &step, &finding, None).await?;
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
        type Row = (i64, String, i64, String, bool, bool, Option<Vec<u8>>, Option<Vec<u8>>);
        let test = self.test_id(Some(name)).await?;
        let (mut runs, mut before) = (Vec::new(), i64::MAX);
        while runs.len() < most {
            // A step has passed for a signature or a test only if it has ever shown that.
            let rows: Vec<Row> = sql!("WITH known AS (
                     SELECT builder, step.name, step.id FROM finding JOIN step ON step.id = finding.step JOIN build ON build.id = step.build
                     WHERE signature = $1)
                 SELECT step.id, builder, number, commit_id, step.id IN (SELECT id FROM known),
                        step.result IN ('success', 'warnings') AND reason <> 'partial' AND (builder, step.name) IN (SELECT builder, name FROM known),
                        test_run.passed, test_run.failed
                 FROM step JOIN build ON build.id = step.build LEFT JOIN test_run ON test_run.step = step.id
                 WHERE step.result IS NOT NULL AND pull IS NULL AND ($2 IS NULL OR builder = $2) AND step.id < $3 ORDER BY step.id DESC LIMIT 1000", name, builder, before).rows(self).await?;
            let Some(last) = rows.last() else { break };
            before = last.0;
            for (_, builder, build, commit, seen, absent, passed, failed) in rows {
                let failed = seen || holds(failed.as_deref(), test)?;
                if failed || absent || holds(passed.as_deref(), test)? {
                    runs.push(Run {
                        builder,
                        build: build as u32,
                        commit: CommitId(commit),
                        passed: !failed,
                    });
                }
            }
        }
        runs.truncate(most);
        Ok(runs)
    }

    /// Names of tests that hold `part`.
    pub async fn tests_like(&self, part: &str, most: u32) -> Result<Vec<String>> {
        let place = self.dialect("instr", "strpos");
        sql!(format!("SELECT name FROM test WHERE {place}(name, $1) > 0 ORDER BY name LIMIT $2"), part, most)
            .column(self)
            .await
    }
}
