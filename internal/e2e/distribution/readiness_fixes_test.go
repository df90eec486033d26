package distribution

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// singleTenantSchema is what an application looks like before anyone thought of sharding it.
const singleTenantSchema = `
	CREATE TABLE countries (code text PRIMARY KEY);
	CREATE TABLE tenants (id int PRIMARY KEY);
	CREATE TABLE users (
		id int PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants ON UPDATE CASCADE, email text NOT NULL,
		boss int REFERENCES users MATCH FULL ON DELETE SET NULL, country text REFERENCES countries,
		CONSTRAINT "one (rank)" UNIQUE (boss, email) INCLUDE (country) WITH (fillfactor = 80) DEFERRABLE INITIALLY DEFERRED);
	CREATE UNIQUE INDEX users_email ON users (lower(email || ')')) WHERE email <> '';
	COMMENT ON CONSTRAINT users_pkey ON users IS 'It''s the key';
	CREATE TABLE posts (id int, day date, tenant_id int, author int REFERENCES users ON DELETE CASCADE, PRIMARY KEY (id, day))
		PARTITION BY RANGE (day);
	CREATE TABLE posts_old PARTITION OF posts FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
	CREATE TABLE posts_new PARTITION OF posts DEFAULT PARTITION BY RANGE (id);
	CREATE TABLE posts_new_all PARTITION OF posts_new DEFAULT;
	CREATE UNIQUE INDEX ON posts (day, id, author);
	CREATE TABLE likes (tenant_id int NOT NULL, post int, day date, FOREIGN KEY (post, day) REFERENCES posts);
	CREATE TABLE audit (user_id int REFERENCES users);
	INSERT INTO countries VALUES ('is');
	INSERT INTO tenants SELECT generate_series(1, 8);
	INSERT INTO users SELECT n, 1 + n % 8, n || '@example.com', nullif(greatest(n - 8, 0), 0), 'is' FROM generate_series(1, 32) n;
	INSERT INTO posts SELECT id, date '2019-12-15' + id, tenant_id, id FROM users;
	INSERT INTO likes SELECT tenant_id, id, day FROM posts WHERE id > 1;
	INSERT INTO audit VALUES (1)`

const keysOfUsers = `SELECT conname, pg_get_constraintdef(oid), obj_description(oid) FROM pg_constraint
	WHERE conrelid = 'users'::regclass AND contype <> 'n' ORDER BY conname COLLATE "C"`

func TestFixesLeadToADistributedSchema(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(singleTenantSchema)
	form := rig.MembersForm("tenants/id", "users/tenant_id", "posts/tenant_id", "likes/tenant_id", "countries")
	report := c.Readiness(form)
	rig.WantProblems(t, report, "unique_without_key unique_without_key unique_without_key unique_without_key unique_without_key "+
		"foreign_key foreign_key foreign_key foreign_key")

	c.Change(report.Fixes)
	rig.WantProblems(t, c.Readiness(form), "")
	c.Owner.Want(`one (rank)|UNIQUE (boss, email, tenant_id) INCLUDE (country) DEFERRABLE INITIALLY DEFERRED|NULL
users_boss_fkey|FOREIGN KEY (boss, tenant_id) REFERENCES users(id, tenant_id) ON DELETE SET NULL (boss)|NULL
users_country_fkey|FOREIGN KEY (country) REFERENCES countries(code)|NULL
users_pkey|PRIMARY KEY (id, tenant_id)|It's the key
users_tenant_id_fkey|FOREIGN KEY (tenant_id) REFERENCES tenants(id) ON UPDATE CASCADE|NULL`, keysOfUsers)
	c.Owner.Want("posts_old_day_id_author_idx\nposts_old_pkey", "SELECT indexname FROM pg_indexes WHERE tablename = 'posts_old' ORDER BY 1")

	// Each fix also runs after the others, whichever of them the operator took.
	fixed := c.Owner.Text(keysOfUsers)
	for _, p := range report.Problems {
		c.Change(p.Fix)
	}
	c.Owner.Want(fixed, keysOfUsers)

	c.Succeed("/distributions", form)
	c.App.Exec("DELETE FROM users WHERE id = 1")
	c.App.Want("31|NULL", "SELECT (SELECT count(*) FROM posts), boss FROM users WHERE id = 9")
	for statement, code := range map[string]string{
		"INSERT INTO users VALUES (2, 3, 'again')":            pgerrcode.UniqueViolation,
		"INSERT INTO users VALUES (99, 3, 'new', NULL, 'xx')": pgerrcode.ForeignKeyViolation,
		"INSERT INTO posts VALUES (99, '2021-01-01', 4, 2)":   pgerrcode.ForeignKeyViolation,
		"INSERT INTO likes VALUES (4, 2, '2019-12-17')":       pgerrcode.ForeignKeyViolation,
		"INSERT INTO likes VALUES (3, 2, '2019-12-17')":       "",
	} {
		if err := c.App.Try(statement); pgerr.Code(err) != code {
			t.Errorf("%s: %v, want SQLSTATE %q", statement, err, code)
		}
	}
}

