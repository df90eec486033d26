package change

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// namesNotNull reports whether a name is that of a valid NOT NULL constraint, which has one since PostgreSQL 18.
func (d definition) namesNotNull(name string) bool {
	return slices.ContainsFunc(d.Columns, func(c catalog.Column) bool { return c.NotNullName == name })
}

// impliedNotNulls returns the actions for columns that a new primary key has made NOT NULL.
func (a *alteration) impliedNotNulls() []string {
	if len(a.after) == 0 {
		return nil
	}
	var actions []string
	for _, c := range a.after[0].Constraints {
		for _, name := range c.Columns {
			if former, _ := a.before[0].Column(name); c.Kind == catalog.PrimaryKey && (!former.NotNull || a.cmd.Does(script.AddColumn, name)) {
				actions = append(actions, "ALTER "+sqltext.Ident(name)+" SET NOT NULL")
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
	return slices.DeleteFunc(a.before[0].UnvalidatedNotNulls(), func(c catalog.Constraint) bool { return !a.after[0].namesNotNull(c.Name) })
}

// addValidatedNotNulls returns the statements that give a router the constraints that it could not have while old rows might break them.
func (a *alteration) addValidatedNotNulls() []string {
	validated := a.validatedNotNulls()
	for i, c := range validated {
		validated[i].Definition = "NOT NULL " + sqltext.Ident(c.Columns[0])
	}
	return append(ddl.AddConstraints(a.table.Name, validated), ddl.ConstraintComments(a.table.Name, validated)...)
}

// freeNames takes names that constraints are about to get away from the NOT NULL constraints of a newer worker's shards.
func (op *operation) freeNames(table topology.Table, names ...string) {
	for _, t := range op.tree(table) {
		op.onShards(t, func(index int) []string {
			var statements []string
			for _, name := range names {
				statements = append(statements, ddl.FreeConstraintName(ddl.Shard(t, index), name)...)
			}
			return statements
		})
	}
}
