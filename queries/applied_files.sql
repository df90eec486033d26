-- name: ListAppliedFiles :many
SELECT * FROM shardhelm.applied_files ORDER BY applied_at, name;

-- name: RecordAppliedFile :exec
INSERT INTO shardhelm.applied_files (name, checksum, job_id) VALUES ($1, $2, $3);

-- name: GetAppliedFile :one
SELECT * FROM shardhelm.applied_files WHERE name = $1;

-- name: FindStoppedFile :one
-- Returns the latest job that committed some steps of a file with this content, and then failed or was canceled.
SELECT j.id FROM shardhelm.jobs j
WHERE j.state IN ('failed', 'canceled') AND @claim::text = ANY (j.exclusive_claims) AND j.spec ->> 'checksum' = @checksum::text
  AND EXISTS (SELECT FROM shardhelm.committed_steps s WHERE s.job_id = j.id)
ORDER BY j.id DESC LIMIT 1;
