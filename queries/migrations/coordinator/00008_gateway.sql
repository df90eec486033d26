-- The gateways, and the functions that they call on their clients' own sessions.

-- +goose Up
CREATE TABLE shardhelm.gateway_switch (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The host:port at which the coordinator's links reach a gateway. It is empty while they go straight to the workers.
    link_address text    NOT NULL
);
INSERT INTO shardhelm.gateway_switch (link_address) VALUES ('');

-- A gateway renews its row every second.
CREATE TABLE shardhelm.gateways (
    id           integer     PRIMARY KEY,
    address      text        NOT NULL,
    -- Where other gateways reach its link listener.
    link_address text        NOT NULL,
    -- The SHA-256 of its TLS certificate. It is empty without TLS.
    certificate  bytea       NOT NULL,
    started_at   timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    activity     jsonb       NOT NULL,
    -- Which of its clients wait for a full pool, and which hold that pool's connections. It is written as that changes.
    pool_waits   jsonb       NOT NULL DEFAULT '[]',
    -- The running jobs, as id:epoch, whose claims all its direct statements respect.
    acknowledged text[]      NOT NULL DEFAULT '{}'
);

-- The statements on which each gateway has spent the most time. It is rewritten every second, and worth no WAL.
CREATE UNLOGGED TABLE shardhelm.gateway_statements (
    gateway_id integer PRIMARY KEY REFERENCES shardhelm.gateways ON DELETE CASCADE,
    statements json    NOT NULL
);

-- Finds the sequence of an identity column, which a partition shares with the table above it.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.identity_sequence(table_id integer, column_name name) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE above AS (
        SELECT parent_id, router FROM shardhelm.tables WHERE id = table_id
        UNION
        SELECT t.parent_id, t.router FROM shardhelm.tables t JOIN above ON above.parent_id = t.id)
    SELECT min(d.objid) FROM above JOIN pg_attribute a ON a.attrelid = above.router::oid AND a.attname = column_name
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
     AND d.classid = 'pg_class'::regclass AND d.deptype = 'i';
$$;
-- +goose StatementEnd

-- The types that a function of the application's casts to or from, with their arrays and domains. No worker has such a cast.
CREATE VIEW shardhelm.types_with_own_casts AS
SELECT t.oid FROM pg_catalog.pg_cast k, unnest(ARRAY[k.castsource, k.casttarget]) AS cast_type, pg_catalog.pg_type t
WHERE k.oid >= 16384 AND k.castmethod = 'f' AND cast_type >= 16384 AND cast_type IN (t.oid, t.typelem, t.typbasetype)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d WHERE d.classid = 'pg_catalog.pg_cast'::regclass AND d.objid = k.oid AND d.deptype IN ('e', 'i'));

-- Every role may call what is in this schema, also without a gateway. So nothing here may do what a role could not do by itself.
CREATE SCHEMA shardhelm_gateway;
GRANT USAGE ON SCHEMA shardhelm_gateway TO PUBLIC;

-- SET CONSTRAINTS names this constraint in place of one that only the shards have.
CREATE TABLE shardhelm_gateway.placeholder (unused boolean CONSTRAINT on_shards UNIQUE DEFERRABLE);

-- Fails the caller's transaction, which is what a gateway's refusal must do.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.refuse(message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = message;
END $$;
-- +goose StatementEnd

-- Fires the deferred triggers, and says whether the transaction has written on the coordinator.
-- It sets no search path, since the triggers must run with the caller's.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.fire_deferred() RETURNS boolean
LANGUAGE sql AS $$
    SET CONSTRAINTS ALL IMMEDIATE;
    SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL;
$$;
-- +goose StatementEnd

-- Makes the commit of the calling transaction the decision of an attempt. The attempt's name shows in
-- pg_prepared_xacts, so it is the hash of a secret: nobody else can decide an attempt by knowing its name.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.record_commit(secret text, node_ids integer[]) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attempt text := format('shardhelm:%s:g%s', (SELECT cluster_id FROM shardhelm.identity), left(encode(sha256(convert_to(secret, 'UTF8')), 'hex'), 32));
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('shardhelm ' || attempt, 0));
    -- Recovery must be able to read every record, so it holds a plain list of real workers.
    INSERT INTO shardhelm.commit_records VALUES (attempt, 0, ARRAY(SELECT DISTINCT id FROM unnest(node_ids) AS id WHERE id > 0 LIMIT 1000));
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;
-- +goose StatementEnd

