-- Rows are keyed by a hash of all that they hold, so versions share them. Only `versions` and `changed`
-- are ever updated, and neither is indexed, so that an update need touch no index.

-- What scopes test and descents follow. It is kept narrow, because a filter may have to scan it.
CREATE TABLE nodes (
    key bigint PRIMARY KEY,
    ref bigint NOT NULL,               -- the first 63 bits of the node's id
    vector bigint NOT NULL,            -- its key in the version's table of vectors
    changed integer NOT NULL,          -- the last step that wrote this row
    layer smallint NOT NULL,
    root boolean NOT NULL,
    versions int4multirange NOT NULL,  -- the steps that hold it; open-ended if the last one does
    children bigint[] NOT NULL,        -- refs
    readers bigint[] NOT NULL,         -- the groups of its first audience, hashed; {0} is everybody
    audiences jsonb,                   -- its other audiences, if it has any
    tags bigint[] NOT NULL,
    fields bigint[] NOT NULL,          -- these three run in parallel
    at_least float8[] NOT NULL,
    at_most float8[] NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX ON nodes (ref);
CREATE INDEX ON nodes (vector);
CREATE INDEX ON nodes (key) WHERE root;
CREATE INDEX ON nodes USING gin (children) WHERE layer > 0;
CREATE INDEX ON nodes USING gin (readers);
CREATE INDEX ON nodes USING gin (tags);

-- json, because text and jsonb cannot hold a NUL.
CREATE TABLE bodies (
    key bigint PRIMARY KEY,
    node json NOT NULL,   -- what a reader gets back
    search json NOT NULL  -- its OpenSearch document, so that the index can be rebuilt from here
);

CREATE TABLE links (
    link bigint,
    node bigint,
    PRIMARY KEY (link, node)
);

-- Stays empty. An HNSW index has one width and is far quicker to build than to fill, so a new encoder or
-- a large load gets a table like this one, vectors_STEP, which later versions then share.
CREATE TABLE vectors (
    key bigint NOT NULL,
    chunk boolean NOT NULL,
    embedding halfvec NOT NULL,
    centroid halfvec
);
ALTER TABLE vectors ALTER embedding SET STORAGE MAIN, ALTER centroid SET STORAGE MAIN;
