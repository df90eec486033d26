-- name: CountAttempt :one
INSERT INTO shardhelm.attempts AS a (name_hash, count, expires_at)
VALUES (@name_hash, 1, now() + make_interval(secs => @seconds::float8))
ON CONFLICT (name_hash) DO UPDATE SET count = a.count + 1
RETURNING count, extract(epoch FROM expires_at - now())::float8 AS seconds_left;

-- name: DeleteAttempts :exec
DELETE FROM shardhelm.attempts WHERE name_hash = $1;

-- name: DeleteExpiredAttempts :exec
DELETE FROM shardhelm.attempts WHERE expires_at <= now();
