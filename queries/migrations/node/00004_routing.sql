-- How a routing worker draws from the coordinator's sequences.

-- +goose Up

-- On the coordinator: inserting a sequence's name returns its next value.
CREATE VIEW shardhelm.draws AS SELECT NULL::text AS name, NULL::bigint AS value WHERE false;

-- +goose StatementBegin
CREATE FUNCTION shardhelm.draw() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.value := nextval(NEW.name::regclass);
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER draw INSTEAD OF INSERT ON shardhelm.draws FOR EACH ROW EXECUTE FUNCTION shardhelm.draw();

-- On a routing worker: what a default calls instead of nextval.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.next_value(sequence_name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    drawn bigint;
BEGIN
    INSERT INTO shardhelm.draw_link (name) VALUES (sequence_name) RETURNING value INTO drawn;
    RETURN drawn;
END $$;
-- +goose StatementEnd
GRANT EXECUTE ON FUNCTION shardhelm.next_value(text) TO PUBLIC;

-- On the coordinator: revokes what routing workers were granted for the time of a job.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.shut_out(rel regclass, link_role name) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = rel);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('shardhelm grants to the link', 0));
    EXECUTE format('REVOKE ALL ON %s FROM %I', rel, link_role);
    IF NOT EXISTS (SELECT FROM pg_class c, aclexplode(c.relacl) a WHERE c.relnamespace = home AND a.grantee = to_regrole(link_role)) THEN
        EXECUTE format('REVOKE USAGE ON SCHEMA %s FROM %I', home, link_role);
    END IF;
END $$;
-- +goose StatementEnd
