-- How a link's session gets ready for a cutover.

-- +goose Up

-- Plans a write to each of the shards that were guarded last, which fills the session's
-- caches. It changes nothing, keeps no lock and stops at a shard that is locked.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.plan_writes() RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
DECLARE
    shard regclass;
    tried integer := 0;
BEGIN
    FOR shard IN SELECT polrelid FROM pg_policy WHERE starts_with(polname, 'shardhelm_guard_') ORDER BY oid DESC LIMIT 32 LOOP
        BEGIN
            -- Before the cutover, the guard itself raises. Either way the lock is let go.
            EXECUTE format('EXPLAIN INSERT INTO %s DEFAULT VALUES', shard);
            RAISE transaction_rollback;
        EXCEPTION
            WHEN lock_not_available THEN EXIT;
            WHEN OTHERS THEN tried := tried + 1;
        END;
    END LOOP;
    RETURN tried;
END $$;
-- +goose StatementEnd
GRANT EXECUTE ON FUNCTION shardhelm.plan_writes() TO PUBLIC;

-- A link can call a function only by reading a view.
CREATE VIEW shardhelm.warming AS SELECT shardhelm.plan_writes() AS shards;
GRANT SELECT ON shardhelm.warming TO PUBLIC;
