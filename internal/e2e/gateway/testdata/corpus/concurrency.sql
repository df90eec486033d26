-- The second update of a row waits, and then builds on the first.
BEGIN;
UPDATE accounts SET n = n + 1 WHERE k = 1 AND id = 1;
-- session: 2
-- blocks
UPDATE accounts SET n = n + 1 WHERE k = 1 AND id = 1 RETURNING n;
-- session: 1
COMMIT;
-- resumes: 2

-- Each statement sees what has been committed before it.
BEGIN;
SELECT sum(n) FROM accounts;
-- session: 2
UPDATE accounts SET n = n + 1;
-- session: 1
SELECT sum(n) FROM accounts;
UPDATE accounts SET note = 'mine' WHERE id = 2;
-- session: 2
UPDATE accounts SET n = n + 1 WHERE id = 1;
-- session: 1
SELECT sum(n) FROM accounts;
COMMIT;

-- An update of a parent does not wait for an insert of its child.
BEGIN;
INSERT INTO entries (k, account) VALUES (2, 1);
-- session: 2
BEGIN;
INSERT INTO entries (k, account) VALUES (2, 1);
SELECT bump(2);
-- session: 1
-- blocks
UPDATE accounts SET n = n + 1, at = at + (now() - now()) WHERE k = 2 AND id = 1;
-- session: 2
COMMIT;
-- resumes: 1
-- session: 1
COMMIT;

-- A row lock is as strong as it was asked to be.
BEGIN;
SELECT id FROM accounts WHERE k = 3 AND id = 1 FOR NO KEY UPDATE;
SELECT id FROM accounts WHERE k = 4 AND id = 1 FOR KEY SHARE;
SELECT id FROM accounts WHERE k = 5 AND id = 1 FOR UPDATE;
-- session: 2
INSERT INTO entries (k, account) VALUES (3, 1);
UPDATE accounts SET n = 0 WHERE k = 4 AND id = 1;
-- blocks
INSERT INTO entries (k, account) VALUES (5, 1);
-- session: 1
COMMIT;
-- resumes: 2

-- So is one within a function.
BEGIN;
SELECT hold_event(2);
-- session: 2
-- blocks
SELECT n FROM events WHERE k = 2 FOR KEY SHARE;
-- session: 1
COMMIT;
-- resumes: 2

-- An upsert waits for an insert of its row.
BEGIN;
INSERT INTO accounts (k, id, n) VALUES (7, 1, 1);
-- session: 2
-- blocks
INSERT INTO accounts AS a (k, id, n) VALUES (7, 1, 1) ON CONFLICT (k, id) DO UPDATE SET n = a.n + 1 RETURNING n;
-- session: 1
COMMIT;
-- resumes: 2

-- Whoever gets a lock on the coordinator next sees the rows on the workers.
BEGIN;
SELECT pg_advisory_xact_lock(1);
UPDATE accounts SET n = n + 1;
-- session: 2
BEGIN;
SELECT sum(n) FROM accounts;
-- blocks
SELECT pg_advisory_xact_lock(1);
-- session: 1
COMMIT;
-- resumes: 2
-- session: 2
SELECT sum(n) FROM accounts;
COMMIT;

-- Two writes to a reference table's row follow each other.
BEGIN;
SELECT count(*) FROM accounts;
-- session: 1
BEGIN;
UPDATE plans SET price = price + 1;
-- session: 2
-- blocks
UPDATE plans SET price = price + 1;
-- session: 1
COMMIT;
-- resumes: 2
-- session: 2
COMMIT;
