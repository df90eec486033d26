-- name: FindDefaultGroup :one
SELECT id FROM shardhelm.groups WHERE is_default AND key_type = $1 AND shard_count = $2;

-- name: HoldGroup :one
-- Keeps the group from being removed until the transaction ends.
SELECT id FROM shardhelm.groups WHERE id = $1 FOR KEY SHARE;

-- name: InsertGroup :one
INSERT INTO shardhelm.groups (key_type, shard_count, is_default) VALUES ($1, $2, $3) RETURNING id;

-- name: InsertPlacements :exec
INSERT INTO shardhelm.placements (group_id, shard_index, worker_id)
SELECT @group_id::integer, i - 1, (@worker_ids::integer[])[i]
FROM generate_subscripts(@worker_ids::integer[], 1) AS i;

-- name: GetGroup :one
SELECT g.id, g.key_type, g.shard_count, g.is_default, ARRAY(
    SELECT p.worker_id FROM shardhelm.placements p WHERE p.group_id = g.id ORDER BY p.shard_index
)::integer[] AS worker_ids
FROM shardhelm.groups g WHERE g.id = $1;

-- name: LockGroup :exec
SELECT FROM shardhelm.groups WHERE id = $1 FOR UPDATE;

-- name: DeleteGroupIfEmpty :exec
DELETE FROM shardhelm.groups g
WHERE g.id = $1 AND NOT EXISTS (SELECT FROM shardhelm.tables t WHERE t.group_id = g.id);

-- name: MovePlacement :exec
UPDATE shardhelm.placements SET worker_id = $3 WHERE group_id = $1 AND shard_index = $2;

-- name: FindGroupOfJob :one
SELECT coalesce(max(id), 0)::integer FROM shardhelm.groups WHERE job_id = @job_id::bigint;

-- name: SetGroupOfJob :exec
UPDATE shardhelm.groups SET job_id = @job_id::bigint WHERE id = @id;

-- name: MakeGroupDefault :exec
UPDATE shardhelm.groups g SET is_default = true
WHERE g.id = $1 AND NOT EXISTS (SELECT FROM shardhelm.groups d WHERE d.is_default AND d.key_type = g.key_type AND d.shard_count = g.shard_count);

-- name: MoveTableToGroup :exec
UPDATE shardhelm.tables SET group_id = @group_id::integer, key_column = @key_column, router = (@router::text)::regclass WHERE id = @id;
