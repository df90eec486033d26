-- name: ListPieces :many
SELECT name FROM shardhelm.pieces WHERE job_id = $1;

-- name: DeletePieces :exec
DELETE FROM shardhelm.pieces WHERE job_id = $1;
