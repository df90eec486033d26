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

// Location is an ordinary table on a node.
type Location struct {
	Node topology.NodeID
	Name sqltext.Name
}

// Key is the column by whose hash a table's rows are spread over several places, which are in shard order.
type Key struct {
	Column string
	Type   shardkey.Type
}

// KeyOf returns a distributed table's key, or the zero Key for a reference table.
func KeyOf(t topology.Table) Key { return Key{Column: t.Key, Type: t.KeyType} }

// shardOf returns SQL for the index of the shard that a row belongs to.
func (k Key) shardOf(shards int) string { return k.Type.Expression(sqltext.Ident(k.Column), shards) }

// Origin is where a table's rows are.
type Origin struct {
	// Key is needed if there are several places.
	Key    Key
	Places []Location
}

// At returns the origin of rows that are in one place.
func At(node topology.NodeID, name sqltext.Name) Origin {
	return Origin{Places: []Location{{node, name}}}
}

// Table is rows on their way from any number of sources to any number of targets.
//
// Its rows are counted, shown and verified in parts. A part is one target, or one source where several are merged
// into a single target and each has a cell.
type Table struct {
	// Name is for messages.
	Name string
	// Def is what sources and targets have in common. Targets have no identity, trigger or foreign key.
	Def              catalog.Table
	Sources, Targets []Location
	// SourceKey is needed if there are several sources. Without a TargetKey, every target gets all rows.
	SourceKey, TargetKey Key
	// Cells shows each part on the job's page.
	Cells []jobs.Cell
}

func (t *Table) splits() bool { return t.TargetKey.Column != "" && len(t.Targets) > 1 }
func (t *Table) merges() bool { return len(t.Cells) > len(t.Targets) }

// target returns where one part's rows go.
func (t *Table) target(part int) Location { return t.Targets[min(part, len(t.Targets)-1)] }

func (t *Table) wrapError(nodes cluster.Nodes, part int, err error) error {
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
	return shardkey.NewHasher(s.TargetKey.Type, len(s.Targets), conn.PgConn().ParameterStatus("server_encoding"))
}

// columnIndex returns a column's position among those that are written, or -1.
func (t *Table) columnIndex(name string) int {
	return slices.Index(catalog.ColumnNames(t.Def.StoredColumns()), name)
}
