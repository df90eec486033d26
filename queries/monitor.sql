-- The queries with which the monitor samples a node. None of them waits for a locked table.

-- name: SampleNode :one
-- One of this cluster's prepared transactions counts as in doubt once it is older than any healthy commit would be.
SELECT split_part(current_setting('server_version'), ' ', 1)::text AS version,
       current_setting('wal_level')::text AS wal_level, pg_is_in_recovery()::boolean AS standby,
       current_setting('default_transaction_read_only')::boolean AS read_only,
       (SELECT count(*) FROM pg_catalog.pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL)::integer AS connections,
       current_setting('max_connections')::integer AS max_connections,
       (SELECT count(*) FROM pg_catalog.pg_prepared_xacts)::integer AS prepared,
       current_setting('max_prepared_transactions')::integer AS max_prepared,
       (SELECT count(*) FROM pg_catalog.pg_prepared_xacts x
        WHERE x.database = current_database() AND starts_with(x.gid, @own_prefix::text)
          AND x.prepared < now() - interval '10 seconds')::integer AS in_doubt,
       (SELECT count(*) FROM pg_catalog.pg_replication_slots)::integer AS slots,
       current_setting('max_replication_slots')::integer AS max_slots,
       (SELECT coalesce(max(pg_current_wal_lsn() - restart_lsn), 0) FROM pg_catalog.pg_replication_slots WHERE NOT pg_is_in_recovery())::bigint AS retained_bytes;

-- name: SampleTables :many
-- Measures every table that holds rows. A partition counts towards its root table.
SELECT n.nspname::text AS schema, root.relname::text AS name, sum(shardhelm.size_of(c.oid))::bigint AS bytes,
       sum(coalesce(nullif(pg_stat_get_live_tuples(c.oid), 0), greatest(c.reltuples, 0)::bigint))::bigint AS estimated_rows
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_class root ON root.oid = coalesce(pg_partition_root(c.oid)::oid, c.oid)
JOIN pg_catalog.pg_namespace n ON n.oid = root.relnamespace
WHERE c.relkind = 'r' AND c.relpersistence <> 't'
  AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'shardhelm') AND NOT starts_with(n.nspname, 'shardhelm_template_')
GROUP BY 1, 2;

-- name: CountJobs :one
SELECT coalesce(max(id), 0)::bigint AS newest, (SELECT count(*) FROM shardhelm.jobs WHERE ended_at IS NULL) AS unfinished
FROM shardhelm.jobs;

-- name: SampleSessions :many
-- Lists the sessions that are busy or block another, with what each waits for. Without pg_read_all_stats, the state of another
-- role's session is null, and only pg_locks tells whether it waits. That view is expensive, so it is read last.
WITH waits AS MATERIALIZED (
    SELECT l.pid, l.locktype, l.mode, l.relation, l.waitstart, pg_blocking_pids(l.pid) AS blockers
    FROM pg_catalog.pg_locks l
    WHERE NOT l.granted AND EXISTS (
        SELECT FROM pg_catalog.pg_stat_activity s WHERE s.datname = current_database() AND (s.wait_event_type = 'Lock' OR s.state IS NULL))
)
SELECT a.pid::integer AS pid, coalesce(a.usename, '')::text AS role, coalesce(a.application_name, '')::text AS application,
       coalesce(a.state, '')::text AS state, coalesce(a.query, '')::text AS query,
       coalesce(extract(epoch FROM clock_timestamp() - a.xact_start), 0)::float8 AS seconds,
       coalesce(extract(epoch FROM a.xact_start) * 1000000, 0)::bigint AS began,
       coalesce(w.blockers, '{}')::integer[] AS blockers,
       coalesce(w.locktype, '')::text AS lock_type, coalesce(w.mode, '')::text AS mode,
       coalesce(w.relation::regclass::text, '')::text AS relation,
       coalesce(extract(epoch FROM clock_timestamp() - w.waitstart), 0)::float8 AS waited_seconds
