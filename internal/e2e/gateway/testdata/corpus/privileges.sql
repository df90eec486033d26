-- The role may read k and hint, insert, and update hint. A clause runs on the worker as a role that may do anything.
SELECT secret FROM secrets;
INSERT INTO secrets (k, hint) VALUES (1, 'new hint') ON CONFLICT (k) DO UPDATE SET hint = excluded.hint RETURNING hint;
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = secrets.secret;
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = 'x' WHERE secrets.secret LIKE 'the%';
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET secret = 'mine';
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET (hint, secret) = ('a', 'b');
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = secrets::text;
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = to_jsonb(secrets.*) ->> 'secret';
INSERT INTO secrets AS hint (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = hint.secret;
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = public.secrets.secret;
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) WHERE secret = 'x' DO NOTHING;
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = 'y' RETURNING secret;
COPY secrets TO STDOUT;
COPY secrets (hint) TO STDOUT;
SELECT hint FROM ONLY secrets;
SELECT * FROM ONLY secrets;
INSERT INTO secrets (k, hint) SELECT k + 1, secret FROM secrets;
UPDATE secrets SET hint = (SELECT max(secret) FROM secrets);

-- refused: with a subquery
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = (SELECT max(hint) FROM secrets);
-- refused: with a subquery
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1 WHERE EXISTS (SELECT FROM pg_class);
-- refused: with the function query_to_xml
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = query_to_xml('SELECT 1', true, true, '')::text;
-- refused: with the function pg_catalog.table_to_xml
INSERT INTO accounts AS a (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = pg_catalog.table_to_xml(a.n, true, true, '')::text;
-- refused: with the function ts_rewrite
INSERT INTO accounts AS a (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = ts_rewrite(a.note::tsquery, 'SELECT 1')::text;
-- refused: with the function set_config
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = set_config('a.b', 'c', false);
-- refused: with the function current_setting
INSERT INTO accounts AS a (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = current_setting(a.note);
-- refused: with the function bump
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = bump(2);
-- refused: with the function pg_sleep
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) WHERE pg_sleep(0) IS NULL DO NOTHING;
-- PostgreSQL reads value.name as a call, if there is no such column or field.
-- refused: with a field of a composite value
INSERT INTO accounts AS a (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = (a.note).current_setting;
-- refused: column "to_jsonb"
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = secrets.to_jsonb ->> 'secret';
-- refused: with the type regclass
INSERT INTO accounts AS a (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = a.n::regclass::text;
-- refused: with a value of the type pg_catalog.regclass
INSERT INTO accounts AS a (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1 WHERE to_regclass('pg_class') IS NULL;
-- refused: with an expression of the kind XmlExpr
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = xmlelement(name a)::text;
-- A function that reads tables is evaluated on the coordinator, as the client.
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = has_table_privilege('secrets', 'SELECT')::text RETURNING note;

-- Names, settings and constraints' names reach the worker as text.
INSERT INTO accounts AS "a (k) SELECT 1; --" (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = "a (k) SELECT 1; --".n + 1 RETURNING n;
SET search_path = "'; DELETE FROM accounts; --", public;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 2 /* ; */ RETURNING n;
RESET search_path;
BEGIN;
UPDATE accounts SET n = n + 1;
SET CONSTRAINTS "x', true); DELETE FROM accounts; --" DEFERRED;
ROLLBACK;
SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT 'a\'; COMMIT; --';
-- refused: 42P10
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET note = 'a\' || ' || (SELECT 1) --';
RESET ALL;

-- refused: cannot be changed through a gateway
SET postgres_fdw.application_name = 'mine';
-- refused: cannot be changed through a gateway
SELECT set_config('POSTGRES_FDW.application_name', 'mine', false);
DISCARD ALL;
INSERT INTO accounts (k, id) VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 3;

-- A grant counts at once.
-- session: owner
REVOKE UPDATE (hint) ON secrets FROM app;
-- session: 1
INSERT INTO secrets (k) VALUES (1) ON CONFLICT (k) DO UPDATE SET hint = 'late';
-- session: owner
GRANT UPDATE (hint) ON secrets TO app;
