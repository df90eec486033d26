-- What a gateway's pooled connections call on a worker.

-- +goose Up

-- Waits until a client's prepared transaction has ended. That transaction holds the advisory lock of its own name.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.await_prepared(gid text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    key bigint := hashtextextended('shardhelm ' || gid, 0);
BEGIN
    -- A lock that lasted to the end of the transaction would let a long one fill the lock table.
    PERFORM pg_advisory_lock_shared(key), pg_advisory_unlock_shared(key);
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = 'another transaction has not finished its commit on a worker within 5 seconds',
        DETAIL = format('Without its rows this statement could give a wrong answer. The prepared transaction is %s.', gid),
        HINT = 'Retry. The Recovery page of the Shardhelm console lists the transactions that are in doubt.';
END $$;
-- +goose StatementEnd
GRANT EXECUTE ON FUNCTION shardhelm.await_prepared(text) TO PUBLIC;

-- Runs SET CONSTRAINTS for one name on all of this worker's shards that come from one of the application's schemas.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.set_constraint(schema_id integer, constraint_name name, deferred boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text := (
        SELECT string_agg(DISTINCT format('%I.%I', n.nspname, k.conname), ', ') FROM pg_constraint k JOIN pg_namespace n ON n.oid = k.connamespace
        WHERE k.conname = constraint_name AND k.condeferrable AND n.nspname ~ ('^shardhelm_shard_\d+_\d+_' || schema_id || '$')
          AND has_schema_privilege(n.oid, 'USAGE'));
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s %s', names, CASE WHEN deferred THEN 'DEFERRED' ELSE 'IMMEDIATE' END);
    END IF;
END $$;
-- +goose StatementEnd
GRANT EXECUTE ON FUNCTION shardhelm.set_constraint(integer, name, boolean) TO PUBLIC;
