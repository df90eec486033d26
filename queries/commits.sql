-- name: RecordStep :exec
INSERT INTO shardhelm.committed_steps (job_id, step) VALUES ($1, $2);

-- name: StepCommitted :one
SELECT EXISTS (SELECT FROM shardhelm.committed_steps WHERE job_id = $1 AND step = $2)::boolean;

-- name: InsertCommitRecord :exec
INSERT INTO shardhelm.commit_records (attempt, job_id, node_ids) VALUES ($1, $2, $3);

-- name: HasCommitRecord :one
SELECT EXISTS (SELECT FROM shardhelm.commit_records WHERE attempt = $1)::boolean;

-- name: ListCommitRecords :many
SELECT * FROM shardhelm.commit_records ORDER BY attempt;

-- name: DeleteCommitRecord :exec
DELETE FROM shardhelm.commit_records WHERE attempt = $1;

-- name: DeleteCommitRecords :exec
-- A record that another session is deleting is left to that session, so two that recover at once cannot deadlock.
DELETE FROM shardhelm.commit_records
WHERE attempt IN (SELECT r.attempt FROM shardhelm.commit_records r WHERE r.attempt = ANY (@attempts::text[]) FOR UPDATE SKIP LOCKED);

-- name: ListPreparedTransactions :many
-- A healthy commit finishes within a second.
SELECT gid::text AS gid, (prepared < now() - interval '1 second')::boolean AS overdue FROM pg_catalog.pg_prepared_xacts
WHERE database = current_database() AND starts_with(gid, @prefix::text) ORDER BY prepared;

