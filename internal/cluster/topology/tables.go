package topology

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Table is a table that is distributed or is being distributed.
type Table struct {
	ID       int32
	Name     sqltext.Name
	SchemaID int32
	// GroupID is 0 for a reference table, which has no key and no shards either.
	GroupID int32
	Key     string
	KeyType shardkey.Type
	Shards  int
	// ParentID is the partitioned table that this one is a partition of, or 0.
	ParentID int32
	// Partitioned says that the rows are in this table's partitions, each a Table of its own.
	Partitioned bool
	// JobID is the job that distributes, or distributed, the table.
	JobID int64
	// Router is the router's OID, and 0 before cutover.
	Router uint32
	// Old is the table kept from before cutover, if it still exists.
	Old sqltext.Name
}

// Active reports whether the table has been cut over.
func (t Table) Active() bool { return t.Router != 0 }

// Reference reports whether the table is copied whole to every worker.
func (t Table) Reference() bool { return t.GroupID == 0 }

// HasOld reports whether the table from before cutover is still kept.
func (t Table) HasOld() bool { return t.Old.Name != "" }

// Tables is a list of tables, ordered by name.
type Tables []Table

// LoadTables reads every table in the metadata.
func LoadTables(ctx context.Context, q *queries.Queries) (Tables, error) {
	rows, err := q.ListTables(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the distributed tables: %w", err)
	}
	tables := make(Tables, len(rows))
	for i, row := range rows {
		tables[i] = Table{
			ID:          row.ID,
			Name:        sqltext.Name{Schema: row.SchemaName, Name: row.Name},
			SchemaID:    row.SchemaID,
			GroupID:     row.GroupID,
			Key:         row.KeyColumn,
			KeyType:     shardkey.Type(row.KeyType),
			Shards:      int(row.ShardCount),
			ParentID:    row.ParentID,
			Partitioned: row.Partitioned,
			JobID:       row.JobID,
			Router:      row.RouterOID,
			Old:         sqltext.Name{Schema: row.OldSchema, Name: row.OldName},
		}
	}
	return tables, nil
}

// Find returns the table with the given name.
func (tables Tables) Find(name sqltext.Name) (Table, bool) {
	for _, t := range tables {
		if t.Name == name {
			return t, true
		}
	}
	return Table{}, false
}

// Get returns the table with an ID, or the zero Table.
func (tables Tables) Get(id int32) Table {
	if i := slices.IndexFunc(tables, func(t Table) bool { return t.ID == id }); i >= 0 {
		return tables[i]
	}
	return Table{}
}

// Where returns the tables that satisfy keep.
func (tables Tables) Where(keep func(Table) bool) Tables {
	var kept Tables
	for _, t := range tables {
		if keep(t) {
			kept = append(kept, t)
		}
	}
	return kept
}
