-- name: StartStream :exec
INSERT INTO shardhelm.streams (name, applied) VALUES ($1, $2)
ON CONFLICT (name) DO UPDATE SET applied = excluded.applied;

-- name: GetStream :one
SELECT applied FROM shardhelm.streams WHERE name = $1;

-- name: AdvanceStream :execrows
UPDATE shardhelm.streams SET applied = @new_position WHERE name = @name AND applied = @old_position;

-- name: DeleteStream :exec
DELETE FROM shardhelm.streams WHERE name = $1;

-- name: GetSlot :one
SELECT (s.wal_status = 'lost')::boolean AS lost,
       coalesce(pg_current_wal_lsn() - s.restart_lsn, 0)::bigint AS retained_bytes,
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
SELECT coalesce(string_agg(concat_ws(':', p.oid, p.pubinsert, p.pubupdate, p.pubdelete, p.pubtruncate, r.oid), ',' ORDER BY r.oid), '')::text
FROM pg_catalog.pg_publication p JOIN pg_catalog.pg_publication_rel r ON r.prpubid = p.oid
WHERE p.pubname = @name::text;
