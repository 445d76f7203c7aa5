-- A released migration is never edited: its checksum is stored in every history.

CREATE TABLE build (
    id INTEGER PRIMARY KEY,
    builder TEXT NOT NULL,
    number INTEGER NOT NULL,
    -- A digest of the builder's steps. Builds with different recipes say nothing about each other.
    recipe TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    worker TEXT NOT NULL,
    reason TEXT NOT NULL,
    -- For an experiment, the build whose failures it investigates.
    serves INTEGER REFERENCES build (id),
    result TEXT,
    -- Whether all of its failures have verdicts.
    judged INTEGER NOT NULL DEFAULT 0,
    started INTEGER NOT NULL,
    UNIQUE (builder, number)
);
CREATE INDEX build_by_recipe ON build (builder, recipe, id);

CREATE TABLE step (
    id INTEGER PRIMARY KEY,
    build INTEGER NOT NULL REFERENCES build (id),
    name TEXT NOT NULL,
    result TEXT,
    -- JSON: times, texts, links and sub-steps.
    body TEXT,
    UNIQUE (build, name)
);

CREATE TABLE log_chunk (
    step INTEGER NOT NULL REFERENCES step (id),
    position INTEGER NOT NULL,
    -- The line in which its first byte stands.
    first_line INTEGER NOT NULL,
    -- One zstd frame.
    data BLOB NOT NULL,
    PRIMARY KEY (step, position)
);

CREATE TABLE finding (
    step INTEGER NOT NULL REFERENCES step (id),
    signature TEXT NOT NULL,
    position INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (step, signature)
);

CREATE TABLE verdict (
    build INTEGER NOT NULL REFERENCES build (id),
    signature TEXT NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (build, signature)
);
CREATE INDEX verdict_by_signature ON verdict (signature, build);
