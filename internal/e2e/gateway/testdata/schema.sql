CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('calm', 'busy');
CREATE DOMAIN percent AS int CHECK (VALUE BETWEEN 0 AND 100);
CREATE FUNCTION doubled(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 2 * $1;

-- The reference table.
CREATE TABLE plans (code text PRIMARY KEY, price int NOT NULL);

-- The distributed tables.
CREATE TABLE accounts (
    k int, id int, n int NOT NULL DEFAULT 0 CONSTRAINT not_overdrawn CHECK (n >= -100), note text DEFAULT 'new', plan text REFERENCES plans,
    email citext, mood mood, share percent, tags text[], doc jsonb, at timestamptz, day date, twice int GENERATED ALWAYS AS (doubled(n)) STORED,
    PRIMARY KEY (k, id), UNIQUE (k, email));
CREATE UNIQUE INDEX one_busy ON accounts (k, lower(note)) WHERE mood = 'busy';
CREATE TABLE entries (
    k int, id bigserial, account int, amount int, place int, PRIMARY KEY (k, id),
    CONSTRAINT of_account FOREIGN KEY (k, account) REFERENCES accounts DEFERRABLE,
    CONSTRAINT one_place UNIQUE (k, place) DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE events (k int, day date, n int, CONSTRAINT events_key PRIMARY KEY (k, day)) PARTITION BY RANGE (day);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
CREATE TABLE events_new PARTITION OF events FOR VALUES FROM ('2025-01-01') TO (MAXVALUE);
CREATE TABLE audited (k int PRIMARY KEY, n int);
CREATE TABLE secrets (k int PRIMARY KEY, hint text, secret text);
REVOKE ALL ON secrets FROM app;
GRANT SELECT (k, hint), INSERT, UPDATE (hint) ON secrets TO app;
CREATE TABLE "Odd ""Name""" ("K" int PRIMARY KEY, "ON CONFLICT DO NOTHING" text, "é(" int);

CREATE TABLE notes (k int, id int, account int, PRIMARY KEY (k, id), FOREIGN KEY (k, account) REFERENCES accounts ON DELETE CASCADE);

CREATE TABLE tickets (
    k int, id int GENERATED ALWAYS AS IDENTITY, moods mood[], owner name DEFAULT current_user, opened timestamptz DEFAULT now(), PRIMARY KEY (k, id));

CREATE TABLE grades (k int);
REVOKE INSERT, UPDATE, DELETE ON grades FROM app;

-- The local tables.
CREATE TABLE log (id int CONSTRAINT once UNIQUE DEFERRABLE INITIALLY DEFERRED, line text);
CREATE TABLE queue (id int PRIMARY KEY, n int);
CREATE TABLE postings (k int, amount int);

CREATE SCHEMA other;
GRANT USAGE ON SCHEMA other TO PUBLIC;
CREATE TABLE other.accounts AS SELECT 1 AS k, 1 AS id, -1 AS n;
GRANT SELECT ON other.accounts TO PUBLIC;

CREATE VIEW rich AS SELECT k, id, n FROM accounts WHERE n > 15;
CREATE FUNCTION write_log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log (line) VALUES (TG_OP); RETURN NEW; END $$;
CREATE TRIGGER logged AFTER UPDATE ON audited FOR EACH ROW EXECUTE FUNCTION write_log();
CREATE FUNCTION post() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN UPDATE accounts SET n = n + NEW.amount WHERE k = NEW.k AND id = 1; RAISE NOTICE 'posted %', NEW.amount; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER posted AFTER INSERT ON postings INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION post();
CREATE FUNCTION bump(key int) RETURNS int LANGUAGE plpgsql AS $$
    DECLARE result int; BEGIN UPDATE accounts SET n = n + 1, at = now() - now() + at WHERE k = key AND id = 1 RETURNING n INTO result; RETURN result; END $$;
CREATE FUNCTION bump_quietly(key int) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN bump(key); END $$;
CREATE FUNCTION try_insert(key int) RETURNS text LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO accounts (k, id) VALUES (key, 1); RETURN 'inserted'; EXCEPTION WHEN unique_violation THEN RETURN 'exists'; END $$;
CREATE FUNCTION tenant() RETURNS int LANGUAGE sql STABLE AS $$ SELECT current_setting('app.tenant')::int $$;
CREATE FUNCTION add_event(key int) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO events VALUES (key, '2024-01-01', 0) ON CONFLICT DO NOTHING; RETURN key; END $$;
CREATE PROCEDURE bump_twice(key int) LANGUAGE plpgsql AS $$ BEGIN PERFORM bump(key); COMMIT; PERFORM bump(key + 1); ROLLBACK; PERFORM bump(key + 2); END $$;
CREATE VIEW all_audited AS SELECT * FROM audited;
CREATE FUNCTION add_audited(key int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO all_audited VALUES (key, 0) ON CONFLICT DO NOTHING; RETURN key; END $$;
CREATE FUNCTION first_key() RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT min(k) FROM accounts); END $$;
CREATE FUNCTION hold_event(key int) RETURNS int LANGUAGE sql AS $$ SELECT n FROM events WHERE k = key FOR UPDATE $$;
CREATE FUNCTION use_path(path text) RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN set_config('search_path', path, false); END $$;
