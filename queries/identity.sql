-- name: ClaimIdentity :one
INSERT INTO shardhelm.identity (cluster_id, node_id) VALUES ($1, $2)
ON CONFLICT (only_row) DO UPDATE SET only_row = true
RETURNING cluster_id, node_id;

-- name: GetIdentity :one
SELECT cluster_id, node_id FROM shardhelm.identity;

-- name: HasIdentityTable :one
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'shardhelm' AND c.relname = 'identity'
)::boolean;
