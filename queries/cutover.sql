-- name: CatalogVersion :one
-- Changes with any catalog row that describes the tables, or a view that reads one. It takes no lock.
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

-- name: ServerTime :one
SELECT clock_timestamp()::timestamptz;

-- name: ListTablesWithTrigger :many
SELECT (tgrelid::regclass::text)::text FROM pg_catalog.pg_trigger WHERE tgname = @name::text ORDER BY 1;
