package script

import (
	"cmp"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// cursors follows the cursors and FOR loops of a PL/pgSQL body, and spells each as SQL's DECLARE and CLOSE.
type cursors struct {
	// bound holds the query of each declared cursor variable.
	bound map[string]string
	// depth counts the loops that have begun and not ended.
	depth int
}

func (c *cursors) loopName() string { return sqltext.Ident("loop " + strconv.Itoa(c.depth)) }

// read returns the DECLARE or CLOSE that a piece of a body amounts to, or "". The piece ends at a semicolon or at LOOP.
func (c *cursors) read(src *source, sp span) string {
	if src.word(sp.to) == "loop" {
		return c.readLoop(src, sp)
	}
	if at := src.find(sp, "cursor"); at < sp.to {
		name := at - 1
		for name > sp.from && (src.word(name) == "scroll" || src.word(name) == "no") {
			name--
		}
		rest := span{at, sp.to}
		c.bound[src.word(name)] = c.query(src, span{min(src.find(rest, "for"), src.find(rest, "is")) + 1, sp.to})
	}
	for i := sp.from; i+1 < sp.to; i++ {
		if !slices.Contains(openingWords, src.word(i-1)) {
			continue
		}
		switch name := src.word(i + 1); src.word(i) {
		case "close":
			return "CLOSE " + sqltext.Ident(name)
		case "open":
			if at := src.find(span{i, sp.to}, "for"); at < sp.to {
				return declare(sqltext.Ident(name), c.query(src, span{at + 1, sp.to}))
			}
			return declare(sqltext.Ident(name), c.bound[name])
		}
	}
	return ""
}

func (c *cursors) readLoop(src *source, head span) string {
	if src.word(head.to-1) == "end" {
		defer func() { c.depth-- }()
		return "CLOSE " + c.loopName()
	}
	c.depth++
	in := src.find(span{src.find(head, "for"), head.to}, "in")
	return declare(c.loopName(), c.query(src, span{in + 1, head.to}))
}

// query returns the query that some tokens are, execute or name, or "".
func (c *cursors) query(src *source, sp span) string {
	switch first := src.word(sp.from); {
	case sp.from >= sp.to:
		return ""
	case first == "execute":
		return src.assemble(span{sp.from + 1, sp.to})
	case slices.Contains([]string{"select", "with", "table", "("}, first):
		return src.slice(sp)
	default:
		return c.bound[first]
	}
}

func declare(name, query string) string {
	if query == "" {
		return ""
	}
	return "DECLARE " + name + " CURSOR FOR " + query
}

// selection returns the SELECT whose rows a statement gives, stores or inserts, or nil.
func (st Statement) selection() *pg.SelectStmt {
	node := st.tree.GetStmt()
	return cmp.Or(node.GetDeclareCursorStmt().GetQuery(), node.GetCreateTableAsStmt().GetQuery(), node.GetInsertStmt().GetSelectStmt(), node).GetSelectStmt()
}

// SelectsOneRow reports whether the statement's rows come from a SELECT without FROM, or with LIMIT 1.
func (st Statement) SelectsOneRow() bool {
	query := st.selection()
	limited := query.GetLimitCount().GetAConst().GetIval().GetIval() == 1 && query.GetLimitOption() != pg.LimitOption_LIMIT_OPTION_WITH_TIES
	return limited || query != nil && len(query.GetFromClause()) == 0 && query.GetLarg() == nil
}

// ReadsAtOnce reports whether a query of one table that is hashed by a key has begun to read every shard that
// it needs before it gives its first row. That is so if it sorts or groups its rows, or needs only one shard.
func (st Statement) ReadsAtOnce(key string, class func(column string) ColumnClass, aggregates func(function string) bool) bool {
	query := st.selection()
	from := query.GetFromClause()
	if len(from) != 1 || from[0].GetRangeVar() == nil || len(sources(query)) != 1 {
		return false
	}
	aggregated := slices.ContainsFunc(collect[*pg.FuncCall](query), func(call *pg.FuncCall) bool {
		return call.GetOver() == nil && aggregates(nameOf(words(call.GetFuncname())).Name)
	})
	if len(query.GetGroupClause())+len(query.GetDistinctClause()) > 0 || aggregated && len(collect[*pg.SubLink](query)) == 0 {
		return true
	}
	p := pushdown{alias: visibleName(from[0].GetRangeVar()), class: class}
	var fixed []string
	for _, condition := range conjuncts(query.GetWhereClause()) {
		e := condition.GetAExpr()
		if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP && e.GetKind() != pg.A_Expr_Kind_AEXPR_IN || !slices.Equal(words(e.GetName()), []string{"="}) {
			continue
		}
		if columnName(e.GetLexpr()) == key && p.canShip(e.GetRexpr(), p.operand(e.GetLexpr())) {
			return true
		}
		fixed = append(fixed, columnName(e.GetLexpr()), columnName(e.GetRexpr()))
	}
	// The planner leaves out a sort by a column that has only one value.
	return slices.ContainsFunc(query.GetSortClause(), func(order *pg.Node) bool {
		by := order.GetSortBy().GetNode()
		return len(fixed) == 0 || columnName(by) != "" && !slices.Contains(fixed, columnName(by))
	})
}

// conjuncts returns the conditions that an AND joins.
func conjuncts(condition *pg.Node) (all []*pg.Node) {
	if and := condition.GetBoolExpr(); and.GetBoolop() == pg.BoolExprType_AND_EXPR {
		for _, argument := range and.GetArgs() {
			all = append(all, conjuncts(argument)...)
		}
		return all
	}
	return []*pg.Node{condition}
}

// columnName returns the bare name of the column that an expression is, or "".
func columnName(expression *pg.Node) string {
	return nameOf(words(expression.GetColumnRef().GetFields())).Name
}
