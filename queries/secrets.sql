-- name: InsertSecret :one
WITH expired AS (DELETE FROM shardhelm.secrets WHERE expires_at < now())
INSERT INTO shardhelm.secrets (hash, kind, account, ceiling, label, expires_at)
VALUES (@hash, @kind, nullif(@account::text, ''), @ceiling, @label, now() + make_interval(secs => nullif(@seconds::float8, 0)))
RETURNING id;

-- name: FindSecret :one
SELECT s.id, s.account, s.label, s.ceiling, coalesce(a.role, s.ceiling)::text AS role,
       coalesce(a.password_hash = '' AND a.subject IS NULL, false)::bool AS lacks_password, (a.subject IS NOT NULL)::bool AS single_sign_on
FROM shardhelm.secrets s LEFT JOIN shardhelm.accounts a ON a.name = s.account
WHERE s.hash = $1 AND s.kind = $2 AND coalesce(s.expires_at > now(), true);

-- name: ListValidSecrets :many
SELECT s.id, s.ceiling, coalesce(a.role, s.ceiling)::text AS role
FROM shardhelm.secrets s LEFT JOIN shardhelm.accounts a ON a.name = s.account
WHERE s.id = ANY(@ids::bigint[]) AND coalesce(s.expires_at > now(), true);

-- name: ListTokens :many
SELECT s.id, a.name AS account, s.label, s.ceiling, a.role, s.created_at, s.expires_at
FROM shardhelm.secrets s JOIN shardhelm.accounts a ON a.name = s.account
WHERE s.kind = 'token' AND coalesce(s.expires_at > now(), true)
ORDER BY s.id;

-- name: DeleteToken :one
DELETE FROM shardhelm.secrets WHERE id = @id AND kind = 'token' AND (@anyones::bool OR account = @account::text)
RETURNING label, coalesce(account, '')::text AS account;

-- name: DeleteSignIn :exec
DELETE FROM shardhelm.secrets WHERE id = $1 AND kind = 'browser';

-- name: DeleteSignIns :exec
DELETE FROM shardhelm.secrets WHERE account = @account::text AND kind <> 'token' AND id <> @spared;
