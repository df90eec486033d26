-- A router refuses NOWAIT, so each statement that has it must have gone direct. A key's value hashes as the column's type.
-- refused when routed: NOWAIT
SELECT k, id FROM accounts WHERE k = '3' ORDER BY id FOR SHARE NOWAIT;
-- refused when routed: NOWAIT
SELECT k, id FROM accounts WHERE 4::int8 = k AND (id = 1 AND n > 0) FOR SHARE NOWAIT;
SELECT k, id FROM accounts WHERE k = 3.0 ORDER BY id;
SELECT k, id FROM accounts WHERE k = ' 3' ORDER BY id;
SELECT k, id FROM accounts WHERE k = 2.6::int ORDER BY id;
SELECT k, id FROM accounts WHERE k = NULL;
SELECT k, id FROM accounts WHERE k = 5000000000;
SELECT k, id FROM accounts WHERE k = 1 OR k = 2 ORDER BY 1, 2;
SELECT k, id FROM accounts WHERE k IN (1, 2, 3) ORDER BY 2, 1;
-- parameters: [null]
SELECT count(*) FROM accounts WHERE k = $1;
-- parameters: ["x"]
SELECT count(*) FROM accounts WHERE k = $1;
INSERT INTO accounts (k, id) VALUES (-7, 1);
SELECT k, id FROM accounts WHERE k = -7;
SELECT id FROM accounts WHERE k = 1 AND day = '2024-01-01';
SELECT id FROM accounts WHERE k = 1 AND day = 'no day';

-- Joins and subqueries within a shard, and those that only look so
-- refused when routed: NOWAIT
SELECT a.id, e.amount, p.price FROM accounts a JOIN entries e ON e.k = a.k AND e.account = a.id JOIN plans p ON p.code = a.plan WHERE a.k = 2 FOR UPDATE OF a NOWAIT;
SELECT a.id, (SELECT count(*) FROM entries e WHERE e.k = a.k) FROM accounts a WHERE a.k = 2 ORDER BY 1;
SELECT a.id, (SELECT count(*) FROM entries e WHERE e.account = a.id) FROM accounts a WHERE a.k = 2 ORDER BY 1;
SELECT a.k, a.id, e.amount FROM accounts a LEFT JOIN entries e ON e.k = a.k AND a.k = 2 ORDER BY 1, 2;
SELECT a.k, a.id, e.k FROM accounts a FULL JOIN entries e ON e.k = a.k AND e.k = 2 AND a.k = 2 ORDER BY 1, 2, 3;
SELECT * FROM (SELECT k, id, rank() OVER (ORDER BY k, id) FROM accounts) ranked WHERE k = 3 ORDER BY id;
SELECT * FROM (SELECT k, id FROM accounts ORDER BY k, id LIMIT 3) first WHERE k = 2;
SELECT count(*) FROM accounts WHERE k = 1 AND EXISTS (SELECT FROM entries WHERE k = 2);
SELECT count(*) FROM accounts WHERE k = 1 UNION ALL SELECT count(*) FROM accounts ORDER BY 1;
-- refused when routed: could show it its own writes
UPDATE accounts a SET n = (SELECT sum(o.n) FROM accounts o WHERE o.k = a.k AND o.id <= a.id) WHERE a.k = 2;
-- refused when routed: 0A000
MERGE INTO accounts a USING (VALUES (3, 1, 5), (3, 9, 6)) v (k, id, n) ON a.k = v.k AND a.id = v.id
 WHEN MATCHED THEN UPDATE SET n = a.n + v.n WHEN NOT MATCHED THEN INSERT (k, id, n) VALUES (v.k, v.id, v.n);

-- Without the key
-- refused when routed: NOWAIT
SELECT k, amount FROM entries WHERE id = 4 FOR UPDATE NOWAIT;
-- refused when routed: NOWAIT
SELECT k, amount FROM entries WHERE id IN (404, 405) FOR UPDATE NOWAIT;
SELECT count(*) FROM entries WHERE id = 404;
SELECT k FROM entries WHERE id IN (1, 2, 3, 4) ORDER BY k;
-- parameters: ["{2}"]
UPDATE entries SET amount = 20 WHERE id = ANY ($1) RETURNING k;
BEGIN;
INSERT INTO entries (k, account, amount, place) VALUES (5, 1, 50, 2) RETURNING id;
UPDATE entries SET amount = amount + 1 WHERE id = 7 RETURNING k, amount;
DELETE FROM entries WHERE entries.id = 1;
COMMIT;

-- What comes from the session
INSERT INTO tickets (k, moods) VALUES (1, '{calm}'), (1, DEFAULT) RETURNING id, owner, opened = now();
INSERT INTO tickets (k) VALUES (1), (2), (3) RETURNING id;
INSERT INTO tickets (k, id) VALUES (1, 100);
INSERT INTO entries (k, account, place) VALUES (1, 1, 5);
SELECT currval('entries_id_seq'), lastval();
SET app.tenant = 4;
-- refused when routed: NOWAIT
SELECT id, current_user, current_setting('app.tenant') FROM accounts WHERE k = tenant() ORDER BY id FOR SHARE NOWAIT;
BEGIN;
INSERT INTO tickets (k) VALUES (4);
SELECT opened = now(), opened = 'now' FROM tickets WHERE k = 4;
COMMIT;
-- parameters: ["busy", "{busy,calm}"]
UPDATE tickets SET moods = $2 WHERE k = 4 AND $1::mood > 'calm' RETURNING moods;

