package clustermap

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Table is a distributed or a reference table.
type Table struct {
	script.ShardedTable
	// KeyType is empty if a key is rounded before it is stored.
	KeyType shardkey.Type
	// Workers holds the worker of each shard, and Schemas the quoted name of its schema. A reference table has one schema.
	Workers []topology.NodeID
	Schemas []string

	version string
	// root is the ID of the table that it is a partition of at any depth, or else its own.
	root int32
}

// Relation is what a name means to a client's session. It is the answer of shardhelm_gateway.inspect.
type Relation struct {
	OID        uint32   `json:"oid"`
	Version    string   `json:"version"`
	Privileges []string `json:"privileges"`
}

// triggerEvents holds the bit that pg_trigger.tgtype has for each kind of write.
var triggerEvents = map[script.Verb]int{script.Insert: 4, script.Delete: 8, script.Update: 16}

func (c *Catalog) loadTables(ctx context.Context, q *queries.Queries) error {
	rows, err := q.ListShardedTables(ctx)
	if err != nil {
		return err
	}
	c.tables, c.shardedNames = make(map[uint32]*Table, len(rows)), map[string]bool{}
	byID := make(map[int32]queries.ListShardedTablesRow, len(rows))
	for _, row := range rows {
		c.tables[row.OID], byID[row.ID] = newTable(row), row
		c.shardedNames[row.Name] = c.shardedNames[row.Name] || row.GroupID != 0
	}
	for _, row := range rows {
		table := c.tables[row.OID]
		var triggers []struct {
			Name string `json:"name"`
			Type int    `json:"type"`
		}
		if err := errors.Join(json.Unmarshal(row.Triggers, &triggers), json.Unmarshal(row.Columns, &table.Columns)); err != nil && row.Columns != nil {
			return err
		}
		// A partition's trigger also fires for a write to the tables above it, and an UPDATE of those may delete and insert.
		for above, found := row, true; found; above, found = byID[above.ParentID] {
			table.root = above.ID
			for _, trigger := range triggers {
				for verb, bit := range triggerEvents {
					if trigger.Type&bit != 0 || verb == script.Update && above.ID != row.ID {
						c.tables[above.OID].Triggers[verb] = trigger.Name
					}
				}
			}
		}
	}
	return nil
}

func newTable(row queries.ListShardedTablesRow) *Table {
	t := &Table{version: row.Version, ShardedTable: script.ShardedTable{
		Name: sqltext.Name{Schema: row.Schema, Name: row.Name}, Group: row.GroupID, Key: row.KeyColumn,
		Triggers: map[script.Verb]string{}, HasPoliciesOrRules: row.HasPoliciesOrRules, HasOwnCasts: row.HasOwnCasts,
	}}
	t.KeyType, _ = shardkey.TypeOf(row.KeyType)
	placed := topology.Table{Name: t.Name, SchemaID: row.SchemaID, GroupID: row.GroupID}
	for index := range max(1, len(row.Workers)) {
		t.Schemas = append(t.Schemas, sqltext.Ident(ddl.Shard(placed, index).Schema))
	}
	for _, worker := range row.Workers {
		t.Workers = append(t.Workers, topology.NodeID(worker))
	}
	return t
}

// Table returns nil for a relation that is not sharded.
func (c *Catalog) Table(relation Relation) *Table { return c.tables[relation.OID] }

// MayBeDistributed reports whether a distributed table in any schema has one of the names.
func (c *Catalog) MayBeDistributed(names []sqltext.Name) bool {
	return slices.ContainsFunc(names, func(name sqltext.Name) bool { return c.shardedNames[name.Name] })
}

// Confirms reports whether the catalog has each relation as it is now.
func (c *Catalog) Confirms(relations []Relation) bool {
	return !slices.ContainsFunc(relations, func(r Relation) bool {
		known := c.tables[r.OID]
		return known == nil && r.Version != "" || known != nil && known.version != r.Version
	})
}
