-- For a large version, one bit for each dimension of each vector, which readers keep in memory.
-- It is a NumPy archive, cut into parts.
CREATE TABLE signs (
    step integer REFERENCES versions ON DELETE CASCADE,
    part integer,
    content bytea NOT NULL,
    PRIMARY KEY (step, part)
);
ALTER TABLE signs ALTER content SET STORAGE EXTERNAL;  -- it does not compress

-- A role that was granted the tables that existed then must not be locked out by a later one.
CREATE PROCEDURE grant_as_nodes(later regclass) LANGUAGE plpgsql AS $$
DECLARE
    holder text;
    privilege text;
BEGIN
    FOR holder, privilege IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type
        FROM pg_class, aclexplode(relacl) WHERE oid = 'nodes'::regclass
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s', privilege, later, holder);  -- regrole quotes the name
    END LOOP;
END $$;
CALL grant_as_nodes('signs');
