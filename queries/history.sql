-- name: InsertJobSQL :exec
INSERT INTO shardhelm.job_sql (job_id, sql) VALUES ($1, $2);

-- name: ListJobSQL :many
SELECT sql FROM shardhelm.job_sql WHERE job_id = $1 ORDER BY id;

-- name: GetJobSQLStart :one
-- Returns the first max_sql characters of a job's SQL.
SELECT left(coalesce(string_agg(left(s.sql, @max_sql::integer), chr(10) ORDER BY s.id), ''), @max_sql::integer)::text
FROM shardhelm.job_sql s WHERE s.job_id = @job_id;

-- name: NextJobWithoutSQL :one
-- Finds a job of a kind that has SQL, which was queued before the console kept that.
SELECT j.id, j.title, j.error, j.spec, j.progress FROM shardhelm.jobs j
WHERE j.kind = $1 AND j.id > @after::bigint AND NOT EXISTS (SELECT FROM shardhelm.job_sql s WHERE s.job_id = j.id)
ORDER BY j.id LIMIT 1 FOR UPDATE;

-- name: SetJobTexts :exec
UPDATE shardhelm.jobs SET title = $2, error = $3, progress = $4 WHERE id = $1;

-- name: ListHistory :many
-- Lists the jobs that have ended. A search also finds those that have not.
SELECT j.id, j.title, j.created_by, j.state, j.error, j.requests, j.created_at,
       (SELECT left(coalesce(string_agg(left(s.sql, @max_sql::integer), chr(10) ORDER BY s.id), ''), @max_sql::integer)
        FROM shardhelm.job_sql s WHERE s.job_id = j.id)::text AS sql,
       coalesce(jsonb_array_length(j.progress -> 'steps'), 0)::integer AS steps,
       jsonb_array_length(jsonb_path_query_array(j.progress, '$.steps[*] ? (@.committed == true)'))::integer AS committed_steps,
       coalesce(j.progress ->> 'stayed', '')::text AS stayed,
       coalesce(p.id, 0)::bigint AS plan_id, coalesce(p.approved_by, '')::text AS approved_by
FROM shardhelm.jobs j LEFT JOIN shardhelm.plans p ON p.job_id = j.id
WHERE (j.ended_at IS NOT NULL OR @search::text <> '') AND (@before::bigint = 0 OR j.id < @before::bigint)
  AND (strpos(lower(concat_ws(' ', j.title, j.created_by, p.approved_by, jsonb_path_query_array(j.requests, '$[*].by'))), lower(@search::text)) > 0
       OR EXISTS (SELECT FROM shardhelm.job_sql s WHERE s.job_id = j.id AND strpos(lower(s.sql), lower(@search::text)) > 0))
ORDER BY j.id DESC LIMIT @max_rows;

-- name: InsertEvent :exec
INSERT INTO shardhelm.events (created_by, kind, message, sql, plan_id) VALUES ($1, $2, $3, $4, $5);

-- name: ListEvents :many
SELECT * FROM shardhelm.events
WHERE (@before::bigint = 0 OR id < @before::bigint) AND strpos(lower(concat_ws(' ', created_by, message, sql)), lower(@search::text)) > 0
ORDER BY id DESC LIMIT @max_rows;
