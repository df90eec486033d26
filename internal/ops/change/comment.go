package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// comment runs COMMENT on the coordinator only. The template stores the comment too, because a mirror may be created again from the
// template, and some objects have no mirror.
func (op *operation) comment(ctx context.Context, cmd script.Comment) error {
	target := op.names[cmd.Relation]
	if !target.managed() {
		return op.runOnCoordinator(ctx)
	}
	defs, err := op.readTemplates(ctx, topology.Tables{target.table})
	if err != nil {
		return err
	}
	template := templateName(target)
	statement, onRouter := ddl.Table.SetComment(template, cmd.Text), true
	switch {
	case cmd.Part == script.Column:
		statement = ddl.SetColumnComment(template, cmd.Name, cmd.Text)
	case cmd.Part == script.Constraint && target.table.Reference() && !defs[0].HasConstraint(cmd.Name):
		return op.onReferenceTable(ctx)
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