func TestACascadedKeyStaysOnItsShard(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (k int REFERENCES parent ON UPDATE CASCADE);
		INSERT INTO parent VALUES (0); INSERT INTO child VALUES (0)`)
	c.Succeed("/distributions", rig.MembersForm("parent/id", "child/k"))
	var key, refused int
	for next := 1; next <= 20; next++ {
		if err := c.App.Try("UPDATE parent SET id = $1", next); err == nil {
			key = next
		} else if refused++; pgerr.Code(err) != pgerrcode.CheckViolation {
			t.Fatal(err)
		}
		c.App.Want("1", "SELECT count(*) FROM child WHERE k = $1", key)
	}
	if key == 0 || refused == 0 {
		t.Errorf("the last key is %d and %d were refused; want both kinds of update", key, refused)
	}
}

func TestEveryOtherFixRemovesItsProblem(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`
		CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TYPE shape AS (k int);
		CREATE TABLE typed OF shape;
		CREATE TABLE base (k int);
		CREATE UNLOGGED TABLE fleeting () INHERITS (base);
		CREATE TABLE bound (k int, v int);
		ALTER TABLE bound ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE POLICY mine ON bound USING (k = 1);
		CREATE RULE quiet AS ON DELETE TO bound DO INSTEAD NOTHING;
		CREATE CONSTRAINT TRIGGER late AFTER INSERT ON bound FOR EACH ROW EXECUTE FUNCTION nothing();
		CREATE TRIGGER batch AFTER INSERT ON bound REFERENCING NEW TABLE AS added EXECUTE FUNCTION nothing();
		CREATE MATERIALIZED VIEW summary AS SELECT k FROM bound WITH NO DATA;
		CREATE FUNCTION total() RETURNS bigint RETURN (SELECT count(*) FROM bound);
		CREATE FUNCTION first_of(bound) RETURNS int LANGUAGE sql AS 'SELECT $1.k';
		CREATE STATISTICS both_columns ON k, v FROM bound;
		CREATE PUBLICATION feed FOR TABLE bound;
		CREATE TABLE bookings (k int NOT NULL, during int4range, EXCLUDE USING gist (during WITH &&));
		CREATE TABLE sparse (id int PRIMARY KEY, k int);
		INSERT INTO sparse VALUES (1, NULL);
		CREATE TABLE lookup (id int PRIMARY KEY);
		CREATE TABLE moved (k int REFERENCES lookup ON UPDATE CASCADE ON DELETE SET NULL);
		CREATE TABLE audited (k int, kind int REFERENCES lookup ON DELETE CASCADE);
		CREATE TRIGGER log AFTER DELETE ON audited FOR EACH ROW EXECUTE FUNCTION nothing();
		CREATE TABLE elsewhere (id int PRIMARY KEY);
		CREATE TABLE pointing (k int, e int REFERENCES elsewhere)`)
	form := rig.MembersForm("typed/k", "fleeting/k", "bound/k", "bookings/k", "sparse/k", "moved/k", "audited/k", "pointing/k", "lookup")
	report := c.Readiness(form)
	rig.WantProblems(t, report, "typed_table unlogged inheritance row_security transition_table constraint_trigger "+
		"policy statistics sql_function materialized_view sql_function rule publication "+
		"exclusion_without_key unique_without_key foreign_key_action foreign_key_action foreign_key")
	c.Change(report.Fixes)
	rig.WantProblems(t, c.Readiness(form), "")

	c.Succeed("/distributions", form)
	if err := c.App.Try("INSERT INTO sparse VALUES (1, NULL)"); pgerr.Code(err) != pgerrcode.UniqueViolation {
		t.Errorf("a second row with a NULL key: %v", err)
	}
	if err := c.App.Try("INSERT INTO bookings VALUES (1, '[1,5)'), (1, '[4,9)')"); pgerr.Code(err) != pgerrcode.ExclusionViolation {
		t.Errorf("overlapping bookings: %v", err)
	}
}
