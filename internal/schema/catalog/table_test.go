package catalog

import (
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

func orders() Table {
	unique := func(oid uint32, name, column string) Index {
		return Index{OID: oid, Name: name, IsUnique: true, Valid: true, Immediate: true, Columns: []string{column}, Equalities: []string{"="}}
	}
	return Table{
		DescribeTableRow: queries.DescribeTableRow{Schema: "app", Name: "orders", Kind: Ordinary, FileNode: 10, ReplicaIdentity: "d"},
		OID:              10, Name: sqltext.Name{Schema: "app", Name: "orders"},
		Columns:     []Column{{Name: "id", Type: "bigint", NotNull: true, Version: "7"}, {Name: "code", Type: "text", NotNull: true, Version: "8"}},
		Constraints: []Constraint{{Name: "pk", Kind: PrimaryKey, IndexOID: 2}},
		Indexes:     []Index{unique(1, "by_code", "code"), unique(2, "pk", "id")},
		Triggers:    []Trigger{{Name: "audit"}},
		Sequences:   []Sequence{{Name: "orders_id_seq"}},
	}
}

func TestRowKey(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Table)
		want   string
	}{
		"the primary key":            {func(*Table) {}, "pk"},
		"the replica identity first": {func(t *Table) { t.ReplicaIndex = "by_code" }, "by_code"},
		"not deferrable":             {func(t *Table) { t.Indexes[1].Immediate = false }, "by_code"},
		"not partial":                {func(t *Table) { t.Indexes[1].Partial = true }, "by_code"},
		"not invalid":                {func(t *Table) { t.Indexes[1].Valid = false }, "by_code"},
		"not on an expression":       {func(t *Table) { t.Indexes[1].Columns[0] = "" }, "by_code"},
		"not without an = operator":  {func(t *Table) { t.Indexes[1].Equalities[0] = "" }, "by_code"},
		"not generated or nullable":  {func(t *Table) { t.Columns[0].Generated, t.Columns[1].NotNull = "s", false }, ""},
	} {
		table := orders()
		c.change(&table)
		if index, found := table.RowKey(); index.Name != c.want || found != (c.want != "") {
			t.Errorf("%s: got %q, want %q", name, index.Name, c.want)
		}
	}
}

// Jobs store fingerprints. If this hash changes, a job that waits across an upgrade fails as if its table had been altered.
func TestFingerprintIsStable(t *testing.T) {
	const hash = "e8903735eb1051b7d42c0e6c4c88f184567b58777b60114bb4c9f71366bd16bc"
	got := orders().Fingerprint()
	if got.Definition != hash {
		t.Errorf("got\n%s\nwant\n%s", got.Definition, hash)
	}
	if got.Columns != "7 8 " || got.File != 10 {
		t.Errorf("columns %q and file %d", got.Columns, got.File)
	}
}

func TestUnaltered(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Table)
		want   bool
	}{
		"VACUUM FULL":          {func(t *Table) { t.FileNode++ }, true},
		"a grant on a column":  {func(t *Table) { t.Grants, t.Columns[0].Version = []Grant{{ColumnName: "id"}}, "9" }, true},
		"the replica identity": {func(t *Table) { t.ReplicaIdentity = "f" }, true},
		"REINDEX, under way":   {func(t *Table) { t.Indexes = append(t.Indexes, Index{Name: "pk_ccnew"}) }, true},
		"REINDEX, done":        {func(t *Table) { t.Indexes[1].OID, t.Constraints[0].IndexOID = 5, 5; slices.Reverse(t.Indexes) }, true},
		"a rewrite with USING": {func(t *Table) { t.FileNode, t.Columns[0].Version = 11, "9" }, false},
		"another type":         {func(t *Table) { t.Columns[1].Type = "varchar" }, false},
		"a dropped trigger":    {func(t *Table) { t.Triggers = nil }, false},
	} {
		table := orders()
		c.change(&table)
		if got := table.Unaltered(orders().Fingerprint()); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTriggerEvents(t *testing.T) {
	for actions, want := range map[string]Event{"aa": 0, "rr": 0, "ca": OnDelete, "na": OnUpdate, "ad": OnUpdate, "cc": OnDelete | OnUpdate} {
		if got := (Constraint{OnDelete: actions[:1], OnUpdate: actions[1:]}).TriggerEvents(); got != want {
			t.Errorf("%s: got %b, want %b", actions, got, want)
		}
	}
}
