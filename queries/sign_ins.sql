-- name: InsertSignIn :exec
WITH expired AS (DELETE FROM shardhelm.sign_ins WHERE expires_at < now())
INSERT INTO shardhelm.sign_ins (secret_hash, kind, name, expires_at)
VALUES (@secret_hash, @kind, @name, now() + make_interval(secs => @seconds::float8));

-- name: FindSignIn :one
SELECT name FROM shardhelm.sign_ins WHERE secret_hash = $1 AND kind = $2 AND expires_at > now();

-- name: DeleteSignIn :exec
DELETE FROM shardhelm.sign_ins WHERE secret_hash = $1;
