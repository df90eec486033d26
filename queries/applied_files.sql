-- name: ListAppliedFiles :many
SELECT * FROM shardhelm.applied_files ORDER BY applied_at, name;

-- name: RecordAppliedFile :exec
INSERT INTO shardhelm.applied_files (name, checksum, job_id) VALUES ($1, $2, $3);
