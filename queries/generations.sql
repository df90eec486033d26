-- name: GetGeneration :one
SELECT number FROM shardhelm.generation;

-- name: RaiseGeneration :execrows
-- It changes nothing on a worker that has gone back since its generation was read, or whose last raise still waits for a standby.
UPDATE shardhelm.generation SET number = @wanted
WHERE only_row IN (SELECT only_row FROM shardhelm.generation g WHERE g.number BETWEEN @seen AND @wanted FOR UPDATE SKIP LOCKED);

-- name: GetExpectedGeneration :one
SELECT coalesce(max(sent), 0)::bigint AS sent, coalesce(max(confirmed), 0)::bigint AS confirmed FROM shardhelm.generations WHERE worker_id = $1;

-- name: SendGeneration :execrows
-- Of several consoles, one takes each turn.
INSERT INTO shardhelm.generations AS g (worker_id, sent)
SELECT w.id, @sent FROM shardhelm.workers w WHERE w.id = @worker_id AND pg_try_advisory_xact_lock(hashtextextended('shardhelm generation ' || w.id, 0))
ON CONFLICT (worker_id) DO UPDATE SET sent = excluded.sent, sent_at = now() WHERE g.sent = excluded.sent - 1 AND g.sent_at < now() - interval '0.5 seconds';

-- name: ConfirmGeneration :exec
UPDATE shardhelm.generations SET confirmed = @confirmed
WHERE worker_id = @worker_id AND @confirmed BETWEEN confirmed AND sent AND pg_try_advisory_xact_lock(hashtextextended('shardhelm generation ' || worker_id, 0));

-- name: AcceptGeneration :exec
INSERT INTO shardhelm.generations (worker_id, sent, confirmed, accepted_at) VALUES (@worker_id, @number, @number, now())
ON CONFLICT (worker_id) DO UPDATE SET sent = excluded.sent, confirmed = excluded.confirmed, accepted_at = excluded.accepted_at;

-- name: AnyLossAccepted :one
SELECT EXISTS (SELECT FROM shardhelm.generations WHERE accepted_at IS NOT NULL)::boolean;
