-- What every node holds, the coordinator included.

-- +goose Up
CREATE SCHEMA IF NOT EXISTS shardhelm;

-- Which node of which cluster this database is. The coordinator is node 0.
CREATE TABLE shardhelm.identity (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    cluster_id text    NOT NULL,
    node_id    integer NOT NULL
);

-- How far each stream of changes has been applied here, as a WAL position of its source.
CREATE TABLE shardhelm.streams (
    name    text   PRIMARY KEY,
    applied bigint NOT NULL
);

-- A snapshot that sees a marker is new enough for the shards guarded by it.
CREATE TABLE shardhelm.markers (
    name text PRIMARY KEY
);

-- IMMUTABLE makes the planner call it, so it also runs for a shard that looks empty.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.fresh(marker text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' AND current_setting('shardhelm.console', true) IS DISTINCT FROM 'on'
       AND NOT EXISTS (SELECT FROM shardhelm.markers WHERE name = marker) THEN
        RAISE serialization_failure USING
            MESSAGE = 'could not serialize access: the shard was filled or rewritten after this transaction first read from its worker',
            HINT = 'Retry the transaction.';
    END IF;
    RETURN true;
END $$;
-- +goose StatementEnd
GRANT EXECUTE ON FUNCTION shardhelm.fresh(text) TO PUBLIC;

-- +goose StatementBegin
CREATE FUNCTION shardhelm.guard(shard regclass, marker text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    older name;
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', shard);
    FOR older IN SELECT polname FROM pg_policy WHERE polrelid = shard AND starts_with(polname, 'shardhelm_guard_') LOOP
        EXECUTE format('DROP POLICY %I ON %s', older, shard);
    END LOOP;
    EXECUTE format('CREATE POLICY %I ON %s USING (shardhelm.fresh(%L))', 'shardhelm_guard_' || marker, shard, marker);
END $$;
-- +goose StatementEnd

-- Guards a shard against snapshots that do not see the calling transaction.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.guard_now(shard regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO shardhelm.markers VALUES ('x' || pg_current_xact_id()) ON CONFLICT DO NOTHING;
    SELECT shardhelm.guard(shard, 'x' || pg_current_xact_id());
$$;
-- +goose StatementEnd

-- Lifts one guard, and says whether it is gone. Like any reader that arrives
-- meanwhile, it waits only a moment for the shard.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.unguard(shard oid, marker text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = shard) THEN
        EXECUTE format('DROP POLICY %I ON %s', 'shardhelm_guard_' || marker, shard::regclass);
        EXECUTE format('ALTER TABLE %s DISABLE ROW LEVEL SECURITY', shard::regclass);
    END IF;
    RETURN true;
EXCEPTION
    WHEN undefined_object OR undefined_table THEN RETURN true;
    WHEN lock_not_available THEN RETURN false;
END $$;
-- +goose StatementEnd

-- A table's bytes on disk; while it is locked, as of its last vacuum or analyze.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.size_of(rel oid, unless_empty boolean DEFAULT false) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
BEGIN
    IF unless_empty AND pg_relation_size(rel) = 0 THEN
        RETURN 0;
    END IF;
    RETURN coalesce(pg_total_relation_size(rel), 0);
EXCEPTION WHEN lock_not_available THEN
    RETURN coalesce((SELECT relpages::bigint * current_setting('block_size')::bigint FROM pg_class WHERE oid = rel), 0);
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION shardhelm.drop_schema_if_empty(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('DROP SCHEMA IF EXISTS %I', name);
EXCEPTION WHEN dependent_objects_still_exist THEN
    RETURN;
END $$;
-- +goose StatementEnd

-- The OID that a shared object has on this node, or null.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.find_object(kind text, identity text) RETURNS oid
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE kind
        WHEN 'type' THEN to_regtype(identity)::oid
        WHEN 'function' THEN to_regprocedure(identity)::oid
        WHEN 'schema' THEN to_regnamespace(identity)::oid
        WHEN 'collation' THEN to_regcollation(identity)::oid
        WHEN 'extension' THEN (SELECT oid FROM pg_extension WHERE quote_ident(extname) = identity)
    END;
EXCEPTION WHEN undefined_object OR invalid_schema_name THEN
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- The shared objects that Shardhelm created on this node, and so may remove.
CREATE TABLE shardhelm.copies (
    kind     text NOT NULL,
    identity text NOT NULL,
    PRIMARY KEY (kind, identity)
);

-- Creates a shared object, unless the node has one of that name.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.make_copy(kind text, identity text, statements text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
DECLARE
    statement text;
BEGIN
    IF shardhelm.find_object(kind, identity) IS NULL THEN
        FOREACH statement IN ARRAY statements LOOP
            EXECUTE statement;
        END LOOP;
        INSERT INTO shardhelm.copies VALUES (kind, identity) ON CONFLICT DO NOTHING;
    END IF;
END $$;
-- +goose StatementEnd

-- Removes a shared object that Shardhelm created, unless something else has come to need it.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.drop_copy(copy_kind text, copy_identity text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM shardhelm.copies WHERE kind = copy_kind AND identity = copy_identity;
    IF FOUND AND shardhelm.find_object(copy_kind, copy_identity) IS NOT NULL THEN
        EXECUTE format('DROP %s %s', copy_kind, copy_identity);
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    RETURN;
END $$;
-- +goose StatementEnd
