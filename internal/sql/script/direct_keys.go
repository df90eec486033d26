package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// holdTables finds the operands that hold every distributed table to one shard, or else a way to look that shard up.
func (p *prover) holdTables() {
	sharded := slices.DeleteFunc(slices.Clone(p.uses), func(use *tableUse) bool { return use.Group == 0 })
	if len(sharded) == 0 {
		p.reject("It uses no distributed table.")
		return
	}
	for _, use := range sharded {
		if use.Group != sharded[0].Group {
			p.reject("%s and %s are not colocated. Distribute them in one group.", sharded[0].Name, use.Name)
		}
	}
	pending := slices.Clone(p.equalities)
	for before := -1; len(pending) != before; {
		before = len(pending)
		pending = slices.DeleteFunc(pending, func(e keyEqual) bool {
			known := len(e.term.operands) > 0 || e.term.of != nil && e.term.of.held
			if known && (!e.use.held || e.inserted) {
				p.result.Keys, e.use.held = append(p.result.Keys, e.term.operands...), e.use.held || !e.inserted || !e.use.merged
			}
			return known
		})
	}
	if i := slices.IndexFunc(pending, func(e keyEqual) bool { return e.inserted }); i >= 0 {
		p.reject("It inserts rows into %s whose %s is neither a constant, a parameter nor the key of a table that it reads.", pending[i].use.Name, sqltext.Ident(pending[i].use.Key))
	}
	loose := slices.IndexFunc(sharded, func(use *tableUse) bool { return !use.held })
	if loose < 0 || len(sharded) == 1 && p.findLookup(sharded[0]) {
		return
	}
	if use := sharded[loose]; slices.ContainsFunc(sharded, func(use *tableUse) bool { return use.held }) {
		p.reject("Join %s on %s too.", use.Name, sqltext.Ident(use.Key))
	} else {
		p.reject("Compare %s of %s with a value, by = and outside any OR.", sqltext.Ident(use.Key), use.Name)
	}
}

// findLookup looks for a condition on an indexed column by which the workers can say which shards have the statement's rows.
func (p *prover) findLookup(use *tableUse) bool {
	filtered, hasCondition := p.statement.(interface{ GetWhereClause() *pg.Node })
	if !hasCondition || filtered.GetWhereClause() == nil || p.top == nil ||
		!slices.ContainsFunc(p.top.leaves(), func(item *fromItem) bool { return item.use == use }) {
		return false
	}
	for _, conjunct := range conjuncts(filtered.GetWhereClause()) {
		e := conjunct.GetAExpr()
		column, values, form := e.GetLexpr(), []*pg.Node{e.GetRexpr()}, " = @"
		switch kind := e.GetKind(); {
		case operatorName(e) != "=":
			continue
		case kind == pg.A_Expr_Kind_AEXPR_IN:
			values, form = e.GetRexpr().GetList().GetItems(), " IN (@)"
		case kind == pg.A_Expr_Kind_AEXPR_OP_ANY:
			form = " = ANY (@)"
		case kind != pg.A_Expr_Kind_AEXPR_OP:
			continue
		case column.GetColumnRef() == nil:
			column, values = values[0], []*pg.Node{column}
		}
		name := nameOf(words(column.GetColumnRef().GetFields()))
		found, _ := use.column(name.Name)
		// Without its table's name, the column could be one that a join has merged with another's.
		ours := name.Schema == use.name || name.Schema == "" && len(p.top.leaves()) == 1
		if operands := p.operands(values); found.Indexed && ours && len(operands) > 0 {
			marks := make([]string, len(operands))
			for i, operand := range operands {
				marks[i] = operand.mark()
			}
			p.result.Lookup = newTemplate("SELECT FROM " + Piece{Kind: SchemaPiece, Index: use.index}.mark() + "." + sqltext.Ident(use.Name.Name) +
				" WHERE " + sqltext.Ident(found.Name) + strings.Replace(form, "@", strings.Join(marks, ", "), 1))
			return true
		}
	}
	return false
}
