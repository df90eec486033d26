package rig

// SmallTable creates table t, with 1,000 rows and the key k.
const SmallTable = `CREATE TABLE t (k bigint PRIMARY KEY, v text); INSERT INTO t SELECT n, 'v' FROM generate_series(1, 1000) AS n`

// AdsSchema creates a lookup table, and three tables that belong to a company, with foreign keys and two levels of partitions.
const AdsSchema = `CREATE TABLE kinds (id int PRIMARY KEY, name text UNIQUE);
	CREATE TABLE companies (id int PRIMARY KEY, name text);
	CREATE TABLE ads (company_id int REFERENCES companies ON DELETE CASCADE, id int, kind int REFERENCES kinds, parent int,
		PRIMARY KEY (company_id, id), FOREIGN KEY (company_id, parent) REFERENCES ads);
	CREATE TABLE clicks (company_id int, ad int, at date, n int, PRIMARY KEY (company_id, ad, at),
		FOREIGN KEY (company_id, ad) REFERENCES ads ON DELETE CASCADE) PARTITION BY RANGE (at);
	CREATE TABLE clicks_old PARTITION OF clicks FOR VALUES FROM (MINVALUE) TO ('2025-01-01');
	CREATE TABLE clicks_rest PARTITION OF clicks DEFAULT PARTITION BY LIST (ad);
	CREATE TABLE clicks_first (n int, at date NOT NULL, ad int NOT NULL, company_id int NOT NULL);
	ALTER TABLE clicks_rest ATTACH PARTITION clicks_first FOR VALUES IN (1);
	CREATE TABLE clicks_other PARTITION OF clicks_rest DEFAULT;
	CREATE INDEX ON clicks (n); ALTER TABLE clicks ADD CHECK (n >= 0);
	INSERT INTO kinds VALUES (1, 'text'), (2, 'video'), (3, 'unused');
	INSERT INTO companies SELECT generate_series(1, 12);
	INSERT INTO ads SELECT c, a, a, nullif(a - 1, 0) FROM generate_series(1, 12) c, generate_series(1, 2) a;
	INSERT INTO clicks SELECT company_id, id, at, 0 FROM ads, unnest('{2024-06-01,2025-06-01}'::date[]) at`

// RouterShape is what a client can tell of the tables in some schemas.
const RouterShape = `SELECT c.oid::regclass, c.relkind, pg_get_expr(c.relpartbound, c.oid),
	ARRAY(SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, attgenerated) FROM pg_attribute
		WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY CASE WHEN NOT c.relispartition THEN attnum END, 1),
	ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('p', 'u') ORDER BY 1),
	ARRAY(SELECT tgname FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1),
	has_table_privilege('app', c.oid, 'SELECT'), has_table_privilege('app', c.oid, 'DELETE')
	FROM pg_class c WHERE relkind = 'p' AND relnamespace::regnamespace::text !~ '^shardhelm' ORDER BY c.oid::regclass::text`
