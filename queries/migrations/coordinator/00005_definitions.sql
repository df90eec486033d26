-- Keeps workers from comparing values in another way than the coordinator does, and names a cause of failing reference writes.

-- +goose Up
-- The tables whose definitions format 1 made again without their operators' schemas on the search path.
-- The drift check looks at these more closely.
CREATE TABLE shardhelm.format_1_tables (
    id integer PRIMARY KEY
);
INSERT INTO shardhelm.format_1_tables SELECT id FROM shardhelm.tables;

-- Lets every link send the shared extensions' functions and operators to its worker, unless an extension has an = of its own.
-- postgres_fdw sends IS DISTINCT FROM and CASE without the operator's schema, so the worker would use another operator, or find none.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION shardhelm.ship_extensions() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := coalesce((
        SELECT string_agg(s.identity, ',' ORDER BY s.identity) FROM shardhelm.shared_objects s
        WHERE s.kind = 'extension' AND NOT EXISTS (
            SELECT FROM pg_depend d JOIN pg_operator o ON d.classid = 'pg_operator'::regclass AND o.oid = d.objid
            WHERE d.refclassid = 'pg_extension'::regclass AND d.refobjid = shardhelm.find_object(s.kind, s.identity) AND o.oprname = '=')), '');
    link record;
BEGIN
    FOR link IN
        SELECT srvname, (SELECT option_value FROM pg_options_to_table(srvoptions) WHERE option_name = 'extensions') AS shipped
        FROM pg_foreign_server WHERE starts_with(srvname, 'shardhelm_worker_')
    LOOP
        IF coalesce(link.shipped, '') <> wanted THEN
            EXECUTE format('ALTER SERVER %I OPTIONS (%s extensions %L)',
                           link.srvname, CASE WHEN link.shipped IS NULL THEN 'ADD' ELSE 'SET' END, wanted);
        END IF;
    END LOOP;
END $$;
-- +goose StatementEnd

SELECT shardhelm.ship_extensions();

-- The columns of a reference table in the order that its copies have, or null if that is its own order.
-- Rows travel as text, so it raises if the copies have other columns. A new name alone does no harm.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.order_for_copies(reference regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    template regclass := (SELECT to_regclass(format('shardhelm_template_%s.%I', schema_id, name)) FROM shardhelm.tables WHERE router = reference);
    have name[];
    want name[];
    have_types oid[];
    want_types oid[];
BEGIN
    SELECT array_agg(attname ORDER BY attnum), array_agg(atttypid ORDER BY attnum) INTO have, have_types
    FROM pg_attribute WHERE attrelid = reference AND attnum > 0 AND NOT attisdropped;
    SELECT array_agg(attname ORDER BY attnum), array_agg(atttypid ORDER BY attnum) INTO want, want_types
    FROM pg_attribute WHERE attrelid = template AND attnum > 0 AND NOT attisdropped;
    IF want IS NULL OR have = want THEN
        RETURN NULL;
    ELSIF have @> want AND have <@ want THEN
        RETURN (SELECT string_agg(quote_ident(name), ', ' ORDER BY place) FROM unnest(want) WITH ORDINALITY AS c (name, place));
    ELSIF have_types = want_types AND NOT EXISTS (SELECT FROM unnest(have, want) AS c (h, w) WHERE h <> w AND h = ANY (want)) THEN
        RETURN NULL;
    END IF;
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('column %I of reference table %s was added or dropped outside Shardhelm, so its copies on the workers cannot take this row',
                         (SELECT name FROM unnest(have || want) AS name WHERE NOT (name = ANY (have) AND name = ANY (want)) LIMIT 1), reference),
        HINT = 'Repair the table on the Drift page of the Shardhelm console, which takes the change back. To keep the change, '
               'run it there as a schema change instead, with ADD COLUMN IF NOT EXISTS or DROP COLUMN IF EXISTS.';
END $$;
-- +goose StatementEnd

-- Repeats a change to a reference table on every copy, in the same transaction.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION shardhelm.repeat_on_copies() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, MDY'
SET IntervalStyle = 'postgres' SET extra_float_digits = 3 SET lc_monetary = 'C' AS $$
DECLARE
    worker text;
    former text;
    latter text;
    reordered text;
BEGIN
    IF current_setting('shardhelm.copies', true) = 'off' AND pg_has_role(session_user, current_user, 'MEMBER') THEN
        RETURN NULL;
    END IF;
    IF TG_OP <> 'TRUNCATE' THEN
        reordered := 'SELECT ROW(' || shardhelm.order_for_copies(TG_RELID) || ')::text FROM (SELECT ($1).*) r';
    END IF;
    IF TG_OP IN ('UPDATE', 'DELETE') THEN
        former := OLD::text;
        IF reordered IS NOT NULL THEN
            EXECUTE reordered INTO former USING OLD;
        END IF;
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        latter := NEW::text;
        IF reordered IS NOT NULL THEN
            EXECUTE reordered INTO latter USING NEW;
        END IF;
    END IF;
    FOREACH worker IN ARRAY coalesce(TG_ARGV, '{}') LOOP
        EXECUTE format('INSERT INTO shardhelm.copy_link_%s VALUES ($1, $2, $3)', worker::integer) USING TG_RELID::regclass::text, former, latter;
    END LOOP;
    RETURN NULL;
END $$;
-- +goose StatementEnd
