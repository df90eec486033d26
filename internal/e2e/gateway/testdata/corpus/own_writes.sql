-- A nested loop scans the target again, and a shard has more rows than one FETCH brings.
INSERT INTO accounts (k, id) SELECT 9, generate_series(1, 1200);
SET enable_material = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
UPDATE accounts SET n = n + 1 FROM (VALUES (1, 5), (3, 8), (2, 1100), (4, 4)) v (a, b) WHERE k = 9 AND id BETWEEN a AND b AND (id < 10 OR id > 1090) AND b > a + 1;
SELECT n, count(*) FROM accounts WHERE k = 9 GROUP BY 1 ORDER BY 1;
RESET ALL;
DELETE FROM accounts WHERE k = 9;

-- A statement does not see what its DELETE cascades to.
-- refused: could show it its own writes
WITH gone AS (DELETE FROM accounts WHERE id = 2 RETURNING k) INSERT INTO log SELECT k, notes.id::text FROM gone JOIN notes USING (k);
DELETE FROM accounts a WHERE id = 2 AND NOT EXISTS (SELECT FROM notes n WHERE n.k = a.k);
DELETE FROM accounts WHERE id = 2 RETURNING (SELECT count(*) FROM notes);
