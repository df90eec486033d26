package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

func (op *operation) noteCreation(name sqltext.Name) {
	if r := op.names[name]; !r.exists() {
		op.scratch[r.name] = true
	}
}

// mayHoldData reports whether a table may have rows from before the script.
func (op *operation) mayHoldData(r relation) bool {
	return r.managed() || !op.scratch[r.name] && (r.exists() || op.skipped == skippedAnything)
}

func (op *operation) warnOfLoss(verb string, names []sqltext.Name) {
	for _, name := range names {
		if r := op.names[name]; op.mayHoldData(r) {
			op.warn(HazardDataLoss, "%s %s, with all its rows.", verb, r.name)
		}
	}
}

// warnOfIndirectLoss names what a statement drops or deletes besides the tables and columns that it names, so that accepting its
// hazards covers nothing else. It is for a strict request, and reads the catalog as it is before the statement.
func (op *operation) warnOfIndirectLoss(ctx context.Context) error {
	drop := queries.ListDroppedDataParams{Relations: op.namesAndTemplates(op.Dropped.Relations), Owners: op.Dropped.OwnedBy, Cascades: op.Cascade}
	for _, object := range op.Dropped.Objects {
		drop.ObjectSchemas, drop.ObjectNames = append(drop.ObjectSchemas, object.Schema), append(drop.ObjectNames, object.Name)
	}
	switch cmd := op.Command.(type) {
	case script.Truncate:
		return op.warnOfRowsReached(ctx, cmd.Tables, false)
	case script.Query:
		return op.warnOfDeletes(ctx, cmd)
	case script.DropSchemas:
		drop.Schemas = cmd.Names
	case script.AlterTable:
		for _, action := range cmd.Actions {
			if action.Kind == script.DropColumn && op.Cascade {
				drop.Relations, drop.Columns = op.namesAndTemplates([]sqltext.Name{cmd.Relation}), append(drop.Columns, action.Name)
			}
		}
	}
	if len(drop.Relations)+len(drop.Owners)+len(drop.ObjectNames)+len(drop.Schemas) == 0 {
		return nil
	}
	lost, err := op.q.ListDroppedData(ctx, drop)
	if err != nil {
		return fmt.Errorf("list what goes with it: %w", err)
	}
	for _, row := range lost {
		switch name, shown := op.applicationName(sqltext.Name{Schema: row.Schema, Name: row.Name}); {
		case shown && row.ColumnName == "":
			op.warn(HazardDataLoss, "drops %s, with all its rows.", name)
		case shown:
			op.warn(HazardDataLoss, "drops column %s of %s, with its values.", sqltext.Ident(row.ColumnName), name)
		}
	}
	return nil
}

func (op *operation) warnOfDeletes(ctx context.Context, cmd script.Query) error {
	var first []sqltext.Name
	for _, name := range slices.Concat(cmd.Emptied, cmd.Deleted) {
		r := op.names[name]
		switch {
		case !op.mayHoldData(r):
		case slices.Contains(cmd.Emptied, name):
			op.warn(HazardDataLoss, "deletes every row of %s.", r.name)
		default:
			op.warn(HazardDataLoss, "deletes rows of %s.", r.name)
		}
		// A script may have a million such statements, so a table's foreign keys are followed only for the first.
		if !slices.Contains(op.deletedFrom, r.name) {
			first, op.deletedFrom = append(first, name), append(op.deletedFrom, r.name)
		}
	}
	return op.warnOfRowsReached(ctx, first, true)
}

func (op *operation) warnOfRowsReached(ctx context.Context, names []sqltext.Name, deletes bool) error {
	relations := op.namesAndTemplates(names)
	if len(relations) == 0 {
		return nil
	}
	reached, err := op.q.ListTablesThatLoseRows(ctx, queries.ListTablesThatLoseRowsParams{Relations: relations, Deletes: deletes, Cascades: op.Cascade})
	if err != nil {
		return fmt.Errorf("list the tables that it reaches: %w", err)
	}
	for _, row := range reached {
		switch name, shown := op.applicationName(sqltext.Name{Schema: row.Schema, Name: row.Name}); {
		case !shown:
		case deletes:
			op.warn(HazardDataLoss, "may also delete rows of %s, through a foreign key.", name)
		case row.Referring:
			op.warn(HazardDataLoss, "also empties %s, through a foreign key.", name)
		default:
			op.warn(HazardDataLoss, "also empties %s, as a partition or a child.", name)
		}
	}
	return nil
}

// namesAndTemplates returns, as SQL, the relations that may hold data, and their templates. A router lacks foreign keys and generated
// columns, and a template lacks views.
func (op *operation) namesAndTemplates(names []sqltext.Name) (relations []string) {
	for _, name := range names {
		r := op.names[name]
		if r.exists() && op.mayHoldData(r) {
			relations = append(relations, r.name.String())
		}
		if r.managed() {
			relations = append(relations, templateName(r).String())
		}
	}
	return relations
}

// applicationName returns the name by which the application knows a relation or its template. Shown is false for any other
// relation of Shardhelm's, and for one that the script has created.
func (op *operation) applicationName(name sqltext.Name) (_ sqltext.Name, shown bool) {
	if i := slices.IndexFunc(op.tables, func(t topology.Table) bool { return t.Name.Name == name.Name && ddl.Template(t) == name }); i >= 0 {
		return op.tables[i].Name, true
	}
	return name, !ddl.IsHiddenSchema(name.Schema) && !op.scratch[name]
}
