-- name: InsertAccount :execrows
INSERT INTO shardhelm.accounts (name, role, password_hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING;

-- name: UpsertAdmin :exec
INSERT INTO shardhelm.accounts (name, role, password_hash) VALUES ($1, 'admin', '')
ON CONFLICT (name) DO UPDATE SET role = 'admin', subject = NULL;

-- name: ListAccounts :many
SELECT name, role, (password_hash <> '')::bool AS has_password, (subject IS NOT NULL)::bool AS single_sign_on, created_at FROM shardhelm.accounts ORDER BY name;

-- name: LockPassword :one
SELECT password_hash FROM shardhelm.accounts WHERE name = $1 FOR SHARE;

-- name: LockAdmins :many
-- Leaves out the admins from single sign-on, who cannot get in while their provider is down.
SELECT name FROM shardhelm.accounts WHERE role = 'admin' AND subject IS NULL ORDER BY created_at, name FOR NO KEY UPDATE;

-- name: SetAccountRole :execrows
UPDATE shardhelm.accounts SET role = $2 WHERE name = $1;

-- name: SetAccountPassword :execrows
UPDATE shardhelm.accounts SET password_hash = $2 WHERE name = $1;

-- name: DeleteAccount :execrows
DELETE FROM shardhelm.accounts WHERE name = $1;

-- name: LockAccountOfSubject :one
SELECT name, role FROM shardhelm.accounts WHERE subject = @subject::text FOR UPDATE;

-- name: InsertAccountOfSubject :execrows
INSERT INTO shardhelm.accounts (name, role, password_hash, subject) VALUES (@name, @role, '', @subject::text) ON CONFLICT DO NOTHING;
