package change

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// impliedNotNulls returns the actions for columns that a new primary key has made NOT NULL.
func (a *alteration) impliedNotNulls() []string {
	if len(a.after) == 0 {
		return nil
	}
	var actions []string
	for _, c := range a.after[0].Def.Constraints {
		for _, name := range c.Columns {
			if former, _ := a.before[0].Def.Column(name); c.Kind == catalog.PrimaryKey && (!former.NotNull || a.cmd.Does(script.AddColumn, name)) {
				actions = append(actions, ddl.SetNotNull(name, true))
			}
		}
	}
	return actions
}

// validatedNotNulls returns the NOT NULL constraints that the statement has made valid.
func (a *alteration) validatedNotNulls() []catalog.Constraint {
	if len(a.after) == 0 {
		return nil
	}
	return slices.DeleteFunc(a.before[0].Def.UnvalidatedNotNulls(), func(c catalog.Constraint) bool { return !a.after[0].HasValidNotNull(c.Name) })
}

// addValidatedNotNulls returns the statements that give a router the constraints that it could not have while old rows might break them.
func (a *alteration) addValidatedNotNulls() []string {
	validated := a.validatedNotNulls()
	var actions []string
	for _, c := range validated {
		actions = append(actions, ddl.AddValidNotNull(c))
	}
	return append(ddl.Alter(a.table.Name, false, actions...), ddl.ConstraintComments(a.table.Name, validated)...)
}

// freeConstraintNames makes constraint names available on the shards. A worker with a newer PostgreSQL may have given them to NOT NULL constraints.
func (op *operation) freeConstraintNames(table topology.Table, names ...string) {
	for _, t := range op.withPartitions(table) {
		op.onShards(t, func(index int) []string {
			var statements []string
			for _, name := range names {
				statements = append(statements, ddl.FreeConstraintName(ddl.Shard(t, index), name)...)
			}
			return statements
		})
	}
}
