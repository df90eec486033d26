-- name: DescribeServer :one
SELECT current_setting('server_version_num')::integer AS version_number,
       split_part(current_setting('server_version'), ' ', 1)::text AS version,
       current_database()::text AS database,
       session_user::text AS role,
       pg_encoding_to_char(d.encoding)::text AS encoding,
       -- The locale columns differ between versions, so they are read by name.
       d.datcollate::text AS lc_collate, d.datctype::text AS lc_ctype,
       coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale', '')::text AS locale,
       coalesce(to_jsonb(d) ->> 'daticurules', '')::text AS icu_rules,
       (CASE to_jsonb(d) ->> 'datlocprovider' WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END)::text AS locale_provider,
       pg_is_in_recovery()::boolean AS standby,
       r.rolsuper::boolean AS superuser,
       (r.rolsuper OR r.rolcreaterole)::boolean AS can_create_role,
       has_database_privilege(current_database(), 'CREATE')::boolean AS can_create_schema,
       current_setting('wal_level')::text AS wal_level,
       current_setting('max_prepared_transactions')::integer AS max_prepared
FROM pg_catalog.pg_database d, pg_catalog.pg_roles r
WHERE d.datname = current_database() AND r.rolname = session_user;

-- name: MeasureHeadroom :one
-- Sessions and prepared transactions whose names start with own_prefix belong to this cluster's jobs.
WITH sessions AS MATERIALIZED (
    SELECT a.datid, a.usesysid, a.application_name, starts_with(a.application_name, @own_prefix::text) AS ours,
           a.datid = (SELECT d.oid FROM pg_catalog.pg_database d WHERE d.datname = current_database()) AS here
    FROM pg_catalog.pg_stat_activity a
)
SELECT (pg_postmaster_start_time()::text || current_setting('port'))::text AS server_key,
       current_setting('max_connections')::integer AS max_connections,
       (current_setting('superuser_reserved_connections')::integer
           + coalesce(current_setting('reserved_connections', true), '0')::integer)::integer AS reserved_connections,
       (SELECT count(*) FROM sessions WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND NOT ours)::integer AS other_connections,
       coalesce(least(
           (SELECT nullif(r.rolconnlimit, -1) - (SELECT count(*) FROM sessions WHERE usesysid = r.oid AND NOT ours)
            FROM pg_catalog.pg_roles r WHERE r.rolname = session_user),
           (SELECT nullif(d.datconnlimit, -1) - (SELECT count(*) FROM sessions WHERE here AND NOT ours)
            FROM pg_catalog.pg_database d WHERE d.datname = current_database())), 1000000)::integer AS free_under_limits,
       (SELECT count(*) FROM sessions
        WHERE here AND usesysid IS NOT NULL AND NOT starts_with(application_name, 'shardhelm'))::integer AS application_sessions,
       current_setting('max_prepared_transactions')::integer AS max_prepared,
       (SELECT count(*) FROM pg_catalog.pg_prepared_xacts x
        WHERE NOT starts_with(x.gid, @own_prefix::text))::integer AS other_prepared,
       current_setting('max_locks_per_transaction')::integer AS max_locks,
       (current_setting('max_connections')::integer + current_setting('autovacuum_max_workers')::integer + 1
           + current_setting('max_worker_processes')::integer + current_setting('max_wal_senders')::integer)::integer AS max_backends,
       current_setting('max_replication_slots')::integer AS max_slots,
       (SELECT count(*) FROM pg_catalog.pg_replication_slots)::integer AS used_slots,
       current_setting('max_wal_senders')::integer AS max_senders,
       (SELECT count(*) FROM pg_stat_get_wal_senders())::integer AS used_senders,
       current_setting('wal_level')::text AS wal_level,
       split_part(current_setting('server_version'), ' ', 1)::text AS version;

-- name: DescribeWrapper :one
SELECT coalesce((SELECT e.extnamespace::regnamespace::text FROM pg_catalog.pg_extension e WHERE e.extname = 'postgres_fdw'), '')::text AS schema,
       coalesce((SELECT has_foreign_data_wrapper_privilege(w.oid, 'USAGE') FROM pg_catalog.pg_foreign_data_wrapper w
                 WHERE w.fdwname = 'postgres_fdw'), false)::boolean AS usable;

-- name: RoleExists :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = @name::text)::boolean;

-- name: MeasureShards :many
-- Measures the shards whose schema starts with the prefix. An empty list of names means all tables. An empty shard counts as
-- size 0.
SELECT n.nspname::text AS schema, c.relname::text AS name, shardhelm.size_of(c.oid, unless_empty => true)::bigint AS bytes,
       greatest(c.reltuples, 0)::bigint AS estimated_rows
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'r' AND starts_with(n.nspname, @prefix::text)
  AND (cardinality(@names::text[]) = 0 OR c.relname = ANY (@names::text[]));

-- name: MeasureDatabase :one
SELECT pg_database_size(current_database())::bigint;

-- name: SetLocal :exec
SELECT set_config(@name::text, @value::text, true);

-- name: SwapSettings :many
-- Sets each setting for the rest of the transaction, and returns their former values. An array's elements are evaluated from
-- left to right, so each value is read before it is set.
SELECT (ARRAY[current_setting(s.name), set_config(s.name, s.setting, true)])[1]::text AS former
FROM (SELECT unnest(@names::text[]) AS name, unnest(@settings::text[]) AS setting) s;

-- name: ReadSettings :one
SELECT array_agg(current_setting((@names::text[])[i]) ORDER BY i)::text[] FROM generate_subscripts(@names::text[], 1) AS i;

-- name: CurrentSchemas :one
SELECT current_schemas(false)::text[];
