-- Queries on shared objects: types, functions, collations, extensions and schemas. They must run with search_path = pg_catalog.

-- name: ListSharedObjects :many
SELECT kind, identity, coalesce(shardhelm.find_object(kind, identity), 0)::oid AS oid
FROM shardhelm.shared_objects ORDER BY kind, identity;

-- name: FindObject :one
SELECT coalesce(shardhelm.find_object(@kind::text, @identity::text), 0)::oid;

-- name: RecordSharedObject :exec
INSERT INTO shardhelm.shared_objects (kind, identity) VALUES ($1, $2) ON CONFLICT DO NOTHING;

-- name: ForgetSharedObject :exec
DELETE FROM shardhelm.shared_objects WHERE kind = $1 AND identity = $2;

-- name: ShipExtensions :exec
SELECT shardhelm.ship_extensions();

-- name: ListTemplates :many
SELECT c.oid::oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND starts_with(n.nspname, 'shardhelm_template_') ORDER BY c.oid;

-- name: HasNeeds :one
-- Returns false if ListNeeds and ListShardFunctions would find nothing for a table. Those take ten times as long to plan.
SELECT (EXISTS (SELECT FROM shardhelm.workers WHERE routing) OR EXISTS (
    SELECT FROM pg_catalog.pg_depend d
    WHERE d.classid = ANY ('{pg_class,pg_attrdef,pg_constraint}'::regclass[]::oid[]) AND d.objid = ANY (@oid::oid
        || ARRAY(SELECT indexrelid FROM pg_catalog.pg_index WHERE indrelid = @oid::oid)
        || ARRAY(SELECT oid FROM pg_catalog.pg_attrdef WHERE adrelid = @oid::oid)
        || ARRAY(SELECT oid FROM pg_catalog.pg_constraint WHERE conrelid = @oid::oid AND contype <> 'f'))
      AND d.deptype = 'n' AND d.refclassid <> 'pg_namespace'::regclass
      AND NOT (d.refclassid = 'pg_class'::regclass AND (d.refobjid = @oid::oid OR d.objid = @oid::oid OR d.classid = 'pg_attrdef'::regclass))
))::boolean;

