-- name: ListAppliedFiles :many
SELECT * FROM shardhelm.applied_files ORDER BY applied_at, name;

-- name: RecordAppliedFile :exec
INSERT INTO shardhelm.applied_files (name, checksum, job_id) VALUES ($1, $2, $3);

-- name: GetAppliedFile :one
SELECT * FROM shardhelm.applied_files WHERE name = $1;

-- name: FindStoppedFile :one
-- Returns the latest job that committed some steps of a file with this content, and then failed or was canceled.
-- The files of a job are numbered from 0, and its steps from 1.
SELECT j.id FROM shardhelm.jobs j
WHERE j.state IN ('failed', 'canceled') AND @claim::text = ANY (j.exclusive_claims) AND EXISTS (
    SELECT FROM shardhelm.committed_steps s, LATERAL (
        SELECT coalesce((j.checkpoint -> 'steps' -> (substring(s.step FROM '^[0-9]+')::integer - 1) ->> 'file')::integer, 0) AS file) n
    WHERE s.job_id = j.id AND (CASE n.file WHEN 0 THEN j.spec ELSE j.spec -> 'further' -> (n.file - 1) END) ->> 'checksum' = @checksum::text)
ORDER BY j.id DESC LIMIT 1;

-- name: FindAppliedContent :one
SELECT * FROM shardhelm.applied_files WHERE checksum = $1 ORDER BY applied_at LIMIT 1;
