-- parameters: ["1", "1", "5", "it's \\ é", null, "{a,\"b c\"}", "{\"a\": [1]}", "busy", "2020-02-03 04:05:06.789+02", "50"]
INSERT INTO accounts AS a (k, id) VALUES ($1, $2) ON CONFLICT (k, id) DO UPDATE SET n = a.n + $3, note = $4, email = $5, tags = $6, doc = $7, mood = $8, at = $9, share = $10 RETURNING *;
-- parameters: ["2", "7", "15"]
INSERT INTO accounts AS a (k, id, n) SELECT $1, i, $2 FROM generate_series(1, 3) i ON CONFLICT (k, id) DO UPDATE SET n = $2 * 2 WHERE a.n > $3 RETURNING id, n;
-- parameters: ["1", "x"]
INSERT INTO accounts (k, id) VALUES ($1, 1) ON CONFLICT (k, id) DO UPDATE SET note = $2 || '''); DELETE FROM accounts; --' RETURNING note;
-- parameters: ["');  DELETE FROM accounts; --"]
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = $1 RETURNING note;
-- parameters: [""]
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = $1 RETURNING note;
PREPARE save (int, text) AS INSERT INTO accounts AS a (k, id) VALUES ($1, 1) ON CONFLICT (k, id) DO UPDATE SET note = $2, n = a.n + $1 RETURNING n, note;
EXECUTE save (3, 'first');
EXECUTE save (1 + 2, NULL);
BEGIN; EXECUTE save (30, 'new'); EXECUTE save (30, 'again'); COMMIT;
DEALLOCATE save;
EXECUTE save (3, 'gone');

-- What only the client's session knows
BEGIN;
SET LOCAL app.tenant = '42';
INSERT INTO accounts (k, id) VALUES (4, 1) ON CONFLICT (k, id) DO UPDATE SET at = now(), n = tenant(), note = current_user || current_setting('app.tenant') RETURNING at = now(), n, note;
INSERT INTO accounts (k, id) VALUES (4, 1) ON CONFLICT (k, id) DO UPDATE SET at = CURRENT_TIMESTAMP(2) + interval '1 day', day = current_date
 RETURNING at = CURRENT_TIMESTAMP(2) + interval '1 day', day = current_date;
ROLLBACK;
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'ISO, DMY';
SET IntervalStyle = 'iso_8601';
INSERT INTO accounts AS a (k, id) VALUES (5, 1) ON CONFLICT (k, id) DO UPDATE SET day = a.at::date, note = to_char(a.at, 'HH24') || interval '1 hour', at = '03/04/2020 10:00' RETURNING day, note, at;
BEGIN;
SAVEPOINT s;
INSERT INTO accounts AS a (k, id) VALUES (6, 1) ON CONFLICT (k, id) DO UPDATE SET day = a.at::date RETURNING day;
ROLLBACK TO s;
INSERT INTO accounts AS a (k, id) VALUES (6, 1) ON CONFLICT (k, id) DO UPDATE SET day = date_trunc('day', a.at AT TIME ZONE 'UTC'), note = a.at::text RETURNING day, note;
SELECT at FROM accounts WHERE k = 6 AND at = '2024-06-02 08:30' ORDER BY id;
COMMIT;
SET DateStyle = 'German';
-- refused when routed: DateStyle other than ISO
INSERT INTO accounts (k, id) VALUES (5, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1;
RESET ALL;

-- Without citext's schema on the path, = compares as text.
SET search_path = pg_catalog;
INSERT INTO public.accounts AS a (k, id, email) VALUES (2, 1, 'user1@EXAMPLE.com') ON CONFLICT (k, id) DO UPDATE SET n = 0 WHERE a.email = excluded.email;
RESET search_path;

-- These two bytes are two characters in LATIN1.
SET client_encoding = 'LATIN1';
INSERT INTO accounts (k, id, note) VALUES (3, 2, 'é') ON CONFLICT (k, id) DO UPDATE SET note = excluded.note RETURNING note, length(note);
-- parameters: ["é"]
INSERT INTO accounts (k, id) VALUES (4, 2) ON CONFLICT (k, id) DO UPDATE SET note = $1 RETURNING note, length(note);
-- refused: characters outside ASCII
INSERT INTO accounts (k, id) VALUES (4, 2) ON CONFLICT (k, id) DO UPDATE SET note = 'é';
RESET client_encoding;
