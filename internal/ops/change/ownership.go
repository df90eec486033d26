package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// owners tracks table ownership in a rehearsal, to notice a script that replaces another role's table with one that the console's role
// owns.
type owners struct {
	// own holds the tables that the script leaves to the console's role, under their latest names.
	own []sqltext.Name
	// displaced is the first table of another role that it drops or renames.
	displaced sqltext.Name
	role      string
}

// trackOwners records which tables a statement creates, drops or renames. It must be called before the statement is rehearsed.
func (op *operation) trackOwners(ctx context.Context) error {
	o := &op.owners
	disown := func(name sqltext.Name) bool {
		before := len(o.own)
		o.own = slices.DeleteFunc(o.own, func(own sqltext.Name) bool { return own == op.names[name].name })
		return len(o.own) < before
	}
	var created sqltext.Name
	var displaced []sqltext.Name
	switch cmd := op.Command.(type) {
	case script.CreateTable:
		created = cmd.Table
	case script.Query:
		created = cmd.Creates
	case script.AlterTable:
		if slices.ContainsFunc(cmd.Actions, func(a script.Action) bool { return strings.HasPrefix(sqltext.Fold(a.SQL), "owner") }) {
			disown(cmd.Relation)
		}
	case script.Drop:
		displaced = slices.DeleteFunc(slices.Clone(cmd.Names), disown)
	case script.Rename:
		if cmd.Part == script.Whole && disown(cmd.Relation) {
			o.own = append(o.own, op.names[cmd.Relation].name.Sibling(cmd.To))
		} else if cmd.Part == script.Whole {
			displaced = []sqltext.Name{cmd.Relation}
		}
	}
	if r := op.names[created]; created.Name != "" && op.settings.role == "" && op.Temporary == "" {
		// A table that the rehearsal has left in place may be gone when the script runs.
		if !r.exists() || r.name == o.displaced {
			o.own = append(o.own, r.name)
		}
	}
	for _, name := range displaced {
		if r := op.names[name]; o.role == "" && !r.index {
			roles, err := op.q.ListOtherOwners(ctx, max(r.oid, r.table.Router))
			if err != nil {
				return fmt.Errorf("read the owner of %s: %w", r.name, err)
			}
			if len(roles) > 0 {
				o.displaced, o.role = r.name, roles[0]
			}
		}
	}
	return nil
}

func (o owners) hazards() []verdict.Hazard {
	if len(o.own) == 0 || o.role == "" {
		return nil
	}
	role := sqltext.Ident(o.role)
	return []verdict.Hazard{{Code: HazardOwnership, Message: fmt.Sprintf(
		"The script drops or renames %s, which belongs to %s, and leaves %s to the console's role, so the application may lose access. "+
			"Begin the script with SET ROLE %[2]s, and repeat the old table's grants.", o.displaced, role, ddl.JoinNames(o.own))}}
}
