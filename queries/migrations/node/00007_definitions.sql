-- What it takes to make a definition again with the meaning that it had.

-- +goose Up
-- The schemas that hold an extension, as a search path names them.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.extension_schemas() RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT DISTINCT n.nspname::text FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
                 WHERE n.nspname NOT IN ('pg_catalog', 'shardhelm') AND e.extname <> 'postgres_fdw' ORDER BY 1);
$$;
-- +goose StatementEnd

-- The schemas that must be on the search path when a table, view, type or function is made again, or a table's rows are written.
--
-- IS DISTINCT FROM, NULLIF, CASE, JOIN USING and row comparisons have no syntax for their operator's schema,
-- and the body of a function looks up all its names as it runs.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.search_path_of(catalog regclass, object oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        -- "runs" says that writing a row to a table without triggers evaluates the object.
        WITH RECURSIVE used (classid, objid, runs) AS (
            SELECT catalog::oid, object, catalog = 'pg_class'::regclass
            UNION ALL
            SELECT part.* FROM (
                SELECT 'pg_constraint'::regclass::oid, k.oid, true FROM pg_constraint k WHERE k.conrelid = object
                UNION ALL
                SELECT 'pg_class'::regclass::oid, i.indexrelid, true FROM pg_index i WHERE i.indrelid = object
                UNION ALL
                SELECT 'pg_attrdef'::regclass::oid, d.oid, a.attgenerated <> ''
                FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum WHERE d.adrelid = object
                UNION ALL
                SELECT 'pg_trigger'::regclass::oid, g.oid, false FROM pg_trigger g WHERE g.tgrelid = object AND g.tgqual IS NOT NULL
                UNION ALL
                SELECT 'pg_rewrite'::regclass::oid, w.oid, false FROM pg_rewrite w WHERE w.ev_class = object
            ) part WHERE catalog = 'pg_class'::regclass
            UNION
            SELECT further.classid, further.objid, u.runs FROM used u, LATERAL (
                SELECT d.refclassid AS classid, d.refobjid AS objid FROM pg_depend d
                WHERE d.classid = u.classid AND d.objid = u.objid
                  AND (d.refclassid = 'pg_operator'::regclass OR u.runs AND d.refclassid IN ('pg_proc'::regclass, 'pg_type'::regclass))
                UNION ALL
                SELECT 'pg_constraint'::regclass::oid, k.oid FROM pg_constraint k WHERE u.classid = 'pg_type'::regclass AND k.contypid = u.objid
            ) further
        )
        SELECT needed.name FROM used u, LATERAL (
            SELECT (SELECT n.nspname::text FROM pg_namespace n WHERE n.oid = o.oprnamespace) AS name, 0::bigint AS place FROM pg_operator o
            WHERE u.classid = 'pg_operator'::regclass AND o.oid = u.objid AND o.oprname IN ('=', '<>', '<', '<=', '>', '>=')
            UNION ALL
            SELECT s.name, s.place FROM pg_proc p, unnest(
                ARRAY[(SELECT n.nspname::text FROM pg_namespace n WHERE n.oid = p.pronamespace), 'public'] || shardhelm.extension_schemas()
            ) WITH ORDINALITY AS s (name, place)
            WHERE u.runs AND u.classid = 'pg_proc'::regclass AND p.oid = u.objid AND p.probin IS NULL AND p.prosqlbody IS NULL
              AND p.prolang <> (SELECT l.oid FROM pg_language l WHERE l.lanname = 'internal') AND p.pronamespace <> 'shardhelm'::regnamespace
              AND NOT EXISTS (SELECT FROM unnest(p.proconfig) AS setting WHERE starts_with(setting, 'search_path='))
        ) needed
        WHERE needed.name <> 'pg_catalog'
        GROUP BY needed.name ORDER BY max(needed.place), needed.name);
END $$;
-- +goose StatementEnd

-- Counts the nodes of a kind in which an expression compares two columns or constants as text, although their type has an = of its own.
-- PostgreSQL builds that from IS DISTINCT FROM and its kin when the search path lacks the operator's schema.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.count_text_comparisons(tree text, node text) RETURNS integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A value of a type that is not built in, with an implicit cast to text.
    operand constant text := '\{RELABELTYPE :arg \{(?:[^{}]*\{[^{}]*\})?[^{}]*:(?:vartype|consttype|typeId|resulttype) (\d{5,}) [^{}]*\}'
                             ' :resulttype 25 [^{}]*:relabelformat 2 [^{}]*\}';
BEGIN
    IF (strpos(tree, ':opno 98 ') > 0 AND tree ~ 'type \d{5}') IS NOT TRUE THEN
        RETURN 0;
    END IF;
    RETURN (SELECT count(*) FROM regexp_matches(tree, node || ' :opno 98 [^{}]*\(' || operand || ' ' || operand || '\)', 'g') AS types
        WHERE EXISTS (SELECT FROM pg_type l, pg_type r, pg_operator o
            WHERE l.oid = types[1]::oid AND r.oid = types[2]::oid AND o.oprname = '=' AND o.oprnamespace <> 'pg_catalog'::regnamespace
              AND o.oprleft IN (l.oid, l.typbasetype) AND o.oprright IN (r.oid, r.typbasetype)));
END $$;
-- +goose StatementEnd

CREATE FUNCTION shardhelm.compares_as_text(tree text) RETURNS boolean
LANGUAGE sql STABLE RETURN shardhelm.count_text_comparisons(tree, '') > 0;

-- Frees a name that PostgreSQL 18 has given to a shard's NOT NULL constraint, of which an older coordinator knows nothing.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.free_constraint_name(shard regclass, wanted name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holder oid := (SELECT oid FROM pg_constraint WHERE conrelid = shard AND conname = wanted AND contype = 'n');
BEGIN
    IF holder IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', shard, wanted, 'shardhelm_not_null_' || holder);
    END IF;
END $$;
-- +goose StatementEnd