-- name: ListNeeds :many
-- Lists the objects that must exist on a worker before the given object can. An array type is replaced by its element type, and
-- a member of an extension by the extension. PostgreSQL does not record what a function's body uses, so each object that the
-- body mentions by name is returned as a guess.
WITH self AS (
    SELECT (@catalog::text)::regclass::oid AS classid, @oid::oid AS objid, @catalog::text = 'pg_class' AS is_table
), routed AS (
    -- While there is a routing worker, a template also needs the objects that its router calls.
    SELECT to_regclass(format('%I.%I', n.name, t.name))::oid AS oid
    FROM self s JOIN pg_catalog.pg_class c ON s.is_table AND c.oid = s.objid
    JOIN shardhelm.schemas n ON c.relnamespace::regnamespace::text = 'shardhelm_template_' || n.id
    JOIN shardhelm.tables t ON t.schema_id = n.id AND t.name = c.relname AND t.group_id IS NOT NULL
    WHERE EXISTS (SELECT FROM shardhelm.workers w WHERE w.routing)
), parts AS (
    SELECT s.classid, s.objid FROM self s
    UNION ALL
    SELECT 'pg_attrdef'::regclass::oid, d.oid FROM self s JOIN pg_catalog.pg_attrdef d ON s.is_table AND d.adrelid = s.objid
    WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_depend r WHERE r.classid = 'pg_attrdef'::regclass AND r.objid = d.oid
                      AND r.refclassid = 'pg_class'::regclass AND r.refobjid <> d.adrelid)
    UNION ALL
    SELECT 'pg_constraint'::regclass::oid, k.oid FROM self s JOIN pg_catalog.pg_constraint k ON s.is_table AND k.conrelid = s.objid
    WHERE k.contype <> 'f'
    UNION ALL
    SELECT 'pg_constraint'::regclass::oid, k.oid FROM self s JOIN pg_catalog.pg_constraint k ON s.classid = 'pg_type'::regclass AND k.contypid = s.objid
    UNION ALL
    SELECT 'pg_class'::regclass::oid, i.indexrelid FROM self s JOIN pg_catalog.pg_index i ON s.is_table AND i.indrelid = s.objid
    UNION ALL
    SELECT 'pg_class'::regclass::oid, t.typrelid FROM self s JOIN pg_catalog.pg_type t ON s.classid = 'pg_type'::regclass AND t.oid = s.objid
), body AS (
    SELECT p.oid, regexp_split_to_array(lower(p.prosrc), '[^[:alnum:]_$]+') AS words
    FROM self s JOIN pg_catalog.pg_proc p ON s.classid = 'pg_proc'::regclass AND p.oid = s.objid
), direct AS (
    SELECT d.refclassid, d.refobjid, false AS guessed
    FROM self s, parts p JOIN pg_catalog.pg_depend d ON d.classid = p.classid AND d.objid = p.objid
    WHERE d.deptype = 'n' AND (d.refobjid >= 16384 OR d.refclassid = 'pg_namespace'::regclass)
      AND NOT (s.is_table AND (d.refclassid = 'pg_namespace'::regclass OR d.refclassid = 'pg_class'::regclass AND d.refobjid = s.objid))
      AND NOT (s.is_table AND p.objid = s.objid AND d.refclassid = 'pg_class'::regclass) -- a parent by inheritance
    UNION ALL
    SELECT 'pg_proc'::regclass::oid, p.oid, false FROM routed r JOIN pg_catalog.pg_trigger g ON g.tgrelid = r.oid JOIN pg_catalog.pg_proc p ON p.oid = g.tgfoid
    WHERE p.oid >= 16384 AND p.pronamespace <> 'shardhelm'::regnamespace
    UNION ALL
    SELECT d.refclassid, d.refobjid, false FROM routed r JOIN pg_catalog.pg_trigger g ON g.tgrelid = r.oid AND g.tgqual IS NOT NULL
    JOIN pg_catalog.pg_depend d ON d.classid = 'pg_trigger'::regclass AND d.objid = g.oid AND d.deptype = 'n' AND d.refobjid >= 16384
    WHERE d.refclassid <> 'pg_class'::regclass -- what a trigger's condition uses
    UNION ALL
    SELECT d.refclassid, d.refobjid, false FROM routed r JOIN pg_catalog.pg_attrdef a ON a.adrelid = r.oid
    JOIN pg_catalog.pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = a.oid AND d.refclassid = 'pg_proc'::regclass AND d.refobjid >= 16384
    UNION ALL
    SELECT 'pg_proc'::regclass::oid, p.oid, true FROM body b JOIN pg_catalog.pg_proc p ON lower(p.proname) = ANY (b.words)
    WHERE p.oid >= 16384 AND p.oid <> b.oid AND p.pronamespace <> 'shardhelm'::regnamespace
    UNION ALL
    SELECT 'pg_type'::regclass::oid, t.oid, true FROM body b JOIN pg_catalog.pg_type t ON lower(t.typname) = ANY (b.words)
    WHERE t.oid >= 16384
), whole AS (
    SELECT d.refclassid, coalesce(owner.refobjid, d.refobjid) AS refobjid, d.guessed
    FROM direct d LEFT JOIN pg_catalog.pg_depend owner ON d.refclassid = 'pg_type'::regclass AND owner.classid = d.refclassid
        AND owner.objid = d.refobjid AND owner.refclassid = d.refclassid AND owner.deptype = 'i'
), needed AS (
    SELECT coalesce(member.refclassid, w.refclassid) AS classid, coalesce(member.refobjid, w.refobjid) AS objid, w.guessed
    FROM whole w LEFT JOIN pg_catalog.pg_depend member ON member.classid = w.refclassid AND member.objid = w.refobjid AND member.deptype = 'e'
)
SELECT n.classid::regclass::text AS catalog, n.objid::oid AS oid, bool_and(n.guessed)::boolean AS guessed,
       pg_describe_object(n.classid, n.objid, 0)::text AS description