-- Says of each relation which distributed tables hold its rows, and what an upsert on it would get wrong.
-- "calls" says that the caller's statement may run a function of the application's, and "deletes" that it has a DELETE.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.describe(relations oid[], calls boolean, deletes boolean) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    relation oid;
    routers oid[];
    leaves json;
    described json[] := '{}';
BEGIN
    FOREACH relation IN ARRAY relations LOOP
        WITH RECURSIVE reached (oid) AS (
            SELECT relation
            UNION
            SELECT d.refobjid FROM reached r
            JOIN pg_class c ON c.oid = r.oid AND c.relkind = 'v'
            JOIN pg_rewrite w ON w.ev_class = c.oid
            JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
        ), family AS (
            SELECT t.* FROM shardhelm.tables t JOIN reached r ON r.oid = t.router::oid WHERE t.group_id IS NOT NULL
            UNION
            SELECT t.* FROM shardhelm.tables t JOIN family f ON f.id = t.parent_id
        )
        SELECT array_agg(router::oid), json_agg(json_build_object('id', id, 'group', group_id, 'schema', schema_id, 'name', name)) FILTER (WHERE NOT partitioned)
        INTO routers, leaves FROM family;

        IF (relation = ANY (routers)) IS NOT TRUE THEN
            described := described || json_build_object('leaves', leaves);
            CONTINUE;
        END IF;
        described := described || (
            WITH triggers AS (
                SELECT g.tgname, g.tgtype FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
                WHERE g.tgrelid = ANY (routers) AND g.tgenabled <> 'D' AND NOT g.tgisinternal AND p.pronamespace <> 'shardhelm'::regnamespace)
            SELECT json_build_object(
                'router', true, 'partitioned', t.partitioned, 'leaves', leaves,
                'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
                'cascades', ARRAY(
                    WITH RECURSIVE templates AS NOT MATERIALIZED (
                        SELECT m.id, m.router, to_regclass(format('shardhelm_template_%s.%I', m.schema_id, m.name))::oid AS oid
                        FROM shardhelm.tables m WHERE m.group_id = t.group_id
                    ), changed (oid, by_action) AS (
                        SELECT oid, false FROM templates WHERE router::oid = ANY (routers)
                        UNION
                        SELECT k.conrelid, true FROM changed c
                        JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.classid = 'pg_constraint'::regclass
                        JOIN pg_constraint k ON k.oid = d.objid AND k.confrelid = c.oid AND k.confdeltype IN ('c', 'n', 'd'))
                    SELECT id FROM templates JOIN changed USING (oid) WHERE deletes AND by_action),
                -- The bits of tgtype are 1 for FOR EACH ROW, 2 for BEFORE, 4 for INSERT and 16 for UPDATE.
                'update_trigger', (SELECT min(tgname::text) FROM triggers WHERE tgtype & 16 <> 0 OR tgtype & 7 = 5),
                'second_writer', CASE WHEN calls OR EXISTS (SELECT FROM triggers WHERE tgtype & 4 <> 0) OR EXISTS (
                    SELECT FROM pg_attrdef a JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = a.oid AND d.refclassid = 'pg_proc'::regclass
                    WHERE a.adrelid = relation)
                THEN (
                    SELECT min(p.proname::text) FROM pg_proc p
                    WHERE p.oid >= 16384 AND p.pronamespace::regnamespace::text NOT IN ('shardhelm', 'shardhelm_gateway')
                      AND (p.prosrc ~* 'on\s+conflict\s+do\s+nothing' OR strpos(p.prosqlbody::text, '{ONCONFLICTEXPR') > 0)
                      AND (p.prosrc ~* '\mexecute\M' OR EXISTS (
                          WITH RECURSIVE above (oid) AS (
                              SELECT pg_partition_root(t.router)::oid
                              UNION
                              SELECT w.ev_class FROM above a
                              JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.oid AND d.classid = 'pg_rewrite'::regclass
                              JOIN pg_rewrite w ON w.oid = d.objid)
                          SELECT FROM above JOIN pg_class v USING (oid)
                          WHERE p.prosrc ~* ('insert\s+into\s+(\S+\.)?"?' || regexp_replace(v.relname, '\W', '.+', 'g') || '(?!\w)')
                      ) OR EXISTS (
                          SELECT FROM shardhelm.tables m WHERE m.group_id = t.group_id AND pg_partition_root(m.router) = pg_partition_root(t.router)
                            AND (p.prosrc ~* ('insert\s+into\s+(\S+\.)?"?' || regexp_replace(m.name, '\W', '.+', 'g') || '(?!\w)') OR EXISTS (
                                SELECT FROM pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.refobjid = m.router::oid))))
                ) END)
            FROM shardhelm.tables t WHERE t.router::oid = relation);
    END LOOP;
    RETURN array_to_json(described);
