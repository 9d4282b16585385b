-- Run once for a database, by whoever comes first. Times are milliseconds on the server's clock.
BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(7597137600313126755);
DO $$ BEGIN
    -- A role that was given the schema may lack the right to make one.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'interlock') THEN
        CREATE SCHEMA interlock;
    END IF;
END $$;
CREATE TABLE IF NOT EXISTS interlock.version (version bigint PRIMARY KEY);

-- An exclusive transaction locks its namespace's row. Tickets and tokens come from the counter.
CREATE TABLE IF NOT EXISTS interlock.namespaces (
    namespace bytea PRIMARY KEY, counter bigint NOT NULL);

-- Those who hold or wait for locks. The token is 0 while waiting.
CREATE TABLE IF NOT EXISTS interlock.queue (
    namespace bytea, id bigint, ticket bigint NOT NULL, token bigint NOT NULL,
    expires bigint NOT NULL, request bytea NOT NULL, PRIMARY KEY (namespace, id));

CREATE TABLE IF NOT EXISTS interlock.claims (
    namespace bytea, token bigint, glob bytea, covers_below bigint NOT NULL, actor bytea NOT NULL,
    ttl bigint NOT NULL, clock bytea NOT NULL, expires bigint NOT NULL,
    PRIMARY KEY (namespace, token, glob));

-- The highest token that has written a path, by the path's hash.
CREATE TABLE IF NOT EXISTS interlock.fences (
    namespace bytea, path bytea, token bigint NOT NULL, PRIMARY KEY (namespace, path));

CREATE TABLE IF NOT EXISTS interlock.facts (
    namespace bytea, key bytea, actor bytea, value bytea NOT NULL, written bigint NOT NULL,
    PRIMARY KEY (namespace, key, actor));

CREATE TABLE IF NOT EXISTS interlock.runs (
    namespace bytea, key bytea, expires bigint NOT NULL, run bytea NOT NULL,
    PRIMARY KEY (namespace, key));

INSERT INTO interlock.version SELECT 1 WHERE NOT EXISTS (SELECT FROM interlock.version);
COMMIT;
