-- name: CanMakeRestorePoint :one
SELECT has_function_privilege('pg_catalog.pg_create_restore_point(text)', 'EXECUTE')::boolean;

-- name: MakeRestorePoint :one
SELECT lsn::text AS position, pg_walfile_name(lsn)::text AS wal_file FROM pg_create_restore_point(@name::text) AS lsn;

-- name: GetTimeline :one
SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)::text;

-- name: ExportSnapshot :one
SELECT pg_export_snapshot()::text;

-- name: ListTableParts :many
-- Lists every constraint and index of the application's tables and of the templates.
SELECT 'pg_constraint'::regclass::oid AS catalog, k.oid::oid AS oid, k.conrelid::oid AS table_oid, k.conname::text AS name
FROM pg_catalog.pg_constraint k WHERE k.connamespace <> 'pg_catalog'::regnamespace
UNION ALL
SELECT 'pg_class'::regclass::oid, i.indexrelid, i.indrelid, c.relname::text
FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid WHERE c.relnamespace <> 'pg_catalog'::regnamespace;

-- name: ListOwnObjects :many
-- Lists what Shardhelm has on the coordinator outside its own schemas. postgres_fdw counts unless the application uses it too.
SELECT 'pg_trigger'::regclass::oid AS catalog, g.oid::oid AS oid FROM pg_catalog.pg_trigger g JOIN pg_catalog.pg_proc p ON p.oid = g.tgfoid
WHERE p.pronamespace = 'shardhelm'::regnamespace
UNION ALL
SELECT 'pg_event_trigger'::regclass::oid, g.oid FROM pg_catalog.pg_event_trigger g JOIN pg_catalog.pg_proc p ON p.oid = g.evtfoid
WHERE p.pronamespace = 'shardhelm'::regnamespace
UNION ALL
SELECT 'pg_foreign_server'::regclass::oid, oid FROM pg_catalog.pg_foreign_server WHERE starts_with(srvname, 'shardhelm_worker_')
UNION ALL
SELECT 'pg_extension'::regclass::oid, oid FROM pg_catalog.pg_extension WHERE extname = 'postgres_fdw' AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_foreign_server s JOIN pg_catalog.pg_foreign_data_wrapper w ON w.oid = s.srvfdw
    WHERE w.fdwname = 'postgres_fdw' AND NOT starts_with(s.srvname, 'shardhelm_worker_'));

-- name: QuoteIdentifier :one
SELECT quote_ident(@name::text)::text;

-- name: ListReservedSchemas :many
-- Lists the schemas that are named like Shardhelm's own, and are not.
SELECT nspname::text FROM pg_catalog.pg_namespace
WHERE starts_with(nspname, 'shardhelm_') AND nspname !~ '^shardhelm_(gateway|route|(template|route|stage|old|shard)(_[0-9]+)+)$' ORDER BY 1;

-- name: ListChangedIdentities :many
-- Lists the tables whose replica identity a running job has changed, with the statement that gives it back unless it is the default.
SELECT f.rel::oid AS table_oid, coalesce(i.relname, '')::text AS index_name,
       coalesce(format('ALTER TABLE ONLY %s.%I REPLICA IDENTITY ', t.relnamespace::regnamespace, t.relname)
           || CASE WHEN f.kind = 'n' THEN 'NOTHING' ELSE 'USING INDEX ' || quote_ident(i.relname) END, '')::text AS statement
FROM shardhelm.former_identities f
JOIN pg_catalog.pg_class t ON t.oid = f.rel
LEFT JOIN pg_catalog.pg_class i ON i.oid = to_regclass(f.index_name);
