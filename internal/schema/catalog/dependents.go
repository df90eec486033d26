package catalog

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// View is a view that reads a table directly.
type View struct {
	queries.DescribeViewRow
	OID  uint32
	Name sqltext.Name
}

// ReadView reads a view.
func ReadView(ctx context.Context, q *queries.Queries, oid uint32) (View, error) {
	row, err := q.DescribeView(ctx, oid)
	return View{DescribeViewRow: row, OID: oid, Name: sqltext.Name{Schema: row.Schema, Name: row.Name}}, err
}

// Reference is a foreign key of another table that points at this one.
type Reference struct {
	TableOID   uint32
	Constraint string
}

// Dependent is an object that depends on a table and cannot be made to refer to another table instead.
type Dependent struct {
	// Type and Identity are the object's type and name in the form that DROP takes.
	Type, Identity string
	// OnRowType says that it uses the table's row type, or an identity column's sequence.
	OnRowType bool
}

// Dependents holds the objects outside a table that depend on it.
type Dependents struct {
	Views      []View
	References []Reference
	Others     []Dependent
}

// ReadDependents reads what is bound to a table. It waits while a view, or a table that one reads, is locked exclusively.
func ReadDependents(ctx context.Context, q *queries.Queries, oid uint32) (Dependents, error) {
	rows, err := q.ListDependents(ctx, oid)
	var d Dependents
	for _, row := range rows {
		switch {
		case row.Catalog == "pg_rewrite" && row.Kind == PlainView && row.OnTable:
			view, err := ReadView(ctx, q, row.OID)
			if err != nil {
				return Dependents{}, err
			}
			d.Views = append(d.Views, view)
		case row.Catalog == "pg_constraint" && row.Kind == ForeignKey:
			d.References = append(d.References, Reference{TableOID: row.OID, Constraint: row.ConstraintName})
		default:
			d.Others = append(d.Others, Dependent{Type: row.ObjectType, Identity: row.Identity, OnRowType: !row.OnTable})
		}
	}
	return d, err
}
