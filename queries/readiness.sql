-- The queries of the readiness report, beyond those for a table's definition. None of them waits for a locked table.

-- name: ListExclusiveLockers :many
-- Lists the sessions whose lock blocks reading a relation, first those on the given tables. A prepared transaction has no
-- session.
SELECT DISTINCT ON (l.relation <> ALL (@oids::oid[]), l.pid)
       coalesce(l.pid, 0)::integer AS pid, (l.relation::regclass::text)::text AS relation, l.granted::boolean AS granted,
       coalesce(a.usename, '')::text AS role, coalesce(a.application_name, '')::text AS application
FROM pg_catalog.pg_locks l
JOIN pg_catalog.pg_class c ON c.oid = l.relation AND c.relkind IN ('r', 'p', 'v', 'm') AND c.relpersistence <> 't'
LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid
WHERE l.locktype = 'relation' AND l.mode = 'AccessExclusiveLock'
  AND l.database = (SELECT d.oid FROM pg_catalog.pg_database d WHERE d.datname = current_database())
ORDER BY l.relation <> ALL (@oids::oid[]), l.pid
LIMIT 3;

-- name: CountLinkSessions :one
SELECT count(*)::integer FROM pg_catalog.pg_stat_activity a WHERE a.usename = @link_role::text;

-- name: IsNameTaken :one
-- Types are checked too, because a table's row type takes the table's name.
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_namespace n WHERE n.nspname = @schema::text AND (
        EXISTS (SELECT FROM pg_catalog.pg_class c WHERE c.relnamespace = n.oid AND c.relname = @name::text)
        OR EXISTS (SELECT FROM pg_catalog.pg_type t WHERE t.typnamespace = n.oid AND t.typname = @name::text AND t.typcategory <> 'A'))
)::boolean;

-- name: ListFunctionsMentioning :many
-- Lists the application's functions whose source holds one of the words, in upper or lower case.
SELECT (p.oid::regprocedure::text)::text AS identity, p.prosrc::text AS body
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.oid >= 16384 AND l.lanname IN ('sql', 'plpgsql') AND NOT starts_with(p.pronamespace::regnamespace::text, 'shardhelm')
  AND EXISTS (SELECT FROM generate_subscripts(@words::text[], 1) AS i WHERE strpos(lower(p.prosrc), lower((@words::text[])[i])) > 0)
ORDER BY 1;

-- name: FindStatementStatistics :one
SELECT n.nspname::text FROM pg_catalog.pg_extension e JOIN pg_catalog.pg_namespace n ON n.oid = e.extnamespace
WHERE e.extname = 'pg_stat_statements';

-- name: ListAllForeignKeys :many
-- A partition's own foreign key counts as its parent's.
SELECT k.conname::text AS name,
       coalesce(pg_partition_root(k.conrelid)::oid, k.conrelid)::oid AS from_oid,
       coalesce(pg_partition_root(k.confrelid)::oid, k.confrelid)::oid AS to_oid,
       ARRAY(SELECT a.attname FROM generate_subscripts(k.conkey, 1) AS i
             JOIN pg_catalog.pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = k.conkey[i] ORDER BY i)::text[] AS columns,
       ARRAY(SELECT a.attname FROM generate_subscripts(k.confkey, 1) AS i
             JOIN pg_catalog.pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = k.confkey[i] ORDER BY i)::text[] AS referenced_columns
FROM pg_catalog.pg_constraint k
WHERE k.contype = 'f' AND k.conparentid = 0 AND NOT starts_with(k.connamespace::regnamespace::text, 'shardhelm')
ORDER BY k.oid;

-- name: NameRelation :one
SELECT n.nspname::text AS schema, c.relname::text AS name, c.relkind::text AS kind
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = @oid::oid;

-- name: CountSameNamedColumns :many
-- Counts, for each of a table's columns, the application's tables that have a column of that name and type, including this
-- table.
SELECT a.attname::text AS name, count(*)::integer AS tables
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_class c ON c.oid = a.attrelid
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') AND NOT c.relispartition AND NOT starts_with(c.relnamespace::regnamespace::text, 'shardhelm')
GROUP BY a.attname, a.atttypid HAVING bool_or(c.oid = @oid::oid);

-- name: ListViewsGroupedBy :many
-- Lists the views that group by a primary key, and rely on that key to select other columns without grouping by them.
SELECT DISTINCT (w.ev_class::regclass::text)::text AS name
FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid
JOIN pg_catalog.pg_class v ON v.oid = w.ev_class AND v.relkind = 'v'
WHERE d.refclassid = 'pg_constraint'::regclass AND d.refobjid = @constraint_oid::oid ORDER BY 1;

-- name: ListTablesWithColumns :many
-- Lists the application's tables that are not distributed yet and have a column with one of the names.
SELECT c.oid::oid AS oid FROM pg_catalog.pg_class c
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence = 'p' AND pg_has_role(c.relowner, 'USAGE')
  AND NOT starts_with(c.relnamespace::regnamespace::text, 'shardhelm')
  AND EXISTS (SELECT FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attname = ANY (@names::text[]))
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')
  AND NOT EXISTS (SELECT FROM shardhelm.tables t WHERE t.router::oid = c.oid)
ORDER BY c.oid;

-- name: ListUnstableChecks :many
-- PostgreSQL records no dependency on its own functions, so they are read from the expression's tree.
SELECT k.conname::text FROM pg_catalog.pg_constraint k
WHERE k.conrelid = @oid::oid AND k.contype = 'c' AND k.coninhcount = 0 AND EXISTS (
    SELECT FROM pg_catalog.pg_proc p
    WHERE p.provolatile <> 'i' AND p.oid = ANY (ARRAY(SELECT (regexp_matches(k.conbin::text, 'funcid (\d+)', 'g'))[1]::oid)))
ORDER BY 1;

-- name: ListViewsAbove :many
-- Lists the views and materialized views that read some tables, also by way of other views. Each comes after those that it reads.
WITH RECURSIVE above (oid, depth) AS (
    SELECT unnest(@oids::oid[]), 0
    UNION
    SELECT w.ev_class, above.depth + 1 FROM above
    JOIN pg_catalog.pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = above.oid AND d.classid = 'pg_rewrite'::regclass
    JOIN pg_catalog.pg_rewrite w ON w.oid = d.objid AND w.rulename = '_RETURN' AND w.ev_class <> above.oid
    WHERE above.depth < 100)
SELECT n.nspname::text AS schema, c.relname::text AS name, (c.relkind = 'm')::boolean AS materialized, pg_get_viewdef(c.oid)::text AS query,
       shardhelm.search_path_of('pg_class', c.oid)::text[] AS search_path
FROM (SELECT oid, max(depth) AS depth FROM above WHERE depth > 0 GROUP BY oid) found
JOIN pg_catalog.pg_class c ON c.oid = found.oid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relpersistence <> 't' ORDER BY found.depth, c.oid;

-- name: ListUnowned :many
-- Lists those of some relations whose owner the session may not act as.
SELECT n.nspname::text AS schema, c.relname::text AS name, pg_get_userbyid(c.relowner)::text AS owner
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY (@oids::oid[]) AND NOT pg_has_role(c.relowner, 'USAGE');

-- name: FindFunctionUser :one
-- Describes one object that would keep a function from being dropped. The result is empty if there is none.
SELECT coalesce(min(pg_describe_object(d.classid, d.objid, d.objsubid)), '')::text FROM pg_catalog.pg_depend d
WHERE d.refclassid = 'pg_proc'::regclass AND d.deptype = 'n' AND (pg_identify_object(d.refclassid, d.refobjid, 0)).identity = @identity::text;
