-- Format 2. Nothing of format 1 is rewritten: its rows stay readable, and go when their versions do.
-- `signs` is no longer written, and empties in the same way.

-- A document's metadata is stored once, and occurrences name it by key. Versions share rows, as of `nodes`.
CREATE TABLE documents (
    key bigint PRIMARY KEY,
    changed integer NOT NULL,
    versions int4multirange NOT NULL,
    fields json NOT NULL,   -- its id, title, source and readers
    metadata text NOT NULL  -- a JSON object
) WITH (fillfactor = 90);

-- Both are null in format 1. `links` lets a node's rows of the table `links` be deleted without a scan.
ALTER TABLE bodies ADD documents bigint[], ADD links bigint[];

-- A vector's code has two bits for each dimension. Versions that share a table of vectors share its quantiser.
-- The tables of format 1 have no codes.
ALTER TABLE vectors ADD code bytea;
ALTER TABLE vectors ALTER code SET STORAGE PLAIN;
ALTER TABLE versions ADD quantiser bytea;

-- The files that manifests name: the converted encoder, and the lists of changed and skipped documents.
CREATE TABLE files (
    name text,
    part integer,
    content bytea NOT NULL,
    PRIMARY KEY (name, part)
);
ALTER TABLE files ALTER content SET STORAGE EXTERNAL;  -- it does not compress

-- The rest is for services in other languages. docs/stores.md describes it.

-- jsonb cannot hold a NUL, so it becomes U+FFFD.
CREATE FUNCTION readable(stored text) RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN strpos(stored, E'\\u0000') = 0 THEN stored
    ELSE regexp_replace(stored, E'(?<!\\\\)((?:\\\\\\\\)*)\\\\u0000', E'\\1\\\\ufffd', 'g') END::jsonb;

-- Groups as `nodes` and OpenSearch hold them, after 0, which is everybody. `scopes.group_keys` is the same.
CREATE FUNCTION group_keys(groups text[]) RETURNS text[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN '{0}' || ARRAY(
    SELECT (('x' || encode(sha256(convert_to(length(name) || ':' || name, 'UTF8')), 'hex'))::bit(64) >> 1)::bigint::text
    FROM unnest(groups) name);

CREATE FUNCTION may_read(audiences jsonb, groups text[]) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN NOT EXISTS (SELECT FROM jsonb_array_elements(audiences) a WHERE NOT a ?| group_keys(groups));

-- Points `live_vectors` at the live version's table. Replacing a view waits for those who are reading it,
-- so it is left alone if it is right already.
CREATE PROCEDURE follow_live() LANGUAGE plpgsql AS $$
DECLARE
    source text := 'vectors';
    embedding text := 'embedding';
BEGIN
    IF EXISTS (SELECT FROM corpus WHERE live IS NOT NULL) THEN
        -- The first cast is the index's expression, and the second keeps the column's type.
        SELECT vectors, format('embedding::halfvec(%s)::halfvec',
                               readable(manifest::text) #>> '{encoder,dimensions}')
        INTO source, embedding FROM corpus JOIN versions ON step = live;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_rewrite r JOIN pg_depend d ON (classid, objid) = (r.tableoid, r.oid)
                   WHERE ev_class = to_regclass('live_vectors') AND refobjid = source::regclass) THEN
        EXECUTE format('CREATE OR REPLACE VIEW live_vectors AS SELECT key, chunk, %s AS embedding FROM %I',
                       embedding, source);
    END IF;
END $$;
CALL follow_live();

-- `coalesce` hides the test from the planner, which would expect few rows to pass, and so sort them all.
CREATE VIEW live_chunks AS
SELECT node.id, o.document_id, o.title, node.text,
    readable(coalesce(o.metadata, (SELECT metadata FROM documents d WHERE d.key = o.document))) AS metadata,
    o.readers, v.embedding, o.source, o.section, o.page, n.key
FROM live_vectors v JOIN nodes n ON n.vector = v.key JOIN bodies b ON b.key = n.key,
    jsonb_to_record(readable(b.node::text)) node(id text, text text, occurrences jsonb),
    jsonb_to_recordset(node.occurrences) o(document_id text, title text, source text, section text,
                                           page integer, readers text[], metadata text, document bigint)
WHERE v.chunk AND coalesce(n.versions @> (SELECT live FROM corpus), false);

CREATE VIEW live_abstracts AS
SELECT node.id, n.layer, node.text, node.keywords, node.writer, node.size,
    jsonb_build_array(n.readers::text[]) || coalesce(n.audiences, '[]') AS audiences, v.embedding, n.key
FROM live_vectors v JOIN nodes n ON n.vector = v.key JOIN bodies b ON b.key = n.key,
    jsonb_to_record(readable(b.node::text)) node(id text, text text, keywords text[], writer text, size integer)
WHERE NOT v.chunk AND coalesce(n.versions @> (SELECT live FROM corpus), false);

CREATE VIEW live_edges AS
SELECT node.id AS parent_id, unnest(node.children) AS child_id
FROM nodes n JOIN bodies b USING (key), jsonb_to_record(readable(b.node::text)) node(id text, children text[])
WHERE n.layer > 0 AND coalesce(n.versions @> (SELECT live FROM corpus), false);

DO $$
DECLARE
    later regclass;
BEGIN
    EXECUTE format($view$
        CREATE VIEW live_version AS
        SELECT version, refreshed, readable(manifest::text) -> 'encoder' AS encoder,
            %L || token AS opensearch_index, step AS opensearch_version
        FROM corpus JOIN versions ON step = live$view$, 'psirag-' || substr(current_schema, 8) || '-');
    FOREACH later IN ARRAY '{documents, files, live_chunks, live_abstracts, live_edges, live_version}'::regclass[]
    LOOP
        CALL grant_as_nodes(later);
    END LOOP;
END $$;
