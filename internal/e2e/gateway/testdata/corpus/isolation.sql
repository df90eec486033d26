BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT sum(n) FROM accounts;
-- session: 2
UPDATE accounts SET n = n + 1;
-- session: 1
SELECT sum(n) FROM accounts;
INSERT INTO accounts (k, id) VALUES (1, 5) ON CONFLICT (k, id) DO UPDATE SET n = 1;
UPDATE accounts SET n = 0 WHERE k = 1 AND id = 1;
ROLLBACK AND CHAIN;
SELECT sum(n) FROM accounts;
-- session: 2
UPDATE accounts SET n = n + 1;
-- session: 1
SELECT sum(n) FROM accounts;
COMMIT;
BEGIN;
SELECT sum(n) FROM accounts;
-- session: 2
UPDATE accounts SET n = n + 1;
-- session: 1
SELECT sum(n) FROM accounts;
COMMIT;
SELECT set_config('default_transaction_isolation', 'repeatable read', false);
BEGIN;
SELECT sum(n) FROM accounts;
-- session: 2
UPDATE accounts SET n = n + 1;
-- session: 1
SELECT sum(n) FROM accounts;
COMMIT;
RESET ALL;

-- The coordinator refuses a serializable transaction after its links have committed.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT sum(n) FROM queue;
-- session: 2
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT sum(n) FROM queue;
UPDATE queue SET n = 1 WHERE id = 2;
-- session: 1
UPDATE queue SET n = 1 WHERE id = 1;
UPDATE accounts SET n = 0;
-- session: 2
COMMIT;
-- session: 1
COMMIT;

-- A timeout counts on the workers too.
BEGIN;
UPDATE accounts SET n = 1 WHERE k = 1 AND id = 1;
-- session: 2
BEGIN;
SET LOCAL lock_timeout = '20ms';
SAVEPOINT s;
-- refused: 55P03
UPDATE accounts SET n = 2 WHERE k = 1 AND id = 1;
ROLLBACK TO s;
UPDATE accounts SET n = 2 WHERE k = 1 AND id = 2;
SET LOCAL lock_timeout = 0;
SET LOCAL statement_timeout = '300ms';
-- refused: 57014
UPDATE accounts SET n = 2 WHERE k = 1 AND id = 1;
ROLLBACK;
-- session: 1
COMMIT;

-- A Bind that is too large to wait for its Execute reaches a worker while the statement is planned.
SELECT count(*) FROM accounts;
BEGIN ISOLATION LEVEL REPEATABLE READ;
-- parameters: ["@large"]
UPDATE accounts SET note = left($1, 1) WHERE k = first_key() AND id = 1;
SELECT sum(n) FROM accounts;
-- session: 2
UPDATE accounts SET n = n + 1 WHERE id = 2;
-- session: 1
SELECT sum(n) FROM accounts;
COMMIT;
