-- These queries read many tables' definitions at once. A function that prints SQL returns NULL for an object that was just
-- dropped. All shards share one name and the catalogs' statistics lag behind, so joins can take quadratic time; subqueries are
-- used instead.

-- name: FindRelations :many
-- A relation is reported as held if a lock keeps it from being read, or if a prepared transaction may be about to change it.
-- The column other_partitions lists those of its partitions that are not among the requested relations.
WITH held AS MATERIALIZED (
    SELECT DISTINCT l.relation FROM pg_catalog.pg_locks l
    WHERE l.database = (SELECT d.oid FROM pg_catalog.pg_database d WHERE d.datname = current_database())
      AND l.pid IS DISTINCT FROM pg_backend_pid() AND l.locktype = 'relation'
      AND (l.mode = 'AccessExclusiveLock' OR l.pid IS NULL AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock'))
), found AS MATERIALIZED (
    SELECT wanted.schema, wanted.name,
           (SELECT c.oid FROM pg_catalog.pg_class c WHERE c.relname = wanted.name::name
              AND c.relnamespace = to_regnamespace(quote_ident(wanted.schema))::oid) AS oid
    FROM (SELECT unnest(@schemas::text[]) AS schema, unnest(@names::text[]) AS name) wanted
)
SELECT c.oid::oid AS oid, found.schema::text AS schema, c.relname::text AS name, c.relkind::text AS kind,
       coalesce((SELECT i.inhparent FROM pg_catalog.pg_inherits i WHERE i.inhrelid = c.oid AND c.relispartition), 0)::oid AS parent_oid,
       coalesce(pg_get_expr(c.relpartbound, 0), '')::text AS partition_bound,
       coalesce((SELECT s.srvname FROM pg_catalog.pg_foreign_table f JOIN pg_catalog.pg_foreign_server s ON s.oid = f.ftserver
                 WHERE f.ftrelid = c.oid), '')::text AS server,
       coalesce((SELECT f.ftoptions FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = c.oid), '{}')::text[] AS foreign_options,
       (CASE WHEN c.relkind = 'f' AND c.relchecks > 0
             THEN ARRAY(SELECT k.conname FROM pg_catalog.pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'c' AND k.convalidated)
             ELSE '{}' END)::text[] AS valid_checks,
       (coalesce(c.reloptions, '{}') || ARRAY(
           SELECT 'toast.' || o FROM pg_catalog.pg_class toast, unnest(toast.reloptions) AS o WHERE toast.oid = c.reltoastrelid
       ))::text[] AS options, (c.reltoastrelid <> 0)::boolean AS has_toast,
       (c.oid IN (SELECT relation FROM held))::boolean AS held,
       ARRAY(SELECT i.inhrelid::regclass::text FROM pg_catalog.pg_inherits i
             WHERE c.relhassubclass AND i.inhparent = c.oid AND i.inhrelid NOT IN (SELECT oid FROM found WHERE oid IS NOT NULL)
             ORDER BY 1)::text[] AS other_partitions
FROM found JOIN pg_catalog.pg_class c ON c.oid = found.oid;

-- name: OutlineColumns :many
SELECT a.attrelid::oid AS table_oid, a.attname::text AS name, format_type(a.atttypid, a.atttypmod)::text AS type,
       (CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text ELSE '' END)::text AS collation,
       a.attnotnull::boolean AS not_null, coalesce(pg_get_expr(d.adbin, CASE WHEN a.attgenerated = '' THEN 0 ELSE d.adrelid END), '')::text AS expression,
       a.attgenerated::text AS generated, a.attidentity::text AS identity
FROM pg_catalog.pg_attribute a
JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE a.attrelid = ANY (@oids::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum;

-- name: OutlineConstraints :many
SELECT k.conrelid::oid AS table_oid, k.conname::text AS name, k.contype::text AS kind,
       coalesce(pg_get_constraintdef(k.oid), '')::text AS definition, k.convalidated::boolean AS valid,
       (CASE WHEN k.contype <> 'f' THEN k.conindid ELSE 0 END)::oid AS index_oid,
       (CASE WHEN k.contype = 'n' THEN (SELECT a.attname FROM pg_catalog.pg_attribute a WHERE a.attrelid = k.conrelid AND a.attnum = k.conkey[1])
             ELSE '' END)::text AS not_null_column
FROM pg_catalog.pg_constraint k
WHERE k.conrelid = ANY (@oids::oid[]) AND (k.contype IN ('c', 'p', 'u', 'x', 'f') OR k.contype = 'n' AND NOT k.convalidated)
  -- A foreign key onto a partitioned table has one more row for each partition.
  AND k.conrelid IS DISTINCT FROM (SELECT whole.conrelid FROM pg_catalog.pg_constraint whole WHERE whole.oid = k.conparentid)
ORDER BY k.conrelid, k.conname;

-- name: OutlineIndexes :many
SELECT i.indrelid::oid AS table_oid, i.indexrelid::oid AS oid, ic.relname::text AS name,
       i.indisunique::boolean AS is_unique, i.indisvalid::boolean AS valid,
       coalesce(substr(pg_get_indexdef(i.indexrelid), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
           CASE WHEN i.indisunique THEN 'UNIQUE ' END, ic.relname,
           CASE WHEN ic.relkind = 'I' THEN 'ONLY ' END, i.indrelid::regclass))), '')::text AS body
FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class ic ON ic.oid = i.indexrelid
WHERE i.indrelid = ANY (@oids::oid[])
ORDER BY i.indrelid, ic.relname;
