package ddl

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// statementCases holds, by name, some statements and their expected text, one statement to a line.
type statementCases map[string]struct {
	got  []string
	want string
}

func (cases statementCases) check(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		if got, want := strings.Join(c.got, "\n"), strings.TrimSpace(c.want); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}

func inApp(name string) sqltext.Name { return sqltext.Name{Schema: "app", Name: name} }

// sampleMember returns a table of group 3 with two shards and only its key column.
func sampleMember(id int32, name string) Member {
	return Member{
		Table: topology.Table{ID: id, Name: inApp(name), SchemaID: 1, GroupID: 3, Key: "tenant", KeyType: shardkey.Integer, Shards: 2},
		Def: catalog.Table{
			DescribeTableRow: queries.DescribeTableRow{Owner: "App Owner", AccessMethod: "heap", ReplicaIdentity: "d"},
			Name:             inApp(name), Columns: []catalog.Column{{Name: "tenant", Type: "integer", NotNull: true, Statistics: -1}},
		},
	}
}

// sampleOrders has one of each kind of column, constraint and index.
func sampleOrders() Member {
	m := sampleMember(7, "orders")
	m.Def.Comment, m.Def.Options = "it's sold", []string{"fillfactor=90"}
	m.Def.Columns = append(m.Def.Columns,
		catalog.Column{Name: "id", Type: "bigint", NotNull: true, Identity: "a", Statistics: -1},
		catalog.Column{Name: "n", Type: "integer", Expression: "nextval('app.n'::regclass)", UsesRelation: true, Statistics: -1},
		catalog.Column{Name: "Note", Type: "text", Collation: `"C"`, Expression: "''::text", Storage: "e", Compression: "l", Statistics: 50, Comment: "free"},
		catalog.Column{Name: "twice", Type: "integer", Expression: "n * 2", Generated: "s", Statistics: -1})
	m.Def.Sequences = []catalog.Sequence{{Name: "orders_id_seq", ColumnName: "id", IsIdentity: true, Start: 1, Increment: 1, Min: 1, Max: 99, Cache: 1}}
	m.Def.Constraints = []catalog.Constraint{
		{Name: "pk", Kind: catalog.PrimaryKey, Definition: "PRIMARY KEY (tenant, id) DEFERRABLE", Valid: true, IndexOID: 1, IndexOptions: []string{"fillfactor=80"}},
		{Name: "positive", Kind: catalog.Check, Definition: "CHECK (n > 0)", Valid: true, Comment: "no debts"},
		{Name: "own", Kind: catalog.Check, Definition: "CHECK (n < 9) NO INHERIT", Valid: true, NoInherit: true},
		{Name: "apart", Kind: catalog.Exclusion, Definition: "EXCLUDE USING btree (tenant WITH =)", Valid: true, IndexOID: 2},
	}
	m.Def.Indexes = []catalog.Index{
		{OID: 1, Name: "pk", IsUnique: true, Valid: true, Comment: "the key"},
		{OID: 2, Name: "apart", Valid: true},
		{OID: 3, Name: "by_n", Valid: true, Body: "USING btree (abs(n))", Statistics: []int32{20}, Tablespace: "fast"},
		{OID: 4, Name: "one_n", Valid: true, IsUnique: true, Body: "USING btree (tenant, n)"},
		{OID: 5, Name: "broken", Body: "USING btree (n)"},
	}
	m.Def.Triggers = []catalog.Trigger{{
		Name: "audit", TableText: "app.orders", Firing: "A", Comment: "logs",
		Definition: "CREATE TRIGGER audit AFTER INSERT ON app.orders FOR EACH ROW EXECUTE FUNCTION app.log()",
	}}
	return m
}

// sampleEvents returns a partitioned table, its partition, and the reference table that both point at.
func sampleEvents() Family {
	events, part, kinds := sampleMember(1, "events"), sampleMember(2, "events_1"), sampleMember(3, "kinds")
	key := catalog.Constraint{
		Name: "kind", Kind: catalog.ForeignKey, Valid: true, Definition: "FOREIGN KEY (tenant) REFERENCES app.kinds(tenant)",
		ReferencedSchema: "app", ReferencedName: "kinds", ReferencedText: "app.kinds",
	}
	events.Partitioned, events.Def.PartitionKey, events.Def.Constraints = true, "LIST (tenant)", []catalog.Constraint{key}
	key.Inherited = true
	part.ParentID, part.Def.PartitionBound, part.Def.Constraints = 1, "FOR VALUES IN (1)", []catalog.Constraint{key}
	kinds.GroupID, kinds.Key, kinds.Shards = 0, "", 0
	return Family{events, part, kinds}
}
