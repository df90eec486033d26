INSERT INTO accounts (k, id) VALUES (1, 1);
INSERT INTO accounts (k, id, n) VALUES (1, 5, NULL);
UPDATE accounts SET n = -500 WHERE k = 2 AND id = 1;
UPDATE accounts SET n = -500, at = now() - now() + at WHERE k = 2 AND id = 1;
UPDATE accounts SET share = n * 20 WHERE k = 2 AND id = 1;
INSERT INTO accounts (k, id, plan) VALUES (1, 5, 'none');
INSERT INTO entries (k, account) VALUES (1, 9);
DELETE FROM accounts WHERE k = 3 AND id = 1;
INSERT INTO events VALUES (1, '2024-01-01', 0);
INSERT INTO "Odd ""Name""" VALUES (1), (1);
SELECT 1 / (n - 10) FROM accounts WHERE k = 1 AND 1 / (n - 10) > 0;
SELECT try_insert(1), try_insert(7), try_insert(2), try_insert(7);
-- The prepared statement that an error has left on a pooled connection is gone for the next session.
-- session: 2
INSERT INTO accounts (k, id) VALUES (1, 1);
-- session: 3
INSERT INTO accounts (k, id) VALUES (1, 1);
-- session: 4
INSERT INTO accounts (k, id) VALUES (1, 6);
SELEC 1;
SELECT 1; SELEC 2;
SELECT 'é'; SELECT nothing FROM accounts;
UPDATE accounts SET n = $1;
;
/* nothing */
