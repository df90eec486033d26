-- How a worker keeps its copies of reference tables, and its shards' foreign keys.

-- +goose Up

-- The coordinator inserts each change to a reference table here, through the link, with
-- rows as text. An insert has no former row, a delete no latter, a truncate neither.
CREATE VIEW shardhelm.copy_changes AS SELECT NULL::text AS rel, NULL::text AS former, NULL::text AS latter WHERE false;

-- +goose StatementBegin
CREATE FUNCTION shardhelm.change_copy() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' SET DateStyle = 'ISO, MDY' AS $$
DECLARE
    target regclass := NEW.rel::regclass;
    columns text;
    same_key text;
    deferrable_names text;
    -- The whole row must match, so that a change is never laid over one that it did not follow.
    found_row text := 'ctid = (SELECT t.ctid FROM %1$s t, unnest(ARRAY[$1::%1$s]) r WHERE %3$s '
                      '(SELECT ROW(%2$s)::text FROM (SELECT t.*) s) = (SELECT ROW(%2$s)::text FROM (SELECT r.*) s) LIMIT 1)';
    hit bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgfoid = 'shardhelm.protect_copy'::regproc) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a copy of a reference table', target);
    END IF;
    IF NEW.former IS NULL AND NEW.latter IS NULL THEN
        EXECUTE format('TRUNCATE %s', target);
        RETURN NEW;
    END IF;
    -- The coordinator checks these once per statement, and sends one row at a time.
    SELECT string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ') INTO deferrable_names
    FROM pg_constraint WHERE conrelid = target AND condeferrable;
    IF deferrable_names IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s DEFERRED', deferrable_names);
    END IF;
    SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum),
           string_agg(format('t.%1$I = r.%1$I AND', a.attname), ' ') FILTER (WHERE a.attnotnull AND a.atttypid < 10000 AND EXISTS (
               SELECT FROM pg_index i WHERE i.indrelid = target AND i.indisunique AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])))
    INTO columns, same_key
    FROM pg_attribute a WHERE a.attrelid = target AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '';

    EXECUTE format(CASE
        WHEN NEW.former IS NULL THEN 'INSERT INTO %1$s (%2$s) SELECT %2$s FROM unnest(ARRAY[$2::%1$s])'
        WHEN NEW.latter IS NULL THEN 'DELETE FROM %1$s WHERE ' || found_row
        ELSE 'UPDATE %1$s SET (%2$s) = (SELECT %2$s FROM unnest(ARRAY[$2::%1$s])) WHERE ' || found_row
    END, target, columns, same_key) USING NEW.former, NEW.latter;
    GET DIAGNOSTICS hit = ROW_COUNT;
    IF hit <> 1 THEN
        RAISE serialization_failure USING
            MESSAGE = format('could not serialize access: a worker''s copy of %s does not have the row as this transaction sees it', target),
            HINT = 'Retry the transaction. If it keeps failing, look for drift in the Shardhelm console.';
    END IF;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER change_copy INSTEAD OF INSERT ON shardhelm.copy_changes FOR EACH ROW EXECUTE FUNCTION shardhelm.change_copy();

-- Only the console writes to a copy, and change_copy runs as the console.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.protect_copy() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_user <> (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = TG_RELID) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s is a copy of a reference table', TG_RELID::regclass), HINT = 'Write to it on the coordinator.';
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- Adds a foreign key if it is missing, or else validates it. Rows that broke it
-- on the source leave it not valid, which shows as drift.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.complete_foreign_key(rel regclass, key_name name, add_action text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_constraint WHERE conrelid = rel AND conname = key_name) THEN
        EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT %I', rel, key_name);
    ELSE
        EXECUTE format('ALTER TABLE %s %s', rel, add_action);
    END IF;
EXCEPTION WHEN foreign_key_violation THEN
    RETURN;
END $$;
-- +goose StatementEnd

-- Removes all that a worker holds outside schema shardhelm, as it leaves the cluster.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.leave() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doomed record;
BEGIN
    FOR doomed IN SELECT tgrelid::regclass AS name FROM pg_trigger WHERE tgfoid = 'shardhelm.protect_copy'::regproc LOOP
        EXECUTE format('DROP TABLE %s CASCADE', doomed.name);
    END LOOP;
    -- A routing worker's routers are the tables that its foreign partitions belong to.
    FOR doomed IN
        SELECT DISTINCT pg_partition_root(f.ftrelid) AS name FROM pg_foreign_table f JOIN pg_foreign_server s ON s.oid = f.ftserver
        WHERE starts_with(s.srvname, 'shardhelm_worker_') AND pg_partition_root(f.ftrelid) IS NOT NULL
    LOOP
        EXECUTE format('DROP TABLE %s CASCADE', doomed.name);
    END LOOP;
    FOR doomed IN SELECT srvname AS name FROM pg_foreign_server WHERE starts_with(srvname, 'shardhelm_worker_') LOOP
        EXECUTE format('DROP SERVER %I CASCADE', doomed.name);
    END LOOP;
    FOR doomed IN SELECT nspname AS name FROM pg_namespace WHERE starts_with(nspname, 'shardhelm_') LOOP
        EXECUTE format('DROP SCHEMA %I CASCADE', doomed.name);
    END LOOP;
    -- Newest first, which puts each before what it needs.
    FOR doomed IN SELECT kind, identity FROM shardhelm.copies ORDER BY kind = 'schema', shardhelm.find_object(kind, identity) DESC LOOP
        PERFORM shardhelm.drop_copy(doomed.kind, doomed.identity);
    END LOOP;
END $$;
-- +goose StatementEnd
