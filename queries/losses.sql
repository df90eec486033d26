-- name: ListDroppedData :many
-- Follows pg_depend as DROP does, and lists the tables, materialized views and columns that go. The column is '' for a whole
-- relation. Relations are named as in SQL; if columns are given, only those of theirs are dropped. An object without a schema
-- is any of that name on the search path.
WITH RECURSIVE objects AS (
    SELECT n.oid AS namespace, o.name
    FROM (SELECT unnest(@object_schemas::text[]) AS schema, unnest(@object_names::text[])::name AS name) o
    JOIN pg_catalog.pg_namespace n ON n.nspname = o.schema OR o.schema = '' AND n.nspname = ANY (current_schemas(true))
), dropped AS (
    SELECT c.tableoid AS classid, c.oid AS objid, coalesce(a.attnum, 0)::integer AS objsubid
    FROM unnest(@relations::text[]) AS r (name) JOIN pg_catalog.pg_class c ON c.oid = to_regclass(r.name)
    LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attname = ANY (@columns::text[])
    WHERE a.attnum IS NOT NULL OR coalesce(cardinality(@columns::text[]), 0) = 0
    UNION SELECT n.tableoid, n.oid, 0 FROM pg_catalog.pg_namespace n WHERE n.nspname = ANY (@schemas::text[])
    UNION SELECT t.tableoid, t.oid, 0 FROM objects o JOIN pg_catalog.pg_type t ON t.typname = o.name AND t.typnamespace = o.namespace
    UNION SELECT p.tableoid, p.oid, 0 FROM objects o JOIN pg_catalog.pg_proc p ON p.proname = o.name AND p.pronamespace = o.namespace
    UNION SELECT l.tableoid, l.oid, 0 FROM objects o JOIN pg_catalog.pg_collation l ON l.collname = o.name AND l.collnamespace = o.namespace
    UNION SELECT e.tableoid, e.oid, 0 FROM objects o JOIN pg_catalog.pg_extension e ON e.extname = o.name
    UNION
    SELECT s.classid, s.objid, 0 FROM unnest(@owners::text[]) AS o (name)
    JOIN pg_catalog.pg_roles r ON r.rolname = coalesce(nullif(o.name, ''), current_user::text)
    JOIN pg_catalog.pg_shdepend s ON s.refobjid = r.oid AND s.deptype = 'o'
    JOIN pg_catalog.pg_database b ON b.oid = s.dbid AND b.datname = current_database()
    UNION
    SELECT n.classid, n.objid, n.objsubid FROM dropped x, LATERAL (
        SELECT d.classid, d.objid, d.objsubid FROM pg_catalog.pg_depend d
        WHERE d.refclassid = x.classid AND d.refobjid = x.objid AND x.objsubid IN (0, d.refobjsubid) AND (d.deptype <> 'n' OR @cascades::boolean)
        UNION ALL
        -- An internal part takes its owner along, as a view's rule does, and a generated column's expression.
        SELECT d.refclassid, d.refobjid, d.refobjsubid FROM pg_catalog.pg_depend d
        WHERE d.classid = x.classid AND d.objid = x.objid AND d.objsubid = x.objsubid AND d.deptype = 'i') n
)
SELECT n.nspname::text AS schema, c.relname::text AS name, coalesce(a.attname, '')::text AS column_name
FROM dropped x
JOIN pg_catalog.pg_class c ON c.tableoid = x.classid AND c.oid = x.objid AND c.relkind IN ('r', 'p', 'm')
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = x.objsubid
WHERE x.objsubid = 0 OR (x.classid, x.objid, 0) NOT IN (SELECT w.classid, w.objid, w.objsubid FROM dropped w)
ORDER BY 1, 2, 3;

-- name: ListTablesThatLoseRows :many
-- Lists the tables, other than those that are named as in SQL, that a TRUNCATE or a DELETE of those reaches. For a DELETE it leaves
-- out the partitions and children, whose rows are their parent's.
WITH RECURSIVE reached AS (
    SELECT to_regclass(r.name)::oid AS oid, true AS named, false AS referring FROM unnest(@relations::text[]) AS r (name)
    UNION
    SELECT n.oid, false, n.referring FROM reached r, LATERAL (
        SELECT i.inhrelid AS oid, false AS referring FROM pg_catalog.pg_inherits i WHERE i.inhparent = r.oid
        UNION ALL
        SELECT k.conrelid, true FROM pg_catalog.pg_constraint k
        WHERE k.confrelid = r.oid AND CASE WHEN @deletes::boolean THEN k.confdeltype = 'c' ELSE @cascades::boolean END) n
)
SELECT n.nspname::text AS schema, c.relname::text AS name, bool_or(r.referring)::boolean AS referring
FROM reached r JOIN pg_catalog.pg_class c ON c.oid = r.oid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
GROUP BY n.nspname, c.relname, c.relispartition
HAVING NOT bool_or(r.named) AND (NOT @deletes::boolean OR bool_or(r.referring) AND NOT c.relispartition)
ORDER BY 1, 2;