END $$;
-- +goose StatementEnd

-- Raises unless the caller has the privileges that an ON CONFLICT clause needs. The column * stands for the whole row.
-- It returns the columns of the named constraint, if that is a key.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.check_upsert(relation oid, selected json, updated json, constraint_name name) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys text[] := ARRAY(
        SELECT a.attname::text FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
        WHERE k.conrelid = relation AND k.conname = constraint_name AND k.contype IN ('p', 'u'));
BEGIN
    IF EXISTS (SELECT FROM unnest(ARRAY(SELECT json_array_elements_text(selected)) || keys) AS name
               WHERE NOT CASE name WHEN '*' THEN has_table_privilege(relation, 'SELECT') ELSE has_column_privilege(relation, name, 'SELECT') END)
       OR EXISTS (SELECT FROM json_array_elements_text(updated) AS name WHERE NOT has_column_privilege(relation, name, 'UPDATE')) THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', (pg_identify_object_as_address('pg_class'::regclass, relation, 0)).object_names[2]);
    END IF;
    RETURN array_to_json(keys);
END $$;
-- +goose StatementEnd

-- Says whether links go to a gateway, which with "keep" stays so until the transaction ends, and lists the session's open links.
-- A link that is not valid was opened before its server was last altered.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.describe_links(keep boolean) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    switched_on boolean;
    links json;
BEGIN
    IF keep THEN
        switched_on := (SELECT link_address <> '' FROM shardhelm.gateway_switch);
    ELSE
        -- A link to a gateway names its own server as its database.
        switched_on := EXISTS (SELECT FROM pg_foreign_server WHERE starts_with(srvname, 'shardhelm') AND 'dbname=' || srvname = ANY (srvoptions));
    END IF;
    EXECUTE format('SELECT json_agg(json_build_object(''server'', server_name, ''valid'', valid)) FROM %s.postgres_fdw_get_connections()',
                   (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'postgres_fdw')) INTO links;
    RETURN json_build_object('on', switched_on, 'links', links);
END $$;
-- +goose StatementEnd

-- A value as a worker reads it back, in the database's encoding, with the name of its type.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.describe_value(value anyelement) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 3 AS $$
BEGIN
    RETURN (SELECT json_build_object(
        'type', json_build_object('schema', n.nspname, 'name', t.typname),
        'text', CASE WHEN num_nulls(value) = 0 THEN translate(encode(convert_to(format('%s', value), getdatabaseencoding()), 'base64'), E'\n', '') END)
    FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.oid = pg_typeof(value));
END $$;
-- +goose StatementEnd

-- Finds the constraint that SET CONSTRAINTS would find in the given schemas if no table were distributed.
-- It returns null unless shards have that constraint.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.find_constraint(schemas name[], constraint_name name) RETURNS json
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN shards.deferrable IS NOT NULL THEN json_build_object('schema', s.id, 'deferrable', shards.deferrable, 'local', local.found) END
    FROM unnest(schemas) WITH ORDINALITY AS path (name, place)
    LEFT JOIN shardhelm.schemas s ON s.name = path.name,
    LATERAL (SELECT bool_and(condeferrable) AS deferrable FROM pg_constraint
             WHERE conname = constraint_name AND connamespace = to_regnamespace('shardhelm_template_' || s.id)) shards,
    LATERAL (SELECT count(*) > 0 AS found FROM pg_constraint
             WHERE conname = constraint_name AND connamespace = to_regnamespace(quote_ident(path.name))) local
    WHERE shards.deferrable IS NOT NULL OR local.found ORDER BY path.place LIMIT 1;
$$;
-- +goose StatementEnd

