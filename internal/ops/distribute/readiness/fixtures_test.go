package readiness

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// table returns a table with the columns tenant, id and parent, and a primary key on id alone.
func table(oid uint32, name string) catalog.Table {
	return catalog.Table{
		DescribeTableRow: queries.DescribeTableRow{Kind: catalog.Ordinary, ReplicaIdentity: "d"},
		OID:              oid, Name: sqltext.Name{Schema: "app", Name: name},
		Columns:     []catalog.Column{{Name: "tenant", NotNull: true}, {Name: "id", NotNull: true}, {Name: "parent"}},
		Constraints: []catalog.Constraint{{Name: name + "_pk", Kind: catalog.PrimaryKey, Definition: "PRIMARY KEY (id)", IndexOID: oid + 100}},
		Indexes:     []catalog.Index{{OID: oid + 100, Name: name + "_pk", IsUnique: true, Valid: true, Body: "USING btree (id)", Columns: []string{"id"}}},
	}
}

func byTenant(defs ...catalog.Table) *member {
	m := &member{Member: Member{Name: defs[0].Name, Key: "tenant"}, keyType: shardkey.Integer}
	m.setFamily(defs, 0)
	return m
}

// parentKey returns a foreign key from one member's parent to the other's id.
func parentKey(from, to *member) *foreignKey {
	return &foreignKey{table: from.root(), from: from, to: to, Constraint: catalog.Constraint{
		Name: "fk", Kind: catalog.ForeignKey, Valid: true, Definition: "FOREIGN KEY (parent) REFERENCES t(id)",
		Columns: []string{"parent"}, ClearedColumns: []string{"parent"}, ReferencedColumns: []string{"id"},
		ReferencedSchema: "app", ReferencedName: to.Name.Name, OnDelete: catalog.NoAction, OnUpdate: catalog.NoAction,
	}}
}

func wantText(t *testing.T, name, got, want string) {
	t.Helper()
	if want = strings.TrimSpace(want); got != want {
		t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
	}
}
