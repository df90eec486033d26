-- name: InsertJob :one
INSERT INTO shardhelm.jobs (kind, title, created_by, spec, exclusive_claims, shared_claims)
VALUES ($1, $2, $3, $4, $5, $6) RETURNING id;

-- name: FindConflictingJobs :many
SELECT id FROM shardhelm.jobs
WHERE ended_at IS NULL AND kind = $1 AND exclusive_claims && @claims::text[] ORDER BY id;

-- name: ListOpenJobs :many
SELECT id, kind, state, cancel_requested, pause_requested, cutover_requested
FROM shardhelm.jobs WHERE ended_at IS NULL ORDER BY id;

-- name: ListJobsAhead :many
-- Lists the jobs for which a queued job must wait. A job that has started holds its claims. Of two queued jobs that want the
-- same claim exclusively, the older goes first.
SELECT other.id, other.title
FROM shardhelm.jobs me JOIN shardhelm.jobs other ON other.id <> me.id AND other.ended_at IS NULL
WHERE me.id = $1 AND CASE
    WHEN other.state = 'queued' THEN other.id < me.id AND other.exclusive_claims && me.exclusive_claims
    ELSE other.exclusive_claims && (me.exclusive_claims || me.shared_claims) OR other.shared_claims && me.exclusive_claims
END
ORDER BY other.id;

-- name: TakeJob :one
UPDATE shardhelm.jobs
SET epoch = epoch + 1,
    state = CASE state WHEN 'queued' THEN 'running' ELSE state END,
    started_at = coalesce(started_at, now())
WHERE id = $1 AND ended_at IS NULL
RETURNING *;

-- name: GetJob :one
SELECT id, kind, title, created_by, state, phase, ending, error, progress,
       cancel_requested, pause_requested, cutover_requested, requests, created_at, started_at, ended_at
FROM shardhelm.jobs WHERE id = $1;

-- name: ListJobs :many
SELECT id, kind, title, created_by, state, phase, ending, error, (progress - 'tables' - 'timeline' - 'steps')::jsonb AS progress,
       cancel_requested, pause_requested, cutover_requested, requests, created_at, started_at, ended_at
FROM shardhelm.jobs j
WHERE (@before::bigint = 0 OR id < @before::bigint)
  AND (NOT @unfinished::boolean OR ended_at IS NULL)
  AND (@failed_within::float8 = 0 OR state = 'failed' AND ended_at > now() - make_interval(secs => @failed_within::float8)
       AND NOT EXISTS (SELECT FROM shardhelm.jobs later WHERE later.id > j.id AND later.kind = j.kind
                       AND (later.title = j.title OR later.state = 'succeeded' AND later.exclusive_claims && j.exclusive_claims)))
  AND (@claim::text = '' OR @claim::text = ANY (exclusive_claims))
ORDER BY id DESC LIMIT @max_rows;

-- name: GetServerStart :one
SELECT pg_catalog.pg_postmaster_start_time()::timestamptz;

-- name: OwnsJob :one
-- An owner is known by its epoch and by the server on which it took the job. A promoted standby may have the same epoch, and lack the job's last commits.
SELECT EXISTS (SELECT FROM shardhelm.jobs WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz)::boolean;

-- name: HoldOwnedJob :execrows
SELECT FROM shardhelm.jobs WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz FOR SHARE;

-- name: SaveJobStatus :execrows
UPDATE shardhelm.jobs SET state = $3, phase = $4, progress = $5 WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz AND ended_at IS NULL;

-- name: SaveJobCheckpoint :execrows
UPDATE shardhelm.jobs SET checkpoint = $3 WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz;

-- name: SaveJobEnding :execrows
UPDATE shardhelm.jobs SET ending = $3, error = $4 WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz;

-- name: ReleaseSharedClaim :execrows
UPDATE shardhelm.jobs SET shared_claims = array_remove(shared_claims, @claim::text) WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz;

-- name: WithdrawCutoverRequest :execrows
UPDATE shardhelm.jobs SET cutover_requested = false WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz;

-- name: EndJob :one
UPDATE shardhelm.jobs SET state = $3, phase = $4, progress = $5, ended_at = now() WHERE id = $1 AND epoch = $2 AND pg_catalog.pg_postmaster_start_time() = @server_start::timestamptz
RETURNING id, kind, title, created_by, state, phase, ending, error, progress,
          cancel_requested, pause_requested, cutover_requested, requests, created_at, started_at, ended_at;

-- name: RequestCancel :exec
UPDATE shardhelm.jobs SET cancel_requested = true WHERE id = $1 AND ended_at IS NULL;

-- name: RequestPause :exec
UPDATE shardhelm.jobs SET pause_requested = $2 WHERE id = $1 AND ended_at IS NULL;

-- name: RequestCutover :exec
UPDATE shardhelm.jobs SET cutover_requested = true WHERE id = $1 AND ended_at IS NULL;

-- name: RequeueJob :exec
UPDATE shardhelm.jobs
SET state = 'queued', phase = '', ending = '', error = '', ended_at = NULL, cancel_requested = false, pause_requested = false
WHERE id = $1 AND state IN ('failed', 'canceled');

-- name: AnnounceJobs :exec
SELECT pg_notify('shardhelm_jobs', '');

-- name: RequestAbandon :exec
UPDATE shardhelm.jobs SET abandon_requested = true WHERE id = $1 AND ended_at IS NULL;

-- name: AbandonRequested :one
SELECT abandon_requested FROM shardhelm.jobs WHERE id = $1;

-- name: RecordRequest :exec
UPDATE shardhelm.jobs
SET requests = requests || jsonb_strip_nulls(jsonb_build_object('action', @action::text, 'by', @requested_by::text, 'at', now(), 'ended_at', ended_at))
WHERE id = $1;

-- name: ListUnfinishedClaims :many
SELECT id, kind, unnest(exclusive_claims)::text AS claim FROM shardhelm.jobs WHERE ended_at IS NULL AND kind = ANY (@kinds::text[]) ORDER BY id;

-- name: GetJobCheckpoint :one
SELECT checkpoint FROM shardhelm.jobs WHERE id = $1;

-- name: AnyJobAbandoned :one
SELECT EXISTS (SELECT FROM shardhelm.jobs WHERE abandon_requested)::boolean;

-- name: HasJobTitled :one
SELECT EXISTS (SELECT FROM shardhelm.jobs WHERE kind = $1 AND title = $2 AND (ended_at IS NULL OR checkpoint <> '{}'))::boolean;
