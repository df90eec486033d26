INSERT INTO accounts (k, id, n) VALUES (1, 1, 5) ON CONFLICT (k, id) DO UPDATE SET n = accounts.n + excluded.n;
INSERT INTO accounts (k, id, n) VALUES (1, 3, 5) ON CONFLICT (k, id) DO UPDATE SET n = accounts.n + excluded.n RETURNING *;
INSERT INTO accounts AS a (k, id, n) VALUES (6, 1, 1), (2, 9, 2), (3, 2, 3), (1, 1, 4) ON CONFLICT (id, k) DO UPDATE SET n = a.n * excluded.n RETURNING k, id, n, twice, note;
INSERT INTO accounts AS a (k, id, n) SELECT i % 7, i / 7, i FROM generate_series(1, 2500) i ON CONFLICT (k, id) DO UPDATE SET n = a.n + 1 WHERE a.n < 15;
DELETE FROM accounts WHERE id > 3;
INSERT INTO accounts (k, id) VALUES (1, 1), (8, 1) ON CONFLICT (k, id) DO NOTHING RETURNING k;
INSERT INTO accounts (k, id) VALUES (1, 1), (9, 1) ON CONFLICT DO NOTHING;
INSERT INTO accounts (k, id) VALUES (2, 1) ON CONFLICT ON CONSTRAINT accounts_pkey DO UPDATE SET (n, note) = (7, 'it''s \ here') RETURNING n, note;
INSERT INTO public.accounts (k, id) VALUES (2, 1) ON CONFLICT (k, id) DO UPDATE SET n = public.accounts.n + 1 -- a comment
 RETURNING accounts.n;
-- Another key than the conflict's is still an error.
INSERT INTO accounts (k, id, email) VALUES (1, 7, 'USER1@example.com') ON CONFLICT (k, id) DO NOTHING;
INSERT INTO accounts AS a (k, id, email) VALUES (1, 7, 'USER1@example.com') ON CONFLICT (k, email)
 DO UPDATE SET note = 'changed' WHERE a.email IS DISTINCT FROM excluded.email RETURNING id;
INSERT INTO accounts AS a (k, id, email) VALUES (1, 7, 'USER1@example.com') ON CONFLICT (k, email) DO UPDATE SET note = 'same' WHERE a.email = excluded.email RETURNING id;
INSERT INTO accounts (k, id, note, mood) VALUES (4, 20, 'A', 'busy');
INSERT INTO accounts (k, id, note, mood) VALUES (4, 21, 'a', 'busy') ON CONFLICT (k, lower(note)) WHERE mood = 'busy' DO UPDATE SET n = 3 RETURNING id;
INSERT INTO accounts (k, id) VALUES (5, 1) ON CONFLICT (k, id) DO UPDATE SET note = 'differs' WHERE accounts.* IS DISTINCT FROM excluded.* RETURNING note;
INSERT INTO accounts AS a (k, id) VALUES (5, 2) ON CONFLICT (k, id) DO UPDATE SET mood = 'calm'::mood, share = 5::percent, tags[2] = 'x', n = doubled(a.n),
 doc = coalesce(a.doc, '{}') || jsonb_build_object('n', CASE WHEN a.n BETWEEN 1 AND 50 THEN greatest(a.n, 3) END), note = concat(a.note, a.n::text, (ARRAY['p', 'q'])[2]) RETURNING *;
WITH saved AS (INSERT INTO accounts (k, id) VALUES (3, 1), (3, 30) ON CONFLICT (k, id) DO UPDATE SET n = 33 RETURNING k, id) INSERT INTO log SELECT id, k::text FROM saved;
WITH a AS (INSERT INTO accounts (k, id) VALUES (3, 1) ON CONFLICT (k, id) DO UPDATE SET n = 34 RETURNING n),
 b AS (INSERT INTO "Odd ""Name""" VALUES (1, 'x', 1) ON CONFLICT ("K") DO NOTHING RETURNING 1) SELECT * FROM a, b;
INSERT INTO "Odd ""Name""" VALUES (1, 'y', 2), (2, 'z', 3) ON CONFLICT ("K") DO UPDATE SET "é(" = "Odd ""Name"""."é(" + 1, "ON CONFLICT DO NOTHING" = 'ü' RETURNING *;
INSERT INTO accounts AS a (k, id, n) SELECT k, id + 1, n FROM accounts WHERE k < 4 AND id < 3 ON CONFLICT (k, id) DO UPDATE SET n = excluded.n;

-- Partitions
INSERT INTO events VALUES (1, '2024-01-01', 5), (1, '2025-01-01', 6), (3, '2025-02-02', 7) ON CONFLICT (k, day) DO UPDATE SET n = events.n + excluded.n RETURNING *;
INSERT INTO events VALUES (2, '2025-01-01', 5) ON CONFLICT ON CONSTRAINT events_key DO UPDATE SET n = events.n + 10;
INSERT INTO events_new VALUES (2, '2025-01-01', 5) ON CONFLICT (k, day) DO UPDATE SET n = events_new.n + 10;

-- Tables that are not sharded have all of PostgreSQL.
INSERT INTO queue VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = (SELECT count(*) FROM plans) RETURNING n, xmax = 0;
INSERT INTO plans VALUES ('team', 1), ('gold', 99) ON CONFLICT (code) DO UPDATE SET price = plans.price + 1;
CREATE TEMP TABLE accounts (k int PRIMARY KEY, n int);
INSERT INTO accounts VALUES (1, 1), (2, 2) ON CONFLICT (k) DO UPDATE SET n = (SELECT 1) RETURNING ctid;
DROP TABLE pg_temp.accounts;

-- Errors
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = -500;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET nothing = 1;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = n + 1;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, n) DO UPDATE SET n = 1;
INSERT INTO accounts (k, id) VALUES (1, 1), (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1;
INSERT INTO missing (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1;
SELECT 1; INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 'x';

-- The marker reaches no other insert.
BEGIN;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 70;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT DO NOTHING;
INSERT INTO accounts (k, id) VALUES (add_event(1), 1) ON CONFLICT (k, id) DO UPDATE SET n = accounts.n + 1 RETURNING n;
COMMIT;
INSERT INTO accounts (k, id) VALUES (2, 1) ON CONFLICT (k, id) DO UPDATE SET n = 80; INSERT INTO accounts (k, id) VALUES (2, 1) ON CONFLICT DO NOTHING;
INSERT INTO audited VALUES (1, 5), (2, 5) ON CONFLICT (k) DO NOTHING;

-- refused: beside the trigger logged
INSERT INTO audited VALUES (1, 5) ON CONFLICT (k) DO UPDATE SET n = 1;
-- refused: beside the function add_event
INSERT INTO events VALUES (add_event(1), '2025-01-01', 0) ON CONFLICT (k, day) DO UPDATE SET n = 9;
-- refused when routed: beside a second write
WITH other AS (INSERT INTO accounts (k, id) VALUES (1, 2) ON CONFLICT DO NOTHING) INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 9;
-- refused: with DEFAULT
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = DEFAULT;
BEGIN;
-- refused: with the function nextval
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = nextval('entries_id_seq');
SELECT 1;
ROLLBACK;
-- refused: with RETURNING old
INSERT INTO accounts AS a (k, id) VALUES (1, 1), (2, 1), (3, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1 RETURNING (SELECT old.n FROM (SELECT 1 AS n) old);
-- refused: beside the function add_audited
INSERT INTO audited VALUES (add_audited(1), 0) ON CONFLICT (k) DO NOTHING;
