package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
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
			op.warn(HazardDataLoss, "", "%s %s, with all its rows.", verb, r.name)
		}
	}
}

// warnOfDeletes is for a strict request.
func (op *operation) warnOfDeletes(cmd script.Query) {
	for _, name := range slices.Concat(cmd.Emptied, cmd.Deleted) {
		switch r := op.names[name]; {
		case !op.mayHoldData(r):
		case slices.Contains(cmd.Emptied, name):
			op.warn(HazardDataLoss, "", "deletes every row of %s.", r.name)
		default:
			op.warn(HazardDataLoss, "", "deletes rows of %s.", r.name)
		}
	}
}

// warnOfCascade names the tables and columns whose data a CASCADE takes along, so that accepting it covers no others. It is for a
// strict request.
func (op *operation) warnOfCascade(ctx context.Context) error {
	switch cmd := op.Command.(type) {
	case script.DropSchemas:
		tables, err := op.q.ListTablesInSchemas(ctx, cmd.Names)
		for _, t := range tables {
			op.warn(HazardDataLoss, "", "drops %s, with all its rows.", sqltext.Name(t))
		}
		return wrapCascade(err)
	case script.Truncate:
		var named []uint32
		for _, r := range op.names {
			named = append(named, r.oid)
		}
		referrers, err := op.q.ListReferrers(ctx, named)
		if err != nil {
			return wrapCascade(err)
		}
		tables, err := op.q.ListRelationNames(ctx, slices.DeleteFunc(referrers, func(oid uint32) bool { return slices.Contains(named, oid) }))
		for _, t := range tables {
			op.warn(HazardDataLoss, "", "also empties %s, through a foreign key.", sqltext.Name(t))
		}
		return wrapCascade(err)
	}
	if len(op.Objects) == 0 {
		return nil
	}
	columns, err := op.q.ListDependentColumns(ctx, op.Objects)
	for _, c := range columns {
		op.warn(HazardDataLoss, "", "drops column %s of %s, with its values.", sqltext.Ident(c.ColumnName), sqltext.Name{Schema: c.Schema, Name: c.Name})
	}
	return wrapCascade(err)
}

func wrapCascade(err error) error {
	if err != nil {
		return fmt.Errorf("list what CASCADE takes along: %w", err)
	}
	return nil
}
