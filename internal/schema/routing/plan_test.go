package routing

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// router has the columns "name[:type[:default]]".
func router(parent int32, columns string) (m ddl.Member) {
	m.Name, m.ParentID, m.Def.Kind = sqltext.Name{Schema: "app", Name: "t"}, parent, catalog.Partitioned
	for column := range strings.FieldsSeq(columns) {
		fields := strings.Split(column+"::", ":")
		m.Def.Columns = append(m.Def.Columns, catalog.Column{Name: fields[0], Type: fields[1], Expression: fields[2]})
	}
	return m
}

func TestAlterColumns(t *testing.T) {
	const recreated = "recreated"
	for _, c := range []struct {
		parent          int32
		have, want, sql string
	}{
		{0, "a b", "a b", ""},
		{0, "a", "a b:text", "ALTER TABLE app.t ADD b text"},
		{0, "x a y", "a", "ALTER TABLE app.t DROP IF EXISTS y CASCADE; ALTER TABLE app.t DROP IF EXISTS x CASCADE"},
		{0, "a b::1", "a::2 b", "ALTER TABLE ONLY app.t ALTER b DROP DEFAULT; ALTER TABLE ONLY app.t ALTER a SET DEFAULT (2)"},
		{0, "a c", "a b c", recreated},
		{0, "b a", "a b", recreated},
		{0, "a:text", "a:date", recreated},
		{1, "b a x", "a b c", ""},
		{1, "a", "a b::1", "ALTER TABLE ONLY app.t ALTER b SET DEFAULT (1)"},
	} {
		have, want, got := router(c.parent, c.have), router(c.parent, c.want), recreated
		if alterable(have, want) {
			var w Work
			w.alterColumns(want, have.Def)
			got = strings.Join(w.All(), "; ")
		}
		if got != c.sql {
			t.Errorf("%q to %q\n got: %s\nwant: %s", c.have, c.want, got, c.sql)
		}
	}
}

func TestWithRemoteNextval(t *testing.T) {
	for expression, want := range map[string]string{
		"now()":                      "now()",
		"nextval('app.s'::regclass)": "shardhelm.next_value('app.s'::text)",
		"(nextval('a'::regclass) + nextval('b'::regclass))": "(shardhelm.next_value('a'::text) + shardhelm.next_value('b'::text))",
	} {
		if got := withRemoteNextval(expression); got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestRelink(t *testing.T) {
	have := []queries.ListLinksRow{{Server: "kept", Options: []string{"host=a", "port=1", "own=1"}, Credentials: []string{"password=x"}}, {Server: "gone"}}
	wanted := []queries.ListLinksRow{
		{Server: "kept", Options: []string{"host=b", "port=1", "dbname=d"}, Credentials: []string{"password=y"}},
		{Server: "added", Options: []string{"host=c"}, Credentials: []string{"password=z"}},
	}
	want := []string{
		"DROP SERVER IF EXISTS gone CASCADE",
		"ALTER SERVER kept OPTIONS (SET host 'b')",
		"ALTER SERVER kept OPTIONS (ADD dbname 'd')",
		"ALTER USER MAPPING FOR PUBLIC SERVER kept OPTIONS (SET password 'y')",
		"CREATE SERVER added FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host 'c')",
		"CREATE USER MAPPING FOR PUBLIC SERVER added OPTIONS (password 'z')",
	}
	if got := relink(have, wanted); !slices.Equal(got, want) {
		t.Errorf("\n got: %q\nwant: %q", got, want)
	}
}
