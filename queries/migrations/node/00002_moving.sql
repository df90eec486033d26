-- What a node needs as the source or the target of a job that moves rows.

-- +goose Up

-- The pieces of work that an unfinished job has committed here.
CREATE TABLE shardhelm.pieces (
    job_id bigint NOT NULL,
    name   text   NOT NULL,
    PRIMARY KEY (job_id, name)
);

-- The replica identity that a table had before a stream needed its whole rows.
CREATE TABLE shardhelm.former_identities (
    stream     text     NOT NULL,
    rel        regclass NOT NULL,
    kind       text     NOT NULL,
    index_name text,
    PRIMARY KEY (stream, rel)
);

-- Even where that is not needed, a table that has lost its key gets it: publishing would make its updates fail.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.log_whole_rows(for_stream text, source regclass, needed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO shardhelm.former_identities
    SELECT for_stream, source, c.relreplident, (SELECT i.indexrelid::regclass::text FROM pg_index i WHERE i.indrelid = c.oid AND i.indisreplident)
    FROM pg_class c WHERE c.oid = source AND c.relreplident <> 'f' AND (needed OR pg_get_replica_identity_index(source) IS NULL)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', source);
    END IF;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION shardhelm.restore_identity(for_stream text, source oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former shardhelm.former_identities;
BEGIN
    DELETE FROM shardhelm.former_identities f WHERE f.stream = for_stream AND f.rel = source RETURNING * INTO former;
    IF FOUND AND EXISTS (SELECT FROM pg_class WHERE oid = source AND relreplident = 'f') THEN
        EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', former.rel, coalesce(
            (SELECT format('USING INDEX %I', c.relname) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
             WHERE i.indrelid = source AND i.indexrelid = to_regclass(former.index_name)),
            CASE former.kind WHEN 'n' THEN 'NOTHING' ELSE 'DEFAULT' END));
    END IF;
END $$;
-- +goose StatementEnd

-- Truncates a target, unless it has never held a row.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.empty(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_relation_size(target) > 0 THEN
        BEGIN
            EXECUTE format('TRUNCATE ONLY %s', target);
        EXCEPTION WHEN object_in_use THEN
            -- It has deferred checks pending.
            EXECUTE format('DELETE FROM ONLY %s', target);
        END;
    END IF;
END $$;
-- +goose StatementEnd

-- A finder is an index that a target without a key has while changes are replayed on it.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.add_finder(stream text, target regclass, body text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
                   WHERE i.indrelid = target AND starts_with(c.relname, 'shardhelm_') AND c.relname LIKE '%\_finder\_%') THEN
        EXECUTE format('CREATE INDEX %I ON %s %s', stream || '_finder_' || target::oid, target, body);
    END IF;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION shardhelm.drop_finders(stream text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finder regclass;
BEGIN
    FOR finder IN SELECT oid FROM pg_class WHERE relname BETWEEN (stream || '_finder_')::name AND (stream || '_finder_a')::name LOOP
        EXECUTE format('DROP INDEX %s', finder);
    END LOOP;
END $$;
-- +goose StatementEnd

-- The trigger of a table that has been replaced. Its argument says where the rows went.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.refuse_write() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('%s is read-only: %s', TG_RELID::regclass, TG_ARGV[0]);
END $$;
-- +goose StatementEnd
