package catalog

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// The kinds of part that hold an expression.
const (
	ConstraintPart = "constraint"
	IndexPart      = "index"
	ColumnPart     = "column"
	TriggerPart    = "trigger"
	QueryPart      = "query"
)

// Part names one part of a table or a view on one node. A view's query has no name.
type Part struct {
	Relation   uint32
	Kind, Name string
}

func (p Part) String() string {
	if p.Name == "" {
		return "the " + p.Kind
	}
	return p.Kind + " " + sqltext.Ident(p.Name)
}

// Expression describes the operators and functions that the expressions of one part call.
type Expression struct {
	// Bindings holds the OID of each call of an operator or a function that is not PostgreSQL's own.
	Bindings []string
	// ComparesAsText says that it compares values as text, although their type has an = of its own.
	ComparesAsText bool
	// ImplicitCasts counts those of these comparisons that are printed with casts to text which nobody wrote: IS DISTINCT FROM and NULLIF.
	ImplicitCasts int
}

// ReadExpressions reads the parts of some tables and views that hold an expression. It takes no lock.
func ReadExpressions(ctx context.Context, q *queries.Queries, oids ...uint32) (map[Part]Expression, error) {
	rows, err := q.ListExpressions(ctx, oids)
	expressions := make(map[Part]Expression, len(rows))
	for _, row := range rows {
		expressions[Part{Relation: row.OID, Kind: row.Kind, Name: row.Name}] = Expression{
			Bindings: row.Bindings, ComparesAsText: row.ComparesAsText, ImplicitCasts: int(row.ImplicitCasts),
		}
	}
	return expressions, err
}