-- Reads through the links to some workers. postgres_fdw first sets the savepoints that those links lack.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.use_links(workers integer[]) RETURNS void
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    worker integer;
BEGIN
    FOREACH worker IN ARRAY workers LOOP
        EXECUTE format('SELECT count(*) FROM shardhelm.link_%s', worker);
    END LOOP;
END $$;
-- +goose StatementEnd

-- Says what a direct statement takes from the caller's session. The caller passes its search path, which this function cannot see.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.describe_session(path name[], settings text[]) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    temporary name[];
BEGIN
    IF pg_my_temp_schema() <> 0 THEN
        temporary := ARRAY(
            SELECT (pg_identify_object(classid, objid, 0)).name FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema() ORDER BY 1);
    END IF;
    RETURN json_build_object('role', current_user, 'path', path, 'temporary', temporary,
        'settings', (SELECT json_object_agg(name, current_setting(name, true)) FROM unnest(settings) AS name));
END $$;
-- +goose StatementEnd

-- Changes with all that a gateway's map holds of a sharded table. It is null for any other relation.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.table_version(relation oid) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN (
        WITH RECURSIVE family AS (
            SELECT t.id, t.group_id, t.router::oid, t.xmin::text AS version FROM shardhelm.tables t WHERE t.router::oid = relation
            UNION ALL
            SELECT t.id, t.group_id, t.router::oid, t.xmin::text FROM shardhelm.tables t JOIN family f ON f.id = t.parent_id)
        SELECT md5(string_agg(concat_ws('/', f.version,
            (SELECT xmin FROM pg_class WHERE oid = f.router),
            (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = f.router),
            (SELECT sum(xmin::text::bigint) FROM pg_attrdef WHERE adrelid = f.router),
            (SELECT sum(xmin::text::bigint) FROM pg_trigger WHERE tgrelid = f.router),
            (SELECT sum(xmin::text::bigint) FROM shardhelm.placements p WHERE p.group_id = f.group_id AND f.router = relation)), ' ' ORDER BY f.id))
        FROM family f);
END $$;
-- +goose StatementEnd

-- Gives each relation's version, and the privileges that the caller has on the whole of it. A gateway evaluates a default
-- from its text, for which INSERT is not enough: the caller must also be able to use the schemas that the text names.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.inspect(relations regclass[]) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN (SELECT json_agg(json_build_object('oid', relation::bigint, 'version', shardhelm_gateway.table_version(relation), 'privileges', ARRAY(
        SELECT verb FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS verb
        WHERE has_table_privilege(relation, verb) AND (verb <> 'INSERT' OR NOT EXISTS (
            SELECT FROM pg_attrdef a JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = a.oid AND d.deptype = 'n'
            WHERE a.adrelid = relation AND NOT has_schema_privilege(
                nullif((pg_identify_object(d.refclassid, d.refobjid, 0)).schema, '')::regnamespace, 'USAGE'))))) ORDER BY place)
    FROM unnest(relations::oid[]) WITH ORDINALITY AS named (relation, place));
END $$;
-- +goose StatementEnd

-- Takes the next value of an identity column's sequence, which needs no privilege on that. The session's role must be able to insert.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.next_identity(sequence regclass) RETURNS bigint
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = sequence AND refclassid = 'pg_class'::regclass AND deptype = 'i'
        AND has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user::text), refobjid, 'INSERT');
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for sequence %s', sequence);
    END IF;
    RETURN nextval(sequence);
END $$;
-- +goose StatementEnd

-- Tells the coordinator that the caller's transaction has run a direct statement. Its links must then go to the gateway until it ends.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.follow_direct() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT link_address = '' FROM shardhelm.gateway_switch) THEN
        RAISE serialization_failure USING MESSAGE = 'the gateway has been switched off during this transaction', HINT = 'Retry the transaction.';
    END IF;
END $$;
-- +goose StatementEnd

-- Says whether a relation is, or is an index of, a table of the kind "distributed" or "reference". Where the caller has found none, it
-- looks in some schemas, or in all, for a template or one of its indexes: a router lacks some of those.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.kind_of(relation regclass, schemas name[], relation_name name) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(CASE WHEN t.group_id IS NULL THEN 'reference' ELSE 'distributed' END)
    FROM shardhelm.tables t JOIN shardhelm.schemas s ON s.id = t.schema_id,
    LATERAL (SELECT coalesce(relation, to_regclass(format('shardhelm_template_%s.%I', s.id, relation_name)))::oid) named (oid)
    WHERE t.router IS NOT NULL AND (relation IS NOT NULL OR schemas IS NULL OR s.name = ANY (schemas))
      AND coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = named.oid), named.oid)
          IN (t.router::oid, to_regclass(format('shardhelm_template_%s.%I', s.id, t.name))::oid);
