-- What the pages and `watch` need; postgres/0002_pages_and_watch.sql has the same.

-- JSON: the sub-steps so far, while it runs.
ALTER TABLE step ADD COLUMN progress TEXT;

ALTER TABLE finding ADD COLUMN test INTEGER;
UPDATE finding SET test = (SELECT id FROM test WHERE name = finding.body ->> 'test');
CREATE INDEX finding_by_test ON finding (test, step) WHERE test IS NOT NULL;

ALTER TABLE breakage ADD COLUMN is_open INTEGER NOT NULL DEFAULT 0;
UPDATE breakage SET is_open = 1 WHERE body ->> 'status' = 'open';
CREATE INDEX breakage_open ON breakage (id, builder, signature, culprit) WHERE is_open = 1;
CREATE INDEX breakage_by_culprit ON breakage (culprit);

-- The pull request that its subject names at the end, as `(#12)`.
ALTER TABLE change ADD COLUMN pull INTEGER;
UPDATE change SET pull = (
    SELECT CAST(substr(subject, length(stem) + 1) AS INTEGER)
    FROM (SELECT subject, rtrim(substr(subject, 1, length(subject) - 1), '0123456789') AS stem
          FROM (SELECT substr(change.message, 1, instr(change.message || char(10), char(10)) - 1) AS subject))
    WHERE subject LIKE '%)' AND stem LIKE '%(#');
CREATE INDEX change_by_pull ON change (pull) WHERE pull IS NOT NULL;

CREATE INDEX build_by_commit ON build (commit_id);
CREATE INDEX verdict_flaky ON verdict (build, signature) WHERE kind = 'flaky';
CREATE INDEX request_by_change ON request (change) WHERE parent IS NULL;
CREATE INDEX request_built ON request (builder, branch, coalesce(change, 0), id)
    WHERE parent IS NULL AND state IN ('judging', 'done');

-- JSON: the commits, builds and odds of a build's investigation, for the picture of it.
CREATE TABLE investigation (
    build INTEGER PRIMARY KEY,
    body TEXT NOT NULL
);

-- A verdict that someone has called wrong. It outlives its build, so that the blame is never repeated.
CREATE TABLE dispute (
    id INTEGER PRIMARY KEY,
    signature TEXT NOT NULL,
    culprit TEXT,
    -- JSON: the verdict as it was.
    verdict TEXT NOT NULL,
    author TEXT NOT NULL,
    reason TEXT NOT NULL,
    created INTEGER NOT NULL
);
CREATE INDEX dispute_by_culprit ON dispute (culprit);

CREATE TABLE session (
    -- Of the cookie, so that a copy of the database signs nobody in.
    digest TEXT PRIMARY KEY,
    -- JSON: who it is.
    body TEXT NOT NULL,
    expires INTEGER NOT NULL
);

-- The Buildbot whose history this is; one row at most.
CREATE TABLE watched (
    url TEXT PRIMARY KEY,
    repository TEXT NOT NULL,
    -- When watching began. Nobody is told of builds that ended before.
    since INTEGER NOT NULL,
    -- The last of Buildbot's ids that are not to be taken in, or have been.
    build INTEGER NOT NULL,
    change INTEGER NOT NULL,
    -- `serve` has taken over, and numbers the builds.
    retired INTEGER NOT NULL DEFAULT 0
);

-- Buildbot's ids for them.
ALTER TABLE build ADD COLUMN remote INTEGER;
ALTER TABLE request ADD COLUMN remote INTEGER;
CREATE UNIQUE INDEX build_by_remote ON build (remote) WHERE remote IS NOT NULL;
CREATE INDEX request_by_remote ON request (remote) WHERE remote IS NOT NULL;

-- The branch was force-pushed to it, so the changes before it need not be in its history.
ALTER TABLE change ADD COLUMN rewrites INTEGER NOT NULL DEFAULT 0;
CREATE INDEX change_rewrites ON change (branch, id) WHERE rewrites = 1;

-- The commits at which a failure without a culprit may have begun, with the first build that says so.
CREATE TABLE suspect (
    commit_id TEXT NOT NULL,
    builder TEXT NOT NULL,
    signature TEXT NOT NULL,
    build INTEGER NOT NULL,
    PRIMARY KEY (commit_id, builder, signature)
);
CREATE INDEX suspect_by_failure ON suspect (signature, builder);
