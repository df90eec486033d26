-- A session that opens a link before a cutover also fills its caches at both ends.

-- +goose Up

-- +goose StatementBegin
DO $$
DECLARE
    worker integer;
BEGIN
    FOR worker IN SELECT id FROM shardhelm.workers JOIN pg_catalog.pg_foreign_server ON srvname = 'shardhelm_worker_' || id LOOP
        EXECUTE pg_catalog.format('CREATE FOREIGN TABLE shardhelm.warm_link_%s (shards integer) SERVER shardhelm_worker_%1$s '
            'OPTIONS (schema_name ''shardhelm'', table_name ''warming'')', worker);
    END LOOP;
END $$;
-- +goose StatementEnd

-- Loads the definitions of a worker's newest foreign partitions. It opens one at a time, and keeps no lock.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.load_routes(worker integer) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1ms' AS $$
    SELECT count(pg_relation_is_updatable(ftrelid, false)) FROM (
        SELECT ftrelid FROM pg_foreign_table
        WHERE ftserver = (SELECT oid FROM pg_foreign_server WHERE srvname = 'shardhelm_worker_' || worker)
        ORDER BY ftrelid DESC LIMIT 32) AS newest;
$$;
-- +goose StatementEnd

-- Opens and warms one more of the session's links, unless another session is at it.
-- Otherwise all sessions would do so for all their links at once, right after the cutover.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION shardhelm.open_links() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    opened text := coalesce(current_setting('shardhelm.opened_links', true), '');
    worker text;
BEGIN
    FOREACH worker IN ARRAY TG_ARGV LOOP
        CONTINUE WHEN strpos(opened, '<' || worker || '>') > 0;
        IF NOT starts_with(session_user, 'shardhelm_link_') AND pg_try_advisory_xact_lock(hashtextextended('shardhelm opening links', 0)) THEN
            PERFORM set_config('shardhelm.opened_links', opened || '<' || worker || '>', false);
            BEGIN
                EXECUTE format('SELECT FROM shardhelm.link_%s', worker::integer);
                -- Warming adds tens of milliseconds to the application's statement, which must not time out for it.
                IF NOT EXISTS (SELECT FROM unnest('{statement_timeout, transaction_timeout}'::text[]) AS setting
                               WHERE current_setting(setting, true)::interval BETWEEN '1 ms' AND '999 ms') THEN
                    EXECUTE format('SELECT shards FROM shardhelm.warm_link_%s', worker::integer);
                    PERFORM shardhelm.load_routes(worker::integer);
                END IF;
            EXCEPTION WHEN OTHERS THEN
                NULL;
            END;
        END IF;
        EXIT;
    END LOOP;
    RETURN NULL;
END $$;
-- +goose StatementEnd
