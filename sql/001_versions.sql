-- Each corpus has a schema of its own, which is first on the search path here.

-- A step is one attempt to stage a version. A version's number may be tried again; a step never is.
CREATE TABLE versions (
    step integer PRIMARY KEY,
    version integer NOT NULL,
    state text NOT NULL DEFAULT 'staged' CHECK (state IN ('staged', 'published', 'removed')),
    vectors text NOT NULL,  -- the table that holds its vectors
    manifest json NOT NULL,
    -- An advisory lock: readers share it, and the version's rows stay until the publisher can take it.
    pin bigint NOT NULL DEFAULT hashtextextended(gen_random_uuid()::text, 0)
);
CREATE UNIQUE INDEX ON versions (version) WHERE state <> 'removed';

-- One row. `live` is the pointer that decides what readers see, here and in OpenSearch.
CREATE TABLE corpus (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    -- Part of the OpenSearch index's name, so that two databases can share a cluster.
    token text NOT NULL DEFAULT left(gen_random_uuid()::text, 8),
    last_step integer NOT NULL DEFAULT 0,
    live integer REFERENCES versions,
    refreshed timestamptz
);
INSERT INTO corpus DEFAULT VALUES;

-- The live version, with its pin held by this session. No row if nothing is published.
CREATE FUNCTION pin_live() RETURNS SETOF versions LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    chosen versions;
BEGIN
    LOOP
        SELECT v.* INTO chosen FROM corpus JOIN versions v ON v.step = live;
        EXIT WHEN NOT FOUND;
        CONTINUE WHEN NOT pg_try_advisory_lock_shared(chosen.pin);
        -- It may have been replaced and removed just before the lock was ours.
        IF EXISTS (SELECT FROM versions WHERE step = chosen.step) THEN
            RETURN NEXT chosen;
            EXIT;
        END IF;
        PERFORM pg_advisory_unlock_shared(chosen.pin);
    END LOOP;
END $$;

-- Part of every read, so that a reader who lost a pin with its connection gets an error, not half a version.
CREATE FUNCTION still_kept(wanted bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM versions WHERE pin = wanted) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the version being read has been removed';
    END IF;
    RETURN true;
END $$;
