-- A session opens its links before a cutover, and loads no definitions through them.

-- +goose Up

-- +goose StatementBegin
DO $$
DECLARE
    worker integer;
BEGIN
    FOR worker IN SELECT id FROM shardhelm.workers LOOP
        EXECUTE pg_catalog.format('DROP FOREIGN TABLE IF EXISTS shardhelm.warm_link_%s', worker);
    END LOOP;
END $$;
-- +goose StatementEnd

DROP FUNCTION shardhelm.load_routes;
