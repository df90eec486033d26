-- The triggers that Shardhelm puts on an application's tables. Their arguments number the workers.

-- +goose Up

-- Repeats a change to a reference table on every copy, in the same transaction.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.repeat_on_copies() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, MDY'
SET IntervalStyle = 'postgres' SET extra_float_digits = 3 SET lc_monetary = 'C' AS $$
DECLARE
    worker text;
    former text;
    latter text;
BEGIN
    IF current_setting('shardhelm.copies', true) = 'off' AND pg_has_role(session_user, current_user, 'MEMBER') THEN
        RETURN NULL;
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        former := OLD::text;
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        latter := NEW::text;
    END IF;
    FOREACH worker IN ARRAY coalesce(TG_ARGV, '{}') LOOP
        EXECUTE format('INSERT INTO shardhelm.copy_link_%s VALUES ($1, $2, $3)', worker::integer) USING TG_RELID::regclass::text, former, latter;
    END LOOP;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- Opens one more of the session's links, unless another session is opening one.
-- Otherwise all sessions would open all their links at once, right after the cutover.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.open_links() RETURNS trigger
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
            EXCEPTION WHEN OTHERS THEN
                NULL;
            END;
        END IF;
        EXIT;
    END LOOP;
    RETURN NULL;
END $$;
-- +goose StatementEnd