FROM needed n GROUP BY n.classid, n.objid ORDER BY n.objid;

-- name: DescribeTypes :many
-- A type's parts are its enum labels, attributes or constraints. A part's version changes whenever its meaning does.
SELECT t.oid::oid AS oid, t.typnamespace::oid AS schema_oid, n.nspname::text AS schema, t.typname::text AS name,
       (CASE WHEN t.typtype = 'c' AND c.relkind <> 'c' THEN 't' ELSE t.typtype END)::text AS form,
       (CASE t.typtype
            WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) || coalesce(' COLLATE ' || nullif(t.typcollation, 0)::regcollation::text, '')
            WHEN 'r' THEN (SELECT concat_ws(', ', 'subtype = ' || format_type(r.rngsubtype, NULL),
                                            'subtype_opclass = ' || format('%s.%I', o.opcnamespace::regnamespace, o.opcname),
                                            'collation = ' || nullif(r.rngcollation, 0)::regcollation::text,
                                            'subtype_diff = ' || nullif(r.rngsubdiff::oid, 0)::regproc::text,
                                            'multirange_type_name = ' || format_type(r.rngmultitypid, NULL))
                           FROM pg_catalog.pg_range r JOIN pg_catalog.pg_opclass o ON o.oid = r.rngsubopc WHERE r.rngtypid = t.oid)
            ELSE '' END)::text AS body,
       coalesce(pg_get_expr(t.typdefaultbin, 0), '')::text AS default_value, t.typnotnull::boolean AS not_null,
       (CASE WHEN t.typtype = 'd' THEN shardhelm.search_path_of('pg_type', t.oid) ELSE '{}' END)::text[] AS search_path,
       ARRAY(SELECT k.conname FROM pg_catalog.pg_constraint k WHERE k.contypid = t.oid AND shardhelm.compares_as_text(k.conbin::text) ORDER BY 1)::text[] AS compare_as_text,
       coalesce(parts.ids, '{}')::bigint[] AS part_ids, coalesce(parts.names, '{}')::text[] AS part_names,
       coalesce(parts.bodies, '{}')::text[] AS part_bodies, coalesce(parts.versions, '{}')::text[] AS part_versions
FROM pg_catalog.pg_type t
JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_catalog.pg_class c ON c.oid = t.typrelid
CROSS JOIN LATERAL (
    SELECT array_agg(p.id ORDER BY p.place) AS ids, array_agg(p.name ORDER BY p.place) AS names,
           array_agg(p.body ORDER BY p.place) AS bodies, array_agg(p.version ORDER BY p.place) AS versions
    FROM (
        SELECT e.oid::bigint AS id, e.enumsortorder::float8 AS place, e.enumlabel::text AS name, '' AS body, '' AS version
        FROM pg_catalog.pg_enum e WHERE e.enumtypid = t.oid
        UNION ALL
        SELECT a.attnum, a.attnum, a.attname,
               format_type(a.atttypid, a.atttypmod) || coalesce(' COLLATE ' || nullif(a.attcollation, 0)::regcollation::text, ''),
               concat_ws(' ', a.atttypid, a.atttypmod, a.attcollation)
        FROM pg_catalog.pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped
        UNION ALL
        SELECT k.oid::bigint, k.oid::bigint, k.conname, pg_get_constraintdef(k.oid), k.convalidated::text
        FROM pg_catalog.pg_constraint k WHERE k.contypid = t.oid AND k.contype = 'c'
    ) p
) parts
WHERE t.oid = ANY (@oids::oid[]);

