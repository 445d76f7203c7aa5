-- The farm's tables are explained here; postgres/0001_history_and_farm.sql has the same ones.

ALTER TABLE build ADD COLUMN finished INTEGER;
ALTER TABLE build ADD COLUMN request INTEGER;
ALTER TABLE build ADD COLUMN server INTEGER;
-- Set for a build of an unmerged pull request, which is no evidence about any branch.
ALTER TABLE build ADD COLUMN pull INTEGER;
CREATE INDEX build_by_served ON build (serves) WHERE serves IS NOT NULL;
CREATE INDEX build_by_request ON build (request);
CREATE INDEX build_by_worker ON build (worker, id);

ALTER TABLE step ADD COLUMN started INTEGER;
ALTER TABLE step ADD COLUMN finished INTEGER;

-- Where `size` is set, `position` is the chunk's offset in the log; otherwise chunks count from 0.
ALTER TABLE log_chunk ADD COLUMN size INTEGER;
-- Where it is set, the frame is this object's content, and `data` is empty.
ALTER TABLE log_chunk ADD COLUMN object TEXT;

-- All that an investigation needs to know of a step. It is kept until the build is judged.
CREATE TABLE trial (
    step INTEGER PRIMARY KEY REFERENCES step (id),
    data BLOB NOT NULL
);

CREATE TABLE setting (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- One row for each running server. Whatever names a server is leased to it until `expires`.
CREATE TABLE server (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    expires INTEGER NOT NULL
);

-- A job that only one server may do at a time.
CREATE TABLE duty (
    name TEXT PRIMARY KEY,
    server INTEGER NOT NULL
);

CREATE TABLE builder (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

CREATE TABLE worker (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The one that it is connected to.
    server INTEGER,
    paused INTEGER NOT NULL DEFAULT 0,
    draining INTEGER NOT NULL DEFAULT 0,
    -- When it last came, went or was paused.
    since INTEGER NOT NULL DEFAULT 0,
    -- JSON: what it says of itself.
    info TEXT NOT NULL DEFAULT '{}'
);

-- A builder's directories on one worker.
CREATE TABLE place (
    builder TEXT NOT NULL,
    worker TEXT NOT NULL,
    -- Counts the times that the directories were given up to processes that could not be killed.
    generation INTEGER NOT NULL DEFAULT 0,
    -- A build has started here and was not seen to end.
    busy INTEGER NOT NULL DEFAULT 0,
    -- What the head's directory last built. An empty branch means that it must be wiped.
    branch TEXT,
    commit_id TEXT,
    PRIMARY KEY (builder, worker)
);

-- The newest commit of each branch and open pull request that has been scheduled.
CREATE TABLE tip (
    branch TEXT PRIMARY KEY,
    commit_id TEXT NOT NULL,
    pull INTEGER
);

-- The branches that a builder has been scheduled on, and when its last nightly build was due.
CREATE TABLE line (
    builder TEXT NOT NULL,
    branch TEXT NOT NULL,
    nightly INTEGER NOT NULL,
    PRIMARY KEY (builder, branch)
);

CREATE TABLE change (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    branch TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    author TEXT NOT NULL,
    message TEXT NOT NULL,
    -- JSON.
    files TEXT NOT NULL,
    -- JSON: the projects whose incremental builds cannot be trusted across it; null for all of them.
    unsettles TEXT NOT NULL,
    committed INTEGER NOT NULL,
    seen INTEGER NOT NULL
);
CREATE INDEX change_by_commit ON change (commit_id);
CREATE INDEX change_by_branch ON change (branch, id);

CREATE TABLE request (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    builder TEXT NOT NULL,
    branch TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    change INTEGER,
    scheduler TEXT NOT NULL,
    pull INTEGER,
    fork INTEGER NOT NULL,
    -- 0: incremental; 1: without untracked files; 2: in an empty directory.
    clean INTEGER NOT NULL,
    -- The only worker that may take it.
    pinned TEXT,
    -- For a build that an investigation asks for: that request, and which of its builds this is.
    parent INTEGER,
    sequence INTEGER,
    -- waiting, queued, building, judging; then done, merged or cancelled.
    state TEXT NOT NULL,
    -- Milliseconds. While it is building without a server: since when.
    not_before INTEGER NOT NULL,
    server INTEGER,
    worker TEXT,
    resumable INTEGER NOT NULL DEFAULT 0,
    build INTEGER,
    -- Lost builds; while it is judging, failed tries at that.
    tries INTEGER NOT NULL DEFAULT 0,
    cancel INTEGER NOT NULL DEFAULT 0,
    merged_into INTEGER,
    created INTEGER NOT NULL,
    -- JSON: the rest of what was asked for.
    body TEXT NOT NULL,
    -- The builder as it was configured when the build started, so that a reload changes no experiment.
    plan TEXT,
    -- JSON: a pull request's failures.
    failures TEXT
);
CREATE INDEX request_queue ON request (state, builder, pinned, fork, parent, not_before);
CREATE INDEX request_by_carrier ON request (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX request_by_pull ON request (pull) WHERE pull IS NOT NULL;
CREATE UNIQUE INDEX request_by_parent ON request (parent, sequence) WHERE parent IS NOT NULL;
-- Two builds never share a directory.
CREATE UNIQUE INDEX request_by_place ON request (builder, worker) WHERE state = 'building';

-- Orders notices of one second, as the rowid did.
ALTER TABLE outbox ADD COLUMN serial INTEGER NOT NULL DEFAULT 0;
UPDATE outbox SET serial = rowid;
CREATE INDEX outbox_by_serial ON outbox (serial);
CREATE INDEX outbox_by_delivery ON outbox (channel, delivered);
