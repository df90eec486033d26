package ddl

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// RetiredShard returns the name that RetireShards gives a shard.
func RetiredShard(t topology.Table, index int) sqltext.Name {
	shard := Shard(t, index)
	return shard.Sibling(sqltext.Suffixed(shard.Name, fmt.Sprintf("_shardhelm_old_%d", t.ID)))
}

// LockShards locks the members' shards with one index in ACCESS EXCLUSIVE mode.
func (f Family) LockShards(index int) []string {
	return f.Roots().ParentsFirst(func(m Member) []string { return LockTables(Shard(m.Table, index)) })
}

// RetireShards renames shards whose rows have moved to another node, and makes them read-only. Dropping them instead would hold the cutover's
// locks while their files are removed.
func (f Family) RetireShards(index int) []string {
	return f.ParentsFirst(func(m Member) []string {
		shard := Shard(m.Table, index)
		return append(append(DropForeignKeys(shard, m.Def), ReadOnly(shard, "Shardhelm has moved its rows to another node")...),
			Table.Rename(shard, RetiredShard(m.Table, index).Name))
	})
}

// DropRetiredShards drops what RetireShards left. The caller must hold the group's advisory lock.
func (f Family) DropRetiredShards(index int) []string {
	return f.ChildrenFirst(func(m Member) []string { return dropShardNamed(m.Table, RetiredShard(m.Table, index)) })
}

// DropForeignKeys drops those of def's foreign keys that a table has not inherited.
func DropForeignKeys(table sqltext.Name, def catalog.Table) []string {
	var actions []string
	for _, key := range def.ForeignKeys() {
		if !key.Inherited {
			actions = append(actions, DropConstraintIfExists(key.Name))
		}
	}
	return Alter(table, false, actions...)
}

// ReplaceViewWithNulls replaces a view's query with one that reads nothing, until ReplaceView restores it.
func ReplaceViewWithNulls(view catalog.View, columns []catalog.Column) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		if values[i] = "NULL::" + c.Type; c.Collation != "" {
			values[i] += " COLLATE " + c.Collation
		}
		values[i] += " AS " + sqltext.Ident(c.Name)
	}
	view.Query = "SELECT " + strings.Join(values, ", ")
	return ReplaceView(view)
}

// DropOldTable drops the table that was kept at a cutover, with its partitions. It has no CASCADE, so that anything built on the table stops it.
func DropOldTable(tables topology.Tables, id int32) []string {
	var partitions, own []string
	for _, t := range tables {
		if t.ParentID == id {
			partitions = append(partitions, DropOldTable(tables, t.ID)...)
		}
		if t.ID == id && t.HasOld() {
			own = []string{
				Table.Drop(t.Old), DropSchemaIfEmpty(OldSchema(t)),
				fmt.Sprintf("UPDATE shardhelm.tables SET old_table = NULL WHERE id = %d", id),
			}
		}
	}
	return append(partitions, own...)
}

// DropRouteSchemas drops those schemas of the members' foreign partitions that are left empty.
func (f Family) DropRouteSchemas() []string {
	return f.Sharded().Leaves().ParentsFirst(func(m Member) []string {
		return append([]string{sqltext.AdvisoryLock(GroupLock(m.GroupID))}, DropRouteSchemas(m.Table)...)
	})
}

// LockTables locks tables in ACCESS EXCLUSIVE mode, one statement for each.
func LockTables(tables ...sqltext.Name) []string {
	statements := make([]string, len(tables))
	for i, name := range tables {
		statements[i] = "LOCK TABLE " + name.String()
	}
	return statements
}
