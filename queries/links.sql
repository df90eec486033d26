-- name: GetLinkRevision :one
SELECT number FROM shardhelm.link_revision;

-- name: RaiseLinkRevision :one
UPDATE shardhelm.link_revision SET number = number + 1 RETURNING number;

-- name: AddDueRotations :exec
INSERT INTO shardhelm.due_rotations AS r (node_id, cut_off) SELECT unnest(@node_ids::integer[]), @cut_off::text[]
ON CONFLICT (node_id) DO UPDATE SET cut_off = r.cut_off || excluded.cut_off;

-- name: ListDueRotations :many
SELECT * FROM shardhelm.due_rotations ORDER BY node_id;

-- name: DeleteDueRotation :exec
-- One that has been asked for again meanwhile stays due.
DELETE FROM shardhelm.due_rotations WHERE node_id = $1 AND cut_off = $2;

-- name: IdentifyServer :one
SELECT pg_postmaster_start_time()::timestamptz AS started_at, current_database()::text AS database, pg_is_in_recovery()::boolean AS standby;

-- name: HasSessionNamed :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity WHERE datname = current_database() AND application_name = @name::text)::boolean;

-- name: ListOpenTransactions :many
SELECT l.virtualxid::text FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity s ON s.pid = l.pid
WHERE l.locktype = 'virtualxid' AND l.granted AND l.mode = 'ExclusiveLock' AND s.datname = current_database()
  AND s.usesysid IS NOT NULL AND s.usename <> session_user;

-- name: EndLinkSessions :exec
-- Ends the sessions of some roles whose names have an ending.
SELECT pg_terminate_backend(pid, 1000) FROM pg_catalog.pg_stat_activity
WHERE datname = current_database() AND usename = ANY (@roles::text[]) AND right(application_name, length(@ending::text)) = @ending::text;

-- name: EndJobSessions :exec
SELECT pg_terminate_backend(pid, 1000) FROM pg_catalog.pg_stat_activity
WHERE datname = current_database() AND usename = session_user AND starts_with(application_name, @prefix::text);
