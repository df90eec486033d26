-- name: StartStream :exec
WITH started AS (
    INSERT INTO shardhelm.streams (name, applied) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET applied = excluded.applied
)
INSERT INTO shardhelm.stream_commits (name, applied, commit_time) VALUES ($1, $2, 0)
ON CONFLICT (name) DO UPDATE SET applied = excluded.applied, commit_time = 0;

-- name: GetStream :one
SELECT coalesce((SELECT applied FROM shardhelm.streams WHERE name = $1), 0)::bigint;

-- name: AwaitStream :one
-- The row lock makes this wait for a commit that is in progress.
SELECT applied FROM shardhelm.streams WHERE name = $1 FOR SHARE;

-- name: GetStreamCommit :one
SELECT commit_time FROM shardhelm.stream_commits WHERE name = $1 AND applied = $2;

-- name: AdvanceStream :execrows
WITH advanced AS (
    UPDATE shardhelm.streams s SET applied = @new_position WHERE s.name = @name AND s.applied = @old_position RETURNING s.name, s.applied
)
INSERT INTO shardhelm.stream_commits (name, applied, commit_time) SELECT a.name, a.applied, @commit_time::bigint FROM advanced a
ON CONFLICT (name) DO UPDATE SET applied = excluded.applied, commit_time = excluded.commit_time;

-- name: DeleteStream :exec
WITH deleted AS (DELETE FROM shardhelm.streams s WHERE s.name = $1)
DELETE FROM shardhelm.stream_commits c WHERE c.name = $1;

-- name: RecordPosition :exec
INSERT INTO shardhelm.streams (name, applied) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET applied = excluded.applied;

-- name: ListPositions :many
SELECT name, applied FROM shardhelm.streams WHERE starts_with(name, @prefix::text);

-- name: DeletePositions :exec
DELETE FROM shardhelm.streams WHERE starts_with(name, @prefix::text) AND name <> ALL (coalesce(@kept::text[], '{}'));

-- name: GetTransferLimits :one
SELECT coalesce(max(rows_per_second), @rows_per_second::bigint)::bigint AS rows_per_second, coalesce(max(wal_bytes), @wal_bytes::bigint)::bigint AS wal_bytes
FROM shardhelm.transfer_limits WHERE job_id = @job_id;

-- name: SetTransferLimits :exec
-- -1 leaves that limit as it is.
INSERT INTO shardhelm.transfer_limits AS l (job_id, rows_per_second, wal_bytes) VALUES (@job_id, nullif(@rows_per_second::bigint, -1), nullif(@wal_bytes::bigint, -1))
ON CONFLICT (job_id) DO UPDATE SET rows_per_second = coalesce(excluded.rows_per_second, l.rows_per_second), wal_bytes = coalesce(excluded.wal_bytes, l.wal_bytes);

-- name: GetSlot :one
SELECT coalesce(s.wal_status = 'lost', false)::boolean AS lost,
       coalesce(pg_current_wal_lsn() - s.restart_lsn, 0)::bigint AS retained_bytes,
       coalesce(s.confirmed_flush_lsn - '0/0'::pg_lsn, pg_current_wal_flush_lsn() - '0/0'::pg_lsn)::bigint AS confirmed_position,
       (pg_current_wal_flush_lsn() - '0/0'::pg_lsn)::bigint AS current_position,
       -- PostgreSQL 18 invalidates a slot that nobody has used for this long. The column is read by name, since older versions lack it.
       coalesce(clock_timestamp() - (to_jsonb(s) ->> 'inactive_since')::timestamptz
                > nullif(current_setting('idle_replication_slot_timeout', true), '0')::interval / 4, false)::boolean AS idle_for_long
FROM pg_catalog.pg_replication_slots s WHERE s.slot_name = @name::text;

-- name: TouchSlot :exec
-- Counts as a use of the slot, and leaves it where it is.
SELECT pg_replication_slot_advance(s.slot_name, s.confirmed_flush_lsn) FROM pg_catalog.pg_replication_slots s
WHERE s.slot_name = @name::text AND NOT s.active;

-- name: EndSlotUser :exec
SELECT pg_terminate_backend(s.active_pid, 10000) FROM pg_catalog.pg_replication_slots s
WHERE s.slot_name = @name::text AND s.active_pid IS NOT NULL;

-- name: DropSlot :exec
SELECT pg_drop_replication_slot(s.slot_name) FROM pg_catalog.pg_replication_slots s WHERE s.slot_name = @name::text;

-- name: EmitHeartbeat :many
-- Emits nothing and returns no row while the stream's previous heartbeat still waits for a synchronous standby, since each
-- further heartbeat would block one more connection.
SELECT (pg_logical_emit_message(true, 'shardhelm'::text, @content::text) - '0/0'::pg_lsn)::bigint
WHERE pg_try_advisory_xact_lock(hashtextextended('shardhelm heartbeat of ' || @stream::text, 0));

-- name: PublicationVersion :one
-- Returns a value that changes whenever the publication does.
SELECT coalesce(string_agg(concat_ws(':', p.oid, p.xmin, r.oid), ',' ORDER BY r.oid), '')::text
FROM pg_catalog.pg_publication p JOIN pg_catalog.pg_publication_rel r ON r.prpubid = p.oid
WHERE p.pubname = @name::text;

-- name: EstimatePublishedRows :one
SELECT coalesce(sum(greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))), 0)::bigint
FROM pg_catalog.pg_publication p
JOIN pg_catalog.pg_publication_rel r ON r.prpubid = p.oid
JOIN pg_catalog.pg_class c ON c.oid = r.prrelid
WHERE p.pubname = @name::text;

-- name: RewrittenSinceSnapshot :one
-- pg_class is read under the transaction's snapshot, while the function returns the current file. They differ after a rewrite.
SELECT (count(*) <> cardinality(@tables::text[]))::boolean FROM pg_catalog.pg_class c
WHERE c.oid = ANY ((@tables::text[])::regclass[]) AND c.relfilenode = pg_relation_filenode(c.oid);

-- name: ListFormerIdentities :many
SELECT rel::oid FROM shardhelm.former_identities WHERE stream = $1 ORDER BY 1;

-- name: SlotsAreContended :one
-- Reports whether no replication slot is free for verification, while another job of this cluster holds one that it will
-- release.
SELECT (count(*) >= current_setting('max_replication_slots')::integer
        AND coalesce(bool_or(starts_with(slot_name, @cluster_prefix::text) AND NOT starts_with(slot_name, @job_prefix::text)), false))::boolean
FROM pg_catalog.pg_replication_slots WHERE NOT temporary;
