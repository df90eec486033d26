-- name: InsertPlan :one
INSERT INTO shardhelm.plans (kind, title, created_by, fields, request, script_size, sql, report, effects, problems, hazards, fixes_plan)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id;

-- name: SupersedePlan :exec
UPDATE shardhelm.plans SET superseded = true WHERE id = $1 AND created_by = $2;

-- name: RenewPlan :exec
-- Only a plan with problems may change, since nobody can have approved or run it.
UPDATE shardhelm.plans SET title = $2, report = $3, effects = $4, problems = $5, hazards = $6, planned_at = now()
WHERE id = $1 AND problems > 0;

-- name: GetPlan :one
SELECT id, kind, title, created_by, planned_at, problems, hazards, fixes_plan, approved_by, approved_at, coalesce(job_id, 0)::bigint AS job_id,
       fields, report, left(sql, @max_sql::integer)::text AS sql
FROM shardhelm.plans WHERE id = $1;

-- name: GetPlanRequest :one
SELECT request, effects FROM shardhelm.plans WHERE id = $1;

-- name: GetPlanSQL :one
SELECT sql FROM shardhelm.plans WHERE id = $1;

-- name: GetPlanScriptSize :one
SELECT script_size FROM shardhelm.plans WHERE id = $1;

-- name: ListPlans :many
SELECT id, kind, title, created_by, planned_at, problems, hazards, fixes_plan, approved_by, approved_at, coalesce(job_id, 0)::bigint AS job_id
FROM shardhelm.plans
WHERE (@before::bigint = 0 OR id < @before::bigint)
  AND (@of_job::bigint = 0 OR job_id = @of_job::bigint)
  AND (NOT @waiting::boolean OR job_id IS NULL AND problems = 0 AND hazards > 0 AND NOT superseded)
ORDER BY id DESC LIMIT @max_rows;

-- name: ListFixJobs :many
-- Lists the latest jobs that fix problems of a plan, newest first.
SELECT j.id, j.state FROM shardhelm.plans fix JOIN shardhelm.jobs j ON j.id = fix.job_id
WHERE fix.fixes_plan = @id::bigint AND fix.fixes_plan <> 0 ORDER BY j.id DESC LIMIT 10;

-- name: ListFixScripts :many
SELECT fix.sql FROM shardhelm.plans fix JOIN shardhelm.jobs j ON j.id = fix.job_id WHERE fix.fixes_plan = @id::bigint AND fix.fixes_plan <> 0 AND j.started_at IS NOT NULL;

-- name: PlanWasFixed :one
-- Reports whether a fix for one of the plan's problems has ended since it was planned. One that has failed may have done a part.
SELECT EXISTS (
    SELECT FROM shardhelm.plans p JOIN shardhelm.plans fix ON fix.fixes_plan = p.id AND fix.fixes_plan <> 0 JOIN shardhelm.jobs j ON j.id = fix.job_id
    WHERE p.id = $1 AND p.problems > 0 AND j.ended_at > p.planned_at)::boolean;

-- name: ApprovePlan :execrows
UPDATE shardhelm.plans SET approved_by = $2, approved_at = now() WHERE id = $1 AND approved_at IS NULL AND job_id IS NULL;

-- name: LockPlan :one
SELECT coalesce(job_id, 0)::bigint FROM shardhelm.plans WHERE id = $1 FOR UPDATE;

-- name: SetPlanJob :exec
-- A worker's URL is not kept beyond this, so that its password goes when the worker does.
UPDATE shardhelm.plans SET job_id = @job_id::bigint, request = request #- '{add_worker,url}' WHERE id = @id;

-- name: GetEffectsOfJob :one
SELECT effects FROM shardhelm.plans WHERE job_id = @job_id::bigint;

-- name: DeleteOldPlans :exec
DELETE FROM shardhelm.plans WHERE job_id IS NULL AND planned_at < now() - make_interval(secs => @seconds::float8);
