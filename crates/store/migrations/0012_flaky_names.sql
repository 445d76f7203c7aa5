-- postgres/0010_flaky_names.sql has the same.

-- A flaky verdict repeats the step of its finding, and the name of its test or else its signature. The list of flakes
-- reads thousands of them, and would otherwise have to look up each finding.
ALTER TABLE verdict ADD COLUMN flaky_step TEXT;
ALTER TABLE verdict ADD COLUMN flaky_name TEXT;
UPDATE verdict SET (flaky_step, flaky_name) = (
    SELECT step.name, coalesce(test.name, finding.signature)
    FROM step JOIN finding ON finding.step = step.id LEFT JOIN test ON test.id = finding.test
    WHERE step.build = verdict.build AND finding.signature = verdict.signature ORDER BY step.id LIMIT 1)
WHERE kind = 'flaky' OR undisputed IS NOT NULL;
DROP INDEX verdict_flaky;
CREATE INDEX verdict_flaky ON verdict (build, signature, flaky_step, flaky_name) WHERE kind = 'flaky';

-- These hold all that is needed to count the runs of a flake's step.
CREATE INDEX build_of_branch ON build (builder, number, id, started, reason, pull) WHERE reason = 'head' AND pull IS NULL;
CREATE INDEX step_that_ran ON step (build, name, result) WHERE result IN ('success', 'warnings', 'failure');
