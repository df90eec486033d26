-- name: SetWorkerRouting :exec
UPDATE shardhelm.workers SET routing = $2 WHERE id = $1;

-- name: ListRouterVersions :many
-- A router's version changes with any catalog row that routing workers must copy to their own routers. It takes no lock.
SELECT t.id, concat_ws('/', c.xmin, s.name, t.parent_id,
    ARRAY(SELECT a.xmin::text FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid ORDER BY 1),
    ARRAY(SELECT k.xmin::text FROM pg_catalog.pg_constraint k WHERE k.conrelid = c.oid ORDER BY 1),
    ARRAY(SELECT g.xmin::text FROM pg_catalog.pg_trigger g WHERE g.tgrelid = c.oid ORDER BY 1),
    ARRAY(SELECT concat(d.xmin, dep.refobjid::regclass) FROM pg_catalog.pg_attrdef d
          LEFT JOIN pg_catalog.pg_depend dep ON dep.classid = 'pg_attrdef'::regclass AND dep.objid = d.oid AND dep.refclassid = 'pg_class'::regclass
          WHERE d.adrelid = c.oid ORDER BY 1),
    ARRAY(SELECT pg_get_serial_sequence(c.oid::regclass::text, a.attname) FROM pg_catalog.pg_attribute a
          WHERE a.attrelid = c.oid AND a.attidentity <> '' AND NOT a.attisdropped ORDER BY 1)
)::text AS version
FROM shardhelm.tables t JOIN shardhelm.schemas s ON s.id = t.schema_id JOIN pg_catalog.pg_class c ON c.oid = t.router;

-- name: ListLinks :many
-- The options of the user mapping include the link's password.
SELECT s.srvname::text AS server, coalesce(s.srvoptions, '{}')::text[] AS options, coalesce(m.umoptions, '{}')::text[] AS credentials
FROM pg_catalog.pg_foreign_server s JOIN pg_catalog.pg_user_mappings m ON m.srvid = s.oid AND m.umuser = 0
WHERE starts_with(s.srvname, 'shardhelm_worker_') ORDER BY 1;

-- name: ListTriggerBodies :many
SELECT g.tgname::text AS name, p.prosrc::text AS body, (g.tgtype & 3 = 3)::boolean AS before_row
FROM pg_catalog.pg_trigger g JOIN pg_catalog.pg_proc p ON p.oid = g.tgfoid
WHERE g.tgrelid = @oid::oid AND NOT g.tgisinternal AND g.tgparentid = 0 AND p.pronamespace <> 'shardhelm'::regnamespace ORDER BY 1;

-- name: RelationExists :one
-- An empty schema name matches any of the application's schemas.
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = @name::text AND (n.nspname = @schema::text OR @schema::text = '' AND NOT starts_with(n.nspname, 'shardhelm'))
)::boolean;

-- name: ListRoles :many
SELECT rolname::text FROM pg_catalog.pg_roles;

-- name: ListStoredWithin :many
-- Lists those among a table and its partitions, at any depth, that can hold rows. It takes no lock.
WITH RECURSIVE tree AS (
    SELECT c.oid FROM pg_catalog.pg_class c WHERE c.relname = @name::name AND c.relnamespace = to_regnamespace(quote_ident(@schema::text))::oid
    UNION ALL
    SELECT i.inhrelid FROM pg_catalog.pg_inherits i JOIN tree ON i.inhparent = tree.oid
)
SELECT tree.oid::regclass::text FROM tree WHERE (SELECT c.relkind = 'r' FROM pg_catalog.pg_class c WHERE c.oid = tree.oid) ORDER BY 1;
