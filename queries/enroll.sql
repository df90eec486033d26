-- name: SchemaExists :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = @name::text)::boolean;

-- name: WrapperIsAvailable :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_available_extensions WHERE name = 'postgres_fdw')::boolean;

-- name: ListTablesOnWorker :many
SELECT DISTINCT s.name AS schema_name, t.name
FROM shardhelm.placements p JOIN shardhelm.tables t USING (group_id) JOIN shardhelm.schemas s ON s.id = t.schema_id
WHERE p.worker_id = $1 ORDER BY 1, 2;

-- name: LockWorker :exec
-- Locks the worker's row. Inserting a placement on the worker then waits, because its foreign key locks that row too.
SELECT FROM shardhelm.workers WHERE id = $1 FOR UPDATE;

-- name: DeactivateWorker :exec
UPDATE shardhelm.workers SET active = false WHERE id = $1;
