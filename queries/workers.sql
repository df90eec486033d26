-- name: ListWorkers :many
SELECT * FROM shardhelm.workers ORDER BY id;

-- name: InsertWorker :one
INSERT INTO shardhelm.workers (name, url, link_address) VALUES ($1, $2, $3) RETURNING id;

-- name: ActivateWorker :exec
UPDATE shardhelm.workers SET active = true WHERE id = $1;

-- name: SetWorkerAddress :exec
UPDATE shardhelm.workers SET url = $2, link_address = $3, link_root_certificate = $4 WHERE id = $1;

-- name: SetWorkerDraining :execrows
UPDATE shardhelm.workers SET draining = $2 WHERE id = $1 AND draining <> $2;

-- name: DeleteWorker :exec
DELETE FROM shardhelm.workers WHERE id = $1;

-- name: CountPlacementsByWorker :many
SELECT p.worker_id, count(*) AS placements
FROM shardhelm.placements p JOIN shardhelm.tables t USING (group_id)
GROUP BY p.worker_id;
