package mover

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Place is an ordinary table on a node.
type Place struct {
	Node topology.NodeID
	Name sqltext.Name
}

// Table is rows on their way from sources to targets.
//
// With a key, the side that has several places is in shard order: one source is
// split over the targets, or the sources are merged into one target. Without
// a key there is one source, and every target gets all its rows.
type Table struct {
	// Name is for messages.
	Name string
	// Def is what sources and targets have in common. Targets have no identity, trigger or foreign key.
	Def              catalog.Table
	Key              string
	KeyType          shardkey.Type
	Sources, Targets []Place
	// Cells shows each part: each place on the side that has more.
	Cells []jobs.Cell
}

func (t *Table) splits() bool { return t.Key != "" && len(t.Targets) > 1 }
func (t *Table) merges() bool { return len(t.Sources) > 1 }

// target returns where one part's rows go.
func (t *Table) target(part int) Place { return t.Targets[min(part, len(t.Targets)-1)] }

// shardOf returns SQL for the part that a row belongs to.
func (t *Table) shardOf() string { return t.KeyType.Expression(sqltext.Ident(t.Key), len(t.Cells)) }

func (t *Table) blame(nodes cluster.Nodes, part int, err error) error {
	return nodes.Get(t.target(part).Node).WrapShard(t.Name, t.Cells[part].Shard, err)
}

// NeedsWholeRows reports whether a table must log each changed row whole while
// it is moved: where its replica identity does not tell rows apart, and where
// an update that takes a row to another shard could leave out a toasted value.
func NeedsWholeRows(def catalog.Table, split bool) bool {
	key, found := def.RowKey()
	constraint, _ := def.ConstraintOf(key)
	logged := found && (key.Name == def.ReplicaIndex || def.ReplicaIdentity == "d" && constraint.Kind == catalog.PrimaryKey)
	return !logged || split && def.Toastable
}

// source is one of a table's sources.
type source struct {
	*Table
	index int
}

func (s source) name() sqltext.Name { return s.Sources[s.index].Name }

// parts returns the parts that the source's rows may go to, as a half-open range.
func (s source) parts() (first, end int) {
	if s.merges() {
		return s.index, s.index + 1
	}
	return 0, len(s.Targets)
}

// hasher returns nil unless the source is split.
func (s source) hasher(conn *cluster.Conn) (*shardkey.Hasher, error) {
	if !s.splits() {
		return nil, nil //nolint:nilnil // no hasher is needed
	}
	return shardkey.NewHasher(s.KeyType, len(s.Targets), conn.PgConn().ParameterStatus("server_encoding"))
}

// columnIndex returns a column's position among those that are written, or -1.
func (t *Table) columnIndex(name string) int {
	return slices.Index(catalog.ColumnNames(t.Def.StoredColumns()), name)
}
