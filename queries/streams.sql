-- name: StartStream :exec
INSERT INTO shardhelm.streams (name, applied) VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET applied = excluded.applied;

-- name: GetStream :one
SELECT coalesce((SELECT applied FROM shardhelm.streams WHERE name = $1), 0)::bigint;

-- name: AwaitStream :one
-- The lock waits out a commit that is under way.
SELECT applied FROM shardhelm.streams WHERE name = $1 FOR SHARE;

-- name: AdvanceStream :execrows
UPDATE shardhelm.streams SET applied = @new_position WHERE name = @name AND applied = @old_position;

-- name: DeleteStream :exec
DELETE FROM shardhelm.streams WHERE name = $1;

-- name: GetSlot :one
SELECT coalesce(s.wal_status = 'lost', false)::boolean AS lost,
       coalesce(pg_current_wal_lsn() - s.restart_lsn, 0)::bigint AS retained_bytes,
       coalesce(s.confirmed_flush_lsn - '0/0'::pg_lsn, pg_current_wal_flush_lsn() - '0/0'::pg_lsn)::bigint AS confirmed_position,
       (pg_current_wal_flush_lsn() - '0/0'::pg_lsn)::bigint AS current_position
FROM pg_catalog.pg_replication_slots s WHERE s.slot_name = @name::text;

-- name: EndSlotUser :exec
SELECT pg_terminate_backend(s.active_pid, 10000) FROM pg_catalog.pg_replication_slots s
WHERE s.slot_name = @name::text AND s.active_pid IS NOT NULL;

-- name: DropSlot :exec
SELECT pg_drop_replication_slot(s.slot_name) FROM pg_catalog.pg_replication_slots s WHERE s.slot_name = @name::text;

-- name: EmitMarker :one
SELECT (pg_logical_emit_message(true, 'shardhelm'::text, @stream::text) - '0/0'::pg_lsn)::bigint;

-- name: PublicationVersion :one
-- Changes whenever the publication does.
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
-- The catalog is read under the snapshot, while the function sees the present.
SELECT (count(*) <> cardinality(@tables::text[]))::boolean FROM pg_catalog.pg_class c
WHERE c.oid = ANY ((@tables::text[])::regclass[]) AND c.relfilenode = pg_relation_filenode(c.oid);

-- name: ListFormerIdentities :many
SELECT rel::oid FROM shardhelm.former_identities WHERE stream = $1 ORDER BY 1;

-- name: SlotsAreContended :one
-- Whether no slot is left to verify with, while another job of the cluster holds one that it will give back.
SELECT (count(*) >= current_setting('max_replication_slots')::integer
        AND coalesce(bool_or(starts_with(slot_name, @cluster_prefix::text) AND NOT starts_with(slot_name, @job_prefix::text)), false))::boolean
FROM pg_catalog.pg_replication_slots WHERE NOT temporary;
