-- name: CatalogVersion :one
-- Returns a value that changes with any catalog row that describes the tables, or a view that reads one of them. It takes no
-- lock.
WITH rels AS MATERIALIZED (
    SELECT unnest(@oids::oid[]) AS oid
    UNION
    SELECT w.ev_class FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_rewrite w ON w.oid = d.objid
    WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (@oids::oid[])
)
SELECT string_agg(concat_ws('/', c.oid, c.xmin,
    ARRAY(SELECT a.xmin::text FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid ORDER BY 1),
    ARRAY(SELECT k.xmin::text FROM pg_catalog.pg_constraint k WHERE k.conrelid = c.oid ORDER BY 1),
    ARRAY(SELECT i.xmin::text FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid ORDER BY 1),
    ARRAY(SELECT g.xmin::text FROM pg_catalog.pg_trigger g WHERE g.tgrelid = c.oid ORDER BY 1),
    ARRAY(SELECT d.xmin::text FROM pg_catalog.pg_depend d
          WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid OR d.refclassid = 'pg_type'::regclass AND d.refobjid = c.reltype
          ORDER BY 1)
), ' ' ORDER BY c.oid)::text
FROM rels r JOIN pg_catalog.pg_class c ON c.oid = r.oid;

-- name: CountSessions :one
SELECT count(*) FROM pg_catalog.pg_stat_activity WHERE datname = current_database() AND usename = @role::text;

-- name: RenewLinkOpening :exec
INSERT INTO shardhelm.link_openings (trigger_name, expires_at) VALUES (@trigger_name, clock_timestamp() + make_interval(secs => @seconds::float8))
ON CONFLICT (trigger_name) DO UPDATE SET expires_at = excluded.expires_at;

-- name: EndLinkOpening :exec
DELETE FROM shardhelm.link_openings WHERE trigger_name = $1;

-- name: ListTablesWithTrigger :many
SELECT (tgrelid::regclass::text)::text FROM pg_catalog.pg_trigger WHERE tgname = @name::text ORDER BY 1;

-- name: ListViewsOnKeys :many
-- Lists the views that group by a table's key, and so keep that key from being dropped.
SELECT DISTINCT v.oid::oid AS oid, v.oid::regclass::text AS name, (v.relkind = 'v')::boolean AS plain FROM pg_catalog.pg_constraint k
JOIN pg_catalog.pg_depend d ON d.refclassid = 'pg_constraint'::regclass AND d.refobjid = k.oid AND d.classid = 'pg_rewrite'::regclass
JOIN pg_catalog.pg_rewrite w ON w.oid = d.objid
JOIN pg_catalog.pg_class v ON v.oid = w.ev_class
WHERE k.conrelid = @oid::oid ORDER BY 1;

-- name: FindOtherColumns :many
-- Lists those of the given tables that are missing, or whose columns differ from the given ones. It takes no lock.
SELECT (@tables::text[])[i]::text AS name FROM generate_subscripts(@tables::text[], 1) AS i
WHERE (@columns::text[])[i] IS DISTINCT FROM (
    SELECT string_agg(a.attname || ' ' || format_type(a.atttypid, a.atttypmod), ', ' ORDER BY a.attname::text COLLATE "C")
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = to_regclass((@tables::text[])[i]) AND a.attnum > 0 AND NOT a.attisdropped);

-- name: CurrentTransaction :one
SELECT pg_current_xact_id()::xid::text;

-- name: ListOlderSnapshots :many
-- Lists the application's sessions whose snapshot may be too old to see a given transaction.
SELECT a.pid::integer AS pid, coalesce(a.usename, '')::text AS role, coalesce(a.application_name, '')::text AS application,
       coalesce(a.state, '')::text AS state, coalesce(a.query, '')::text AS query,
       coalesce(extract(epoch FROM clock_timestamp() - a.xact_start), 0)::float8 AS seconds
FROM pg_catalog.pg_stat_activity a
WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND age(a.backend_xmin) >= age((@xid::text)::xid)
  AND (starts_with(a.application_name, 'shardhelm link') OR NOT starts_with(a.application_name, 'shardhelm'))
ORDER BY a.xact_start LIMIT 20;

-- name: ListTemplateKeys :many
-- Lists the foreign keys between templates, by the IDs of their tables.
WITH templates AS (
    SELECT t.id, to_regclass(format('shardhelm_template_%s.%I', t.schema_id, t.name)) AS oid FROM shardhelm.tables t
)
SELECT k.conname::text AS name, own.id::integer AS table_id, other.id::integer AS referenced_id
FROM pg_catalog.pg_constraint k JOIN templates own ON own.oid = k.conrelid JOIN templates other ON other.oid = k.confrelid
WHERE k.contype = 'f' AND k.conparentid = 0 ORDER BY 2, 1;

-- name: ListOutsideUses :many
-- Lists the views, functions and other tables' foreign keys that depend on some tables, and the roles besides a link's that have grants on them.
WITH named AS (SELECT to_regclass(name)::oid AS rel FROM unnest(@tables::text[]) name)
SELECT false::boolean AS is_grant, coalesce('view ' || r.ev_class::regclass::text, pg_describe_object(d.classid, d.objid, 0))::text AS description
FROM named JOIN pg_catalog.pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = named.rel AND d.deptype = 'n'
LEFT JOIN pg_catalog.pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
LEFT JOIN pg_catalog.pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
WHERE r.oid IS NOT NULL OR d.classid = 'pg_proc'::regclass OR k.contype = 'f' AND k.conrelid NOT IN (SELECT rel FROM named)
UNION
SELECT true, 'the grants to ' || CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END
FROM named JOIN pg_catalog.pg_class c ON c.oid = named.rel, aclexplode(c.relacl) g
WHERE g.grantee <> c.relowner AND NOT starts_with(g.grantee::regrole::text, @link_prefix::text)
ORDER BY 1, 2;