SELECT to_jsonb(s) FROM (SELECT id, current_user, current_setting('app.tenant')::int FROM accounts WHERE k = 2 AND id = 1) s;
BEGIN;
SELECT lower('[now,)'::tstzrange) = now(), E'now'::timestamptz = now() FROM accounts WHERE k = 3 AND id = 1;
SELECT use_path('other') FROM accounts WHERE k = 3 AND id = 1;
SELECT n FROM accounts WHERE k = 1 AND id = 1;
ROLLBACK;

-- Constants that no parameter can replace, and columns that are not where they seem
SELECT n FROM events WHERE k = bigint '1' AND day = DATE '2024-01-01';
SELECT (SELECT count(*) FROM plans WHERE price = 0 AND code = plan) FROM accounts WHERE k = 2 GROUP BY (SELECT count(*) FROM plans WHERE price = 0 AND code = plan);
SELECT a.k FROM (VALUES ((ROW(1, 2)).*, 5)) x JOIN accounts a ON a.k = x.column2;
INSERT INTO accounts (id, k, note) VALUES ((ROW(806, 2)).*, '3');

-- Names
SELECT public.accounts.id FROM public.accounts WHERE public.accounts.k = 1 ORDER BY 1;
WITH accounts AS (SELECT 1 AS k, 99 AS n) SELECT n FROM accounts WHERE k = 1;
SELECT n FROM accounts WHERE k = 1 AND id = 1;
SELECT use_path('other');
SELECT n FROM accounts WHERE k = 1 AND id = 1;
RESET search_path;
BEGIN;
SET LOCAL search_path = other;
SELECT n FROM accounts WHERE k = 1 AND id = 1;
COMMIT;
SELECT n FROM accounts WHERE k = 1 AND id = 1;
CREATE TEMP TABLE accounts AS SELECT 1 AS k, 1 AS id, -2 AS n;
SELECT n FROM accounts WHERE k = 1 AND id = 1;
DROP TABLE accounts;
SELECT n FROM accounts WHERE k = 1 AND id = 1;

-- Privileges and triggers
SELECT hint FROM secrets WHERE k = 1;
SELECT secret FROM secrets WHERE k = 1;
DELETE FROM secrets WHERE k = 1;
WITH c AS (SELECT 1) SELECT k FROM (SELECT g.k FROM grades g, c s WHERE k = 1) s FOR UPDATE OF s;
SELECT query_to_xml('SELECT secret FROM secrets', true, true, '') FROM accounts WHERE k = 1 AND id = 1;
UPDATE audited SET n = 5 WHERE k = 1;

-- Both paths on one connection, with settings that a rollback undoes
BEGIN;
SET TimeZone = 'Asia/Tokyo';
UPDATE accounts SET day = at::date WHERE k = 1 AND id = 1 RETURNING at, day;
SAVEPOINT a;
SET DateStyle = German;
SET bytea_output = escape;
SELECT at, day, 'ab'::bytea FROM accounts WHERE k = 1 AND id = 1;
SELECT k, at, day FROM accounts WHERE n < 15 ORDER BY k, id;
UPDATE accounts SET n = 1 / (n - n) WHERE k = 1;
SELECT n FROM accounts WHERE k = 1;
SELECT 1;
ROLLBACK TO a;
SELECT at, day, 'ab'::bytea FROM accounts WHERE k = 1 AND id = 1;
ROLLBACK;
SELECT at, day FROM accounts WHERE k = 1 AND id = 1;
BEGIN READ ONLY;
UPDATE accounts SET n = 1 WHERE k = 1;
ROLLBACK;

-- Transactions that the coordinator hears of late, or never
START TRANSACTION;
UPDATE accounts SET n = 71 WHERE k = 1 AND id = 1;
SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;
COMMIT;
BEGIN;
UPDATE accounts SET n = 72 WHERE k = 1 AND id = 1;
SELECT count(*) FROM accounts WHERE n = 72;
INSERT INTO log VALUES (1, 'both');
UPDATE accounts SET n = -1000 WHERE k = 1 AND id = 1;
COMMIT;
BEGIN;
BEGIN;
UPDATE plans SET price = 1 WHERE code = 'free';
SELECT price FROM accounts JOIN plans ON code = plan WHERE k = 6 AND id = 1;
COMMIT;
BEGIN;
INSERT INTO entries (k, id, account, place) VALUES (1, 100, 1, 1);
COMMIT;
BEGIN;
UPDATE accounts SET n = 1 WHERE k = 1;
UPDATE accounts SET n = 2 WHERE k = 2;
UPDATE accounts SET n = 3 WHERE k = 3;
INSERT INTO entries (k, id, account, place) VALUES (4, 100, 1, 1);
COMMIT;
BEGIN;
UPDATE accounts SET n = 81 WHERE k = 1;
DECLARE held CURSOR WITH HOLD FOR SELECT first_key();
COMMIT;
FETCH held;

-- One row is locked, and a queue hands each row to one consumer.
BEGIN;
-- refused when routed: SKIP LOCKED
SELECT id FROM accounts WHERE k = 5 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
-- session: 2
-- refused when routed: SKIP LOCKED
UPDATE accounts SET note = 'taken' WHERE k = 5 AND id = (SELECT id FROM accounts WHERE k = 5 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id;
-- session: 1
COMMIT;
