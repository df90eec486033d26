-- The trigger that opens links before a cutover works only while its job renews a lease.

-- +goose Up
CREATE TABLE shardhelm.link_openings (
    trigger_name text        PRIMARY KEY,
    expires_at   timestamptz NOT NULL
);

-- Opens one more of the session's links, unless another session is at it.
-- Otherwise all sessions would do so for all their links at once, right after the cutover.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION shardhelm.open_links() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    opened text := coalesce(current_setting('shardhelm.opened_links', true), '');
    worker text;
BEGIN
    IF NOT EXISTS (SELECT FROM shardhelm.link_openings WHERE trigger_name = TG_NAME AND expires_at > clock_timestamp()) THEN
        RETURN NULL;
    END IF;
    FOREACH worker IN ARRAY TG_ARGV LOOP
        CONTINUE WHEN strpos(opened, '<' || worker || '>') > 0;
        IF NOT starts_with(session_user, 'shardhelm_link_') AND pg_try_advisory_xact_lock(hashtextextended('shardhelm opening links', 0)) THEN
            PERFORM set_config('shardhelm.opened_links', opened || '<' || worker || '>', false);
            BEGIN
                EXECUTE format('SELECT FROM shardhelm.link_%s', worker::integer);
            EXCEPTION WHEN OTHERS THEN
                NULL;
            END;
        END IF;
        EXIT;
    END LOOP;
    RETURN NULL;
END $$;
-- +goose StatementEnd
