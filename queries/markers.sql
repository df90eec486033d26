-- name: ListMarkers :many
-- A marker is needed while some session's snapshot may be older than it.
SELECT m.name, EXISTS (
    SELECT FROM pg_catalog.pg_stat_activity a
    WHERE a.datname = current_database() AND a.pid <> pg_backend_pid() AND a.usesysid IS NOT NULL
      AND age(a.backend_xmin) >= age(m.xmin)
)::boolean AS needed
FROM shardhelm.markers m;

-- name: ListGuardedShards :many
SELECT polrelid::oid FROM pg_catalog.pg_policy WHERE polname = 'shardhelm_guard_' || @marker::text;

-- name: Unguard :one
SELECT shardhelm.unguard(@shard::oid, @marker::text)::boolean;

-- name: DeleteMarker :exec
DELETE FROM shardhelm.markers WHERE name = $1;
