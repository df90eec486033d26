package ddl

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// generatedSQL pairs what a builder returned with the expected statements, which are joined by "; ".
type generatedSQL []struct {
	got  any
	want string
}

func (cases generatedSQL) verify(t *testing.T) {
	t.Helper()
	for _, c := range cases {
		if statements, several := c.got.([]string); several {
			c.got = strings.Join(statements, "; ")
		}
		if c.got != c.want {
			t.Errorf("\n got: %s\nwant: %s", c.got, c.want)
		}
	}
}

func TestLinkStatements(t *testing.T) {
	table := sqltext.Name{Schema: "app", Name: "T"}
	generatedSQL{
		{CreateLink("s", []string{"host=h", "port=1"}, []string{"user=u", "password=a='b"}),
			`CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host 'h', port '1'); ` +
				`CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS ("user" 'u', password 'a=''b')`},
		{AlterServer("s", "SET", "host=h", "port=1"), "ALTER SERVER s OPTIONS (SET host 'h',SET port '1')"},
		{AlterUserMapping("s", "ADD", "password_required=false"), "ALTER USER MAPPING FOR PUBLIC SERVER s OPTIONS (ADD password_required 'false')"},
		{DropLink("s"), "DROP SERVER IF EXISTS s CASCADE"},
		{CreateLinkProbe(2), "CREATE FOREIGN TABLE IF NOT EXISTS shardhelm.link_2 (cluster_id text, node_id integer) SERVER shardhelm_worker_2 " +
			"OPTIONS (schema_name 'shardhelm', table_name 'identity')"},
		{CreateCopyLink(2), "CREATE FOREIGN TABLE shardhelm.copy_link_2 (rel text, former text, latter text) SERVER shardhelm_worker_2 " +
			"OPTIONS (schema_name 'shardhelm', table_name 'copy_changes')"},
		{CreateDrawLink(), "CREATE FOREIGN TABLE IF NOT EXISTS shardhelm.draw_link (name text, value bigint) SERVER shardhelm_worker_0 OPTIONS (table_name 'draws')"},
		{CreateInterimTable(table, catalog.Table{Columns: []catalog.Column{{Name: "a", Type: "text"}}}), `CREATE FOREIGN TABLE app."T" (a text) SERVER shardhelm_worker_0`},
		{LockInterimTable(table), `ALTER TABLE app."T" OWNER TO CURRENT_USER`},
	}.verify(t)
}

func TestLinkRoleStatements(t *testing.T) {
	const grants = `GRANT r TO c; GRANT CONNECT ON DATABASE "D" TO r; ` +
		"GRANT USAGE ON SCHEMA shardhelm TO r; GRANT SELECT ON shardhelm.identity TO r; "
	generatedSQL{
		{CreateLinkRole(2, "D", "r", "c", false), "CREATE ROLE r; " + grants + "GRANT INSERT ON shardhelm.copy_changes TO r"},
		{CreateLinkRole(topology.CoordinatorID, "D", "r", "c", true), grants + "GRANT INSERT, SELECT ON shardhelm.draws TO r"},
		{CreateInterimRole("i", "r", "c"), "CREATE ROLE i; GRANT r TO i; GRANT i TO c; ALTER ROLE i SET role = 'r'"},
		{AllowLogin("r", "it's"), "ALTER ROLE r LOGIN PASSWORD 'it''s'"},
		{DropRole("r"), "DROP OWNED BY r; DROP ROLE r"},
		{GrantTableUse(sqltext.Name{Schema: "S", Name: "t"}, []string{"SELECT", "INSERT"}, "r"), `GRANT USAGE ON SCHEMA "S" TO r; GRANT SELECT, INSERT ON "S".t TO r`},
		{CreateLoginRole("R"), `CREATE ROLE "R" LOGIN`},
		{AllowCreateRole("R"), `ALTER ROLE "R" CREATEROLE`},
		{AllowCreateSchema("D", "R"), `GRANT CREATE ON DATABASE "D" TO "R"`},
		{AllowCreateIn("S", "R"), `GRANT CREATE ON SCHEMA "S" TO "R"`},
		{AllowWrapper("r", false), "GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO r"},
		{AllowWrapper("r", true), "CREATE EXTENSION postgres_fdw;\nGRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO r"},
	}.verify(t)
}
