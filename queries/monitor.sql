-- What the monitor samples. Nothing here waits for a locked table.

-- name: SampleNode :one
-- A prepared transaction of ours is in doubt once it has outlived any healthy commit.
SELECT split_part(current_setting('server_version'), ' ', 1)::text AS version,
       current_setting('wal_level')::text AS wal_level,
       (SELECT count(*) FROM pg_catalog.pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL)::integer AS connections,
       current_setting('max_connections')::integer AS max_connections,
       (SELECT count(*) FROM pg_catalog.pg_prepared_xacts)::integer AS prepared,
       current_setting('max_prepared_transactions')::integer AS max_prepared,
       (SELECT count(*) FROM pg_catalog.pg_prepared_xacts x
        WHERE x.database = current_database() AND starts_with(x.gid, @own_prefix::text)
          AND x.prepared < now() - interval '10 seconds')::integer AS in_doubt,
       (SELECT count(*) FROM pg_catalog.pg_replication_slots)::integer AS slots,
       current_setting('max_replication_slots')::integer AS max_slots,
       (SELECT coalesce(max(pg_current_wal_lsn() - restart_lsn), 0) FROM pg_catalog.pg_replication_slots)::bigint AS retained_bytes;

-- name: SampleTables :many
-- Every table that holds rows. A partition counts towards its root.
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