FROM pg_catalog.pg_stat_activity a LEFT JOIN waits w ON w.pid = a.pid
WHERE a.datname = current_database() AND a.pid <> pg_backend_pid()
  AND (a.state IS DISTINCT FROM 'idle' OR w.pid IS NOT NULL OR a.pid IN (SELECT unnest(blockers) FROM waits))
ORDER BY a.pid;

-- name: SignalSession :one
-- If began is not 0, the session must still be in the transaction that began then, in microseconds since 1970.
SELECT (CASE WHEN @began::bigint NOT IN (0, coalesce(extract(epoch FROM a.xact_start) * 1000000, 0)::bigint) THEN false
             WHEN @terminate::boolean THEN pg_terminate_backend(a.pid) ELSE pg_cancel_backend(a.pid) END)::boolean AS sent,
       coalesce(a.usename, '')::text AS role, coalesce(a.application_name, '')::text AS application,
       (CASE WHEN a.state IS NULL THEN '' ELSE a.query END)::text AS query
FROM pg_catalog.pg_stat_activity a
WHERE a.pid = @pid::integer AND a.datname = current_database() AND a.pid <> pg_backend_pid();

-- name: SamplePrepared :many
-- Lists only the prepared transactions that are older than a second, since a healthy commit finishes sooner.
SELECT gid::text AS gid, prepared::timestamptz AS prepared_at FROM pg_catalog.pg_prepared_xacts
WHERE database = current_database() AND starts_with(gid, @prefix::text) AND prepared < now() - interval '1 second'
ORDER BY gid;

-- name: SampleJobObjects :many
-- Lists the slots, publications and schemas that jobs create for their own duration. In each name, the job's ID follows the
-- prefix.
SELECT 'replication slot'::text AS kind, slot_name::text AS name, substr(slot_name, length(@stream_prefix::text) + 1)::text AS suffix,
       coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint AS bytes
FROM pg_catalog.pg_replication_slots WHERE database = current_database() AND starts_with(slot_name, @stream_prefix::text)
UNION ALL
SELECT 'publication', pubname::text, substr(pubname, length(@stream_prefix::text) + 1), 0
FROM pg_catalog.pg_publication WHERE starts_with(pubname, @stream_prefix::text)
UNION ALL
SELECT 'stage schema', nspname::text, substr(nspname, length('shardhelm_stage_') + 1), 0
FROM pg_catalog.pg_namespace WHERE starts_with(nspname, 'shardhelm_stage_')
ORDER BY 1, 2;

-- name: SampleIndexBuilds :many
SELECT a.application_name::text AS application, p.relid::regclass::text AS relation, p.phase::text AS phase,
       (CASE WHEN p.tuples_total > 0 THEN p.tuples_done ELSE p.blocks_done END)::bigint AS done,
       (CASE WHEN p.tuples_total > 0 THEN p.tuples_total ELSE p.blocks_total END)::bigint AS total
FROM pg_catalog.pg_stat_progress_create_index p JOIN pg_catalog.pg_stat_activity a ON a.pid = p.pid
WHERE p.datname = current_database() AND p.relid IS NOT NULL AND starts_with(a.application_name, @prefix::text)
ORDER BY 2;

-- name: FindShardsWithoutGrants :many
-- Returns one of the shards and reference copies that a role cannot read and write, if there are any.
SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname)::text FROM pg_catalog.pg_class c
WHERE c.relkind = 'r' AND c.oid IN (SELECT conrelid FROM pg_catalog.pg_constraint WHERE conname = 'shardhelm_hash'
                                    UNION SELECT tgrelid FROM pg_catalog.pg_trigger WHERE tgname = 'shardhelm_read_only')
  AND NOT (has_schema_privilege(@role::name, c.relnamespace, 'USAGE')
      AND (SELECT bool_and(has_table_privilege(@role::name, c.oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p))
LIMIT 1;
