SELECT count(*) FROM ONLY accounts;
SELECT count(*) FROM ONLY (public.accounts) a JOIN ONLY entries e ON (e.k, e.account) = (a.k, a.id);
SELECT count(*) FROM ONLY events;
SELECT count(*) FROM ONLY events_new;
UPDATE ONLY accounts SET n = n + 1 WHERE k = 1;
DELETE FROM ONLY entries WHERE k = 6;
COPY audited TO STDOUT;
DELETE FROM entries WHERE k > 1; DELETE FROM accounts WHERE k > 1 OR id > 1; COPY accounts TO STDOUT WITH (FORMAT csv, HEADER); COPY public.accounts (id, n) TO STDOUT; ROLLBACK;
COPY accounts (nothing) FROM STDIN;
COPY (SELECT k FROM ONLY audited) TO STDOUT;
COPY events TO STDOUT;
COPY queue TO STDOUT;
COPY missing TO STDOUT;
-- data: 7,1,1
-- data: 8,1,2
-- data: 9,1,3
COPY accounts (k, id, n) FROM STDIN (FORMAT csv);

-- A write does not read its own rows.
INSERT INTO accounts (k, id, n) SELECT i % 50 + 10, i, 1 FROM generate_series(1, 3000) i;
INSERT INTO accounts (k, id, n) SELECT k + 1, id + 10000, n FROM accounts WHERE k >= 10;
SELECT count(*) FROM accounts;
DELETE FROM accounts WHERE k >= 10;
INSERT INTO accounts (k, id, n, doc, day, mood, share) SELECT k + 1, id + 100, n, '{}', NULL, 'calm', 5 FROM accounts WHERE k < 3 ORDER BY k, id RETURNING k, id;
-- parameters: ["2020-01-01", "1"]
INSERT INTO accounts (k, id, day) SELECT k + 1, id + 200, $1 FROM accounts WHERE k = $2 ORDER BY id RETURNING k, id, day;
INSERT INTO accounts (k, id) (SELECT k + 1, id + 300 FROM rich WHERE id < 3 UNION ALL VALUES (1, 400)) ON CONFLICT DO NOTHING;
WITH source AS (SELECT k, id FROM accounts WHERE id = 1) INSERT INTO accounts (k, id) SELECT k + 1, 500 FROM source;
INSERT INTO accounts (k, id) VALUES (1, (SELECT max(id) + 1 FROM accounts WHERE k = 1)) RETURNING id;
INSERT INTO accounts (k, id) SELECT 1, max(id) + 1 FROM accounts WHERE k = 1 RETURNING id;
INSERT INTO events SELECT k + 1, day + 400, n FROM events_old;
INSERT INTO audited SELECT * FROM audited ON CONFLICT DO NOTHING;
DELETE FROM accounts WHERE id > 2;
UPDATE accounts SET n = n - (SELECT min(n) FROM accounts) WHERE k < 3 OR n > (SELECT avg(n) FROM accounts);
UPDATE accounts SET note = 'picked' WHERE (k, id) IN (SELECT k, id FROM ONLY accounts ORDER BY n, k, id LIMIT 3);
UPDATE accounts a SET n = totals.sum FROM (SELECT id, sum(n) FROM accounts GROUP BY id) totals WHERE totals.id = a.id;
WITH biggest AS (SELECT max(n) AS n FROM accounts) UPDATE accounts SET n = accounts.n + 1 FROM biggest WHERE accounts.n = biggest.n AND EXISTS (SELECT FROM rich);
UPDATE accounts SET (n, note) = (SELECT count(*), max(note) FROM accounts);
DELETE FROM entries WHERE id = ANY (ARRAY(SELECT max(id) FROM entries)) RETURNING k, (SELECT count(*) FROM entries);
WITH accounts AS (SELECT 1 AS k, 600 AS id) INSERT INTO accounts (k, id) SELECT * FROM accounts;
UPDATE queue SET n = (SELECT count(*) FROM queue q WHERE q.id <= queue.id);
EXPLAIN (COSTS OFF) SELECT 1 FROM ONLY events;
CREATE TEMP TABLE kept AS SELECT * FROM ONLY accounts;
BEGIN; DECLARE c CURSOR FOR SELECT k, id FROM ONLY accounts ORDER BY k, id; FETCH 2 FROM c; COMMIT;

-- refused: could show it its own writes
UPDATE accounts a SET n = (SELECT count(*) FROM accounts o WHERE o.n <= a.n);
-- refused: could show it its own writes
UPDATE accounts a SET n = o.n FROM accounts o WHERE o.k = a.k + 1 AND o.id = a.id;
-- refused: could show it its own writes
WITH added AS (INSERT INTO accounts (k, id) VALUES (1, 700) RETURNING id) SELECT id FROM added UNION ALL SELECT id FROM accounts;
-- refused: could show it its own writes
WITH moved AS (DELETE FROM audited RETURNING *) INSERT INTO audited SELECT k + 1, n FROM moved;
-- refused: could show it its own writes
INSERT INTO audited VALUES (5, (SELECT count(*) FROM audited)), (6, (SELECT count(*) FROM audited));
-- refused: system column ctid
DELETE FROM accounts WHERE ctid IN (SELECT ctid FROM accounts LIMIT 1);
-- refused: system column xmin
SELECT a.xmin FROM accounts a;
-- refused: system column xmax
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1 RETURNING xmax = 0;
-- refused: system column ctid
WITH accounts AS (SELECT ctid FROM accounts) SELECT * FROM accounts;
-- refused: TABLESAMPLE
SELECT count(*) FROM accounts TABLESAMPLE bernoulli (0);
-- refused when routed: SKIP LOCKED and NOWAIT
SELECT id FROM accounts WHERE k = 1 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
-- refused: SKIP LOCKED and NOWAIT
SELECT id FROM rich FOR UPDATE NOWAIT;
PREPARE physical AS SELECT ctid FROM accounts;
-- refused: system column ctid
EXECUTE physical;
SELECT q.id, q.ctid IS NULL FROM queue q JOIN accounts a ON (a.k, a.id) = (q.id, 1) ORDER BY 1 FOR UPDATE OF q SKIP LOCKED;
SELECT count(*) FROM queue TABLESAMPLE bernoulli (0);
SELECT min(n) AS xmin FROM accounts ORDER BY xmin;
-- refused: calls no volatile function
SELECT bump_quietly(1);
PREPARE counted AS SELECT count(*) FROM ONLY accounts;
-- refused: cannot do so within another statement
CREATE TEMP TABLE counts AS EXECUTE counted;
