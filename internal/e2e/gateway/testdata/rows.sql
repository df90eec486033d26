TRUNCATE entries, accounts, events, audited, secrets, "Odd ""Name""", log, queue, postings RESTART IDENTITY;
DELETE FROM plans;
INSERT INTO plans VALUES ('free', 0), ('team', 49);
INSERT INTO accounts (k, id, n, plan, email, at) SELECT k, id, 10 * id, 'free', 'User' || id || '@example.com', '2024-06-01 23:30+00' FROM generate_series(1, 6) k, generate_series(1, 2) id;
INSERT INTO entries (k, account, amount, place) SELECT k, 1, k, 1 FROM generate_series(1, 6) k;
INSERT INTO events VALUES (1, '2024-01-01', 1), (1, '2025-01-01', 1), (2, '2025-01-01', 1);
INSERT INTO audited VALUES (1, 0);
INSERT INTO secrets VALUES (1, 'a hint', 'the secret');
INSERT INTO queue VALUES (1, 0), (2, 0);
