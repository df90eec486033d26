package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// comment stays on the coordinator. The template keeps the comment for a mirror that is made anew, or that the router cannot have.
func (op *operation) comment(ctx context.Context, cmd script.Comment) error {
	target := op.names[cmd.Relation]
	if !target.managed() {
		return op.define(ctx)
	}
	defs, err := op.read(ctx, topology.Tables{target.table})
	if err != nil {
		return err
	}
	template := templateName(target)
	statement, onRouter := ddl.Table.SetComment(template, cmd.Text), true
	switch {
	case cmd.Part == script.Column:
		statement = ddl.SetColumnComment(template, cmd.Name, cmd.Text)
	case cmd.Part == script.Constraint && target.table.Reference() && !defs[0].HasConstraint(cmd.Name):
		return op.onOwnTable(ctx)
	case cmd.Part == script.Constraint:
		statement, onRouter = ddl.SetConstraintComment(template, cmd.Name, cmd.Text), defs[0].HasMirror(cmd.Name) || defs[0].HasValidNotNull(cmd.Name)
	case cmd.Index:
		statement, onRouter = ddl.Index.SetComment(template, cmd.Text), defs[0].HasMirror(target.name.Name)
	}
	op.out.rehearsed = true
	if err := op.exec(ctx, statement); err != nil || !onRouter {
		return err
	}
	return op.onRouters(ctx, op.String())
}