$$;
-- +goose StatementEnd

-- Says whether workers have a type, a function, an extension or a schema with some bare name.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.is_shared(object_name name) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM shardhelm.shared_objects WHERE starts_with(reverse('.' || split_part(identity, '(', 1)), reverse('.' || quote_ident(object_name))))
        OR EXISTS (SELECT FROM shardhelm.tables t JOIN shardhelm.schemas s ON s.id = t.schema_id WHERE s.name = object_name);
$$;
-- +goose StatementEnd

-- A router can have no foreign key, and its unique indexes are marked invalid. So a gateway puts the next functions in the place of
-- the catalog's tables for a migration role, whose framework must find the keys that the shards have.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.routers(OUT template oid, OUT router oid) RETURNS SETOF record
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_regclass(format('shardhelm_template_%s.%I', schema_id, name))::oid, router::oid FROM shardhelm.tables WHERE router IS NOT NULL;
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.renumber(numbers smallint[], template oid, router oid) RETURNS smallint[]
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(r.attnum ORDER BY place) FROM unnest(numbers) WITH ORDINALITY AS listed (number, place)
    JOIN pg_attribute t ON t.attrelid = template AND t.attnum = number JOIN pg_attribute r ON r.attrelid = router AND r.attname = t.attname;
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.pg_constraint() RETURNS SETOF pg_catalog.pg_constraint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found record;
    k pg_catalog.pg_constraint;
BEGIN
    RETURN QUERY SELECT * FROM pg_constraint WHERE contype <> 'f' OR conrelid NOT IN (SELECT template FROM shardhelm_gateway.routers());
    FOR found IN
        SELECT c AS original, f.router AS referring, t.router AS referenced FROM pg_constraint c
        JOIN shardhelm_gateway.routers() f ON f.template = c.conrelid JOIN shardhelm_gateway.routers() t ON t.template = c.confrelid
    LOOP
        k := found.original;
        k.conkey := shardhelm_gateway.renumber(k.conkey, k.conrelid, found.referring);
        k.confdelsetcols := shardhelm_gateway.renumber(k.confdelsetcols, k.conrelid, found.referring);
        k.confkey := shardhelm_gateway.renumber(k.confkey, k.confrelid, found.referenced);
        k.conrelid := found.referring;
        k.confrelid := found.referenced;
        k.connamespace := (SELECT relnamespace FROM pg_class WHERE oid = k.conrelid);
        RETURN NEXT k;
    END LOOP;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.pg_index() RETURNS SETOF pg_catalog.pg_index
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routers oid[] := ARRAY(SELECT router FROM shardhelm_gateway.routers() r JOIN pg_class c ON c.oid = r.router AND c.relkind = 'p');
    i pg_catalog.pg_index;
BEGIN
    RETURN QUERY SELECT * FROM pg_index WHERE indrelid <> ALL (routers);
    FOR i IN SELECT * FROM pg_index WHERE indrelid = ANY (routers) LOOP
        i.indisvalid := true;
        RETURN NEXT i;
    END LOOP;
END $$;
-- +goose StatementEnd

-- It sets no search path, since names are printed as the caller would write them.
-- +goose StatementBegin
CREATE FUNCTION shardhelm_gateway.pg_get_constraintdef(constraint_oid oid, pretty boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE STRICT AS $$
    SELECT coalesce(
        (SELECT pg_catalog.replace(pg_catalog.pg_get_constraintdef(k.oid, pretty), pg_catalog.concat(' REFERENCES ', r.template::pg_catalog.regclass, '('),
                                   pg_catalog.concat(' REFERENCES ', r.router::pg_catalog.regclass, '('))
         FROM pg_catalog.pg_constraint k JOIN shardhelm_gateway.routers() r ON r.template = k.confrelid WHERE k.oid = constraint_oid),
        pg_catalog.pg_get_constraintdef(constraint_oid, pretty));
$$;
-- +goose StatementEnd

GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA shardhelm_gateway TO PUBLIC;
