BEGIN;
UPDATE accounts SET n = n + 1;
INSERT INTO log VALUES (1, 'kept');
UPDATE plans SET price = 1;
SELECT sum(n) FROM accounts;
COMMIT;
BEGIN;
UPDATE accounts SET n = 0;
ROLLBACK;
BEGIN;
UPDATE accounts SET n = 0;
SELECT 1 / 0;
SELECT 1;
COMMIT;

-- A commit that one node refuses leaves nothing on the others.
BEGIN;
UPDATE accounts SET n = 0;
INSERT INTO log VALUES (1, 'twice');
COMMIT;
BEGIN;
UPDATE accounts SET n = 0 WHERE k = 1;
INSERT INTO log VALUES (1, 'twice');
COMMIT AND CHAIN;
BEGIN;
UPDATE accounts SET n = 0;
INSERT INTO log VALUES (2, 'lost');
INSERT INTO entries (k, place) VALUES (3, 1);
COMMIT;
INSERT INTO entries (k, place) VALUES (1, 2), (2, 2), (3, 2), (4, 1), (5, 2);
INSERT INTO entries (k, place) VALUES (4, 1);
WITH changed AS (UPDATE accounts SET n = 0 RETURNING 1) INSERT INTO log SELECT 1, 'twice' FROM changed LIMIT 1;
BEGIN;
UPDATE accounts SET n = 0;
DECLARE held CURSOR WITH HOLD FOR SELECT 1 / (id - 1) FROM queue;
COMMIT;

-- A deferred trigger on the coordinator writes on workers.
INSERT INTO postings VALUES (1, 5), (2, 5), (3, 5);
BEGIN; INSERT INTO postings VALUES (4, 1); COMMIT;

-- Savepoints
BEGIN;
SAVEPOINT a;
SELECT count(*) FROM accounts;
SAVEPOINT b;
UPDATE accounts SET n = 1;
SAVEPOINT c;
INSERT INTO accounts (k, id) VALUES (1, 1);
ROLLBACK TO c;
SELECT sum(n) FROM accounts;
ROLLBACK TO a;
SELECT sum(n) FROM accounts;
INSERT INTO accounts (k, id) VALUES (2, 1);
ROLLBACK TO a;
UPDATE accounts SET note = 'after' WHERE id = 2;
RELEASE a;
COMMIT AND CHAIN;
UPDATE accounts SET note = 'chained' WHERE id = 1;
ROLLBACK AND CHAIN;
COMMIT;
COMMIT;
BEGIN READ ONLY;
UPDATE accounts SET n = 0;
ROLLBACK;

-- Cursors
BEGIN;
DECLARE c CURSOR FOR SELECT k, id FROM accounts ORDER BY k, id;
DECLARE h BINARY CURSOR WITH HOLD FOR SELECT k FROM accounts WHERE id = 1 ORDER BY k;
FETCH 2 FROM c;
SELECT count(*) FROM entries;
UPDATE entries SET amount = amount + 1;
FETCH 2 FROM c;
COMMIT;
FETCH 2 FROM h;
CLOSE h;
BEGIN;
SELECT 1 FROM accounts LIMIT 1;
SELECT 1 FROM entries LIMIT 1;
UPDATE entries SET amount = amount + 1;
SELECT 1 FROM accounts LIMIT 1;
COMMIT;

-- What must not be in a transaction block
CALL bump_twice(1);
DO $$ BEGIN PERFORM bump(4); COMMIT; PERFORM bump(5); PERFORM bump(6); INSERT INTO log VALUES (1, 'twice'); END $$;
LOCK queue;
SET LOCAL work_mem = '5MB';
SAVEPOINT outside;
LISTEN news;
BEGIN; NOTIFY news, 'whole'; UPDATE accounts SET n = n + 1; COMMIT;
-- session: owner
VACUUM queue;
CREATE INDEX CONCURRENTLY queue_n ON queue (n);
DROP INDEX CONCURRENTLY queue_n;
