CREATE TABLE test (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

-- One row for each step that ran tests: two Roaring bitmaps of test ids. Ids are given in the order
-- in which tests first appear, so a whole suite is a few runs of bits.
CREATE TABLE test_run (
    step INTEGER PRIMARY KEY REFERENCES step (id),
    passed BLOB NOT NULL,
    failed BLOB NOT NULL
);

CREATE TABLE breakage (
    id INTEGER PRIMARY KEY,
    builder TEXT NOT NULL,
    signature TEXT NOT NULL,
    culprit TEXT NOT NULL,
    -- The culprit, or the merge that brought it in.
    landed TEXT NOT NULL,
    -- Whether later builds can still change it.
    followed INTEGER NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (builder, signature, culprit)
);
CREATE INDEX breakage_by_landed ON breakage (landed);

-- What the forge said of each commit, so that one comment covers all of a pull request's commits.
CREATE TABLE pull_commit (
    commit_id TEXT PRIMARY KEY,
    number INTEGER NOT NULL
);

CREATE TABLE outbox (
    -- Equal intentions share a row.
    key TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    body TEXT NOT NULL,
    created INTEGER NOT NULL,
    -- Counts renewals. One that arrives during delivery leaves the row pending.
    revision INTEGER NOT NULL DEFAULT 1,
    attempts INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    delivered INTEGER
);
CREATE INDEX outbox_pending ON outbox (created) WHERE delivered IS NULL;

-- Until when a server has asked us to stay away.
CREATE TABLE pause (
    channel TEXT PRIMARY KEY,
    until INTEGER NOT NULL
);
