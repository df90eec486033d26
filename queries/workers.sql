-- name: ListWorkers :many
SELECT * FROM shardhelm.workers ORDER BY id;

-- name: InsertWorker :one
INSERT INTO shardhelm.workers (name, url, link_address) VALUES ($1, $2, $3) RETURNING id;

-- name: ActivateWorker :exec
UPDATE shardhelm.workers SET active = true WHERE id = $1;

-- name: SetWorkerURL :exec
UPDATE shardhelm.workers SET url = $2 WHERE id = $1;

-- name: DeleteWorker :exec
DELETE FROM shardhelm.workers WHERE id = $1;

-- name: CountPlacementsByWorker :many
SELECT p.worker_id, count(*) AS placements
FROM shardhelm.placements p JOIN shardhelm.tables t USING (group_id)
GROUP BY p.worker_id;