-- name: DescribeFunctions :many
SELECT p.oid::oid AS oid, p.pronamespace::oid AS schema_oid, n.nspname::text AS schema, p.proname::text AS name,
       (pg_identify_object('pg_proc'::regclass, p.oid, 0)).identity::text AS identity,
       (CASE WHEN p.prokind = 'f' AND l.lanname NOT IN ('c', 'internal') THEN pg_get_functiondef(p.oid) ELSE '' END)::text AS definition,
       p.prosrc::text AS source,
       (p.prosqlbody IS NOT NULL OR EXISTS (SELECT FROM unnest(p.proconfig) AS setting WHERE starts_with(setting, 'search_path=')))::boolean AS has_search_path,
       coalesce((SELECT substr(setting, 13) FROM unnest(p.proconfig) AS setting WHERE starts_with(setting, 'search_path=')), '')::text AS own_search_path,
       shardhelm.extension_schemas()::text[] AS extension_schemas,
       shardhelm.search_path_of('pg_proc', p.oid)::text[] AS search_path,
       shardhelm.compares_as_text(p.prosqlbody::text)::boolean AS compares_as_text
FROM pg_catalog.pg_proc p
JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.oid = ANY (@oids::oid[]);

-- name: DescribeCollations :many
-- The locale column differs between versions, so it is read by name.
SELECT c.oid::oid AS oid, c.collnamespace::oid AS schema_oid, n.nspname::text AS schema, c.collname::text AS name,
       concat_ws(', ', 'provider = ' || CASE c.collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
                 'locale = ' || quote_literal(coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale')),
                 'lc_collate = ' || quote_literal(c.collcollate), 'lc_ctype = ' || quote_literal(c.collctype),
                 'rules = ' || quote_literal(to_jsonb(c) ->> 'collicurules'),
                 'deterministic = ' || c.collisdeterministic)::text AS body
FROM pg_catalog.pg_collation c JOIN pg_catalog.pg_namespace n ON n.oid = c.collnamespace
WHERE c.oid = ANY (@oids::oid[]);

-- name: DescribeExtensions :many
SELECT e.oid::oid AS oid, e.extnamespace::oid AS schema_oid, n.nspname::text AS schema, e.extname::text AS name, e.extversion::text AS version
FROM pg_catalog.pg_extension e JOIN pg_catalog.pg_namespace n ON n.oid = e.extnamespace
WHERE e.oid = ANY (@oids::oid[]);

-- name: DescribeSchemas :many
SELECT n.oid::oid AS oid, n.nspname::text AS name FROM pg_catalog.pg_namespace n WHERE n.oid = ANY (@oids::oid[]);

-- name: CanCreateExtension :one
SELECT count(*) > 0 AS available,
       coalesce(bool_or(v.trusted OR NOT v.superuser OR current_setting('is_superuser') = 'on'), false)::boolean AS allowed
FROM pg_catalog.pg_available_extension_versions v WHERE v.name = @name::text;

-- name: CanCreateIn :one
-- A schema that does not exist yet counts as allowed, since this role will create and own it.
SELECT coalesce((SELECT has_schema_privilege(n.oid, 'CREATE') FROM pg_catalog.pg_namespace n WHERE n.nspname = @schema::text), true)::boolean;

-- name: ListShardFunctions :many
-- Lists the application's functions that a shard itself calls, in a check, an index or a generated column.
SELECT DISTINCT p.oid::regprocedure::text AS identity, p.prosrc::text AS body
FROM (
    SELECT 'pg_constraint'::regclass::oid AS classid, k.oid AS objid FROM pg_catalog.pg_constraint k WHERE k.conrelid = @oid::oid
    UNION ALL
    SELECT 'pg_class'::regclass::oid, i.indexrelid FROM pg_catalog.pg_index i WHERE i.indrelid = @oid::oid
    UNION ALL
    SELECT 'pg_attrdef'::regclass::oid, d.oid FROM pg_catalog.pg_attrdef d
    JOIN pg_catalog.pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum WHERE d.adrelid = @oid::oid AND a.attgenerated <> ''
) part
JOIN pg_catalog.pg_depend dep ON dep.classid = part.classid AND dep.objid = part.objid AND dep.refclassid = 'pg_proc'::regclass
JOIN pg_catalog.pg_proc p ON p.oid = dep.refobjid;
