package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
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
	template, name := templateName(target).String(), sqltext.Ident(cmd.Name)
	object, onRouter := "TABLE "+template, true
	switch {
	case cmd.Part == script.Column:
		object = "COLUMN " + template + "." + name
	case cmd.Part == script.Constraint && target.table.Reference() && !defs[0].hasConstraint(cmd.Name):
		return op.onOwnTable(ctx)
	case cmd.Part == script.Constraint:
		object, onRouter = "CONSTRAINT "+name+" ON "+template, defs[0].mirrored(cmd.Name) || defs[0].namesNotNull(cmd.Name)
	case cmd.Index:
		object, onRouter = "INDEX "+template, defs[0].mirrored(target.name.Name)
	}
	op.out.rehearsed = true
	if err := op.exec(ctx, "COMMENT ON "+object+" IS "+sqltext.Literal(cmd.Text)); err != nil || !onRouter {
		return err
	}
	return op.onRouters(ctx, op.String())
}
