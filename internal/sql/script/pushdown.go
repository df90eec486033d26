package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// ColumnClass says what postgres_fdw can do with a column on a worker.
type ColumnClass int

// The classes.
const (
	// NoColumn is the class of a name that the table lacks, which in a body is a variable.
	NoColumn ColumnClass = iota
	// ExtendedColumn has a type that is not built in.
	ExtendedColumn
	// TimeColumn holds dates or times, whose comparison with another such type depends on the time zone.
	TimeColumn
	// PlainColumn has any other built-in type.
	PlainColumn
)

var (
	comparisons = []string{"=", "<>", "<", "<=", ">", ">=", "~~", "!~~", "BETWEEN", "NOT BETWEEN"}
	arithmetic  = []string{"+", "-", "*", "/", "%"}
)

// pushdown proves that each part of a write on one table can be sent to a worker.
type pushdown struct {
	alias string
	class func(column string) ColumnClass
}

// PushedDown reports whether postgres_fdw sends an UPDATE or a DELETE to each shard as one statement, rather than
// row by row, if the table has no row trigger and no generated column. Whatever it cannot prove, it denies.
func (w *Write) PushedDown(class func(column string) ColumnClass) bool {
	p := pushdown{alias: visibleName(w.tree.GetRelation()), class: class}
	switch tree := w.tree.(type) {
	case *pg.DeleteStmt:
		return len(tree.GetUsingClause()) == 0 && p.condition(tree.GetWhereClause())
	case *pg.UpdateStmt:
		return len(tree.GetFromClause()) == 0 && p.condition(tree.GetWhereClause()) && every(tree.GetTargetList(), p.assignment)
	}
	return false
}

func every(nodes []*pg.Node, test func(*pg.Node) bool) bool {
	return !slices.ContainsFunc(nodes, func(node *pg.Node) bool { return !test(node) })
}

func (p pushdown) condition(node *pg.Node) bool {
	switch e := node.GetAExpr(); {
	case node == nil, node.GetAConst() != nil:
		return true
	case node.GetBoolExpr() != nil:
		return every(node.GetBoolExpr().GetArgs(), p.condition)
	case node.GetNullTest() != nil:
		return p.operand(node.GetNullTest().GetArg()) >= TimeColumn
	case e == nil:
		return p.operand(node) == PlainColumn
	case e.GetKind() == pg.A_Expr_Kind_AEXPR_NULLIF, !slices.Contains(comparisons, strings.Join(words(e.GetName()), ".")):
		return false
	case e.GetRexpr().GetList() != nil:
		return every(e.GetRexpr().GetList().GetItems(), func(item *pg.Node) bool { return p.canShip(item, p.operand(e.GetLexpr())) })
	default:
		return p.canShip(e.GetRexpr(), p.operand(e.GetLexpr())) || p.canShip(e.GetLexpr(), p.operand(e.GetRexpr()))
	}
}

// operand returns the class of a column, or of arithmetic between a column and whole numbers. Anything else is an ExtendedColumn.
func (p pushdown) operand(node *pg.Node) ColumnClass {
	e := node.GetAExpr()
	if slices.Contains(arithmetic, strings.Join(words(e.GetName()), ".")) && e.GetRexpr().GetAConst().GetIval() != nil && p.operand(e.GetLexpr()) == PlainColumn {
		return PlainColumn
	}
	switch column := nameOf(words(node.GetColumnRef().GetFields())); {
	case column.Name == "", column.Name == p.alias, column.Name == "tableoid":
		return ExtendedColumn
	case column.Schema != "" && column.Schema != p.alias:
		return NoColumn
	default:
		return p.class(column.Name)
	}
}

// canShip reports whether a value is a constant or a variable that a worker can compare with, or assign to, a column of a class.
func (p pushdown) canShip(value *pg.Node, column ColumnClass) bool {
	return value.GetAConst() != nil && column >= TimeColumn || p.operand(value) == NoColumn && column == PlainColumn
}

func (p pushdown) assignment(node *pg.Node) bool {
	target := node.GetResTarget()
	value := target.GetVal()
	// Arithmetic on the column itself needs no cast that a worker might do differently.
	own := columnName(value.GetAExpr().GetLexpr()) == target.GetName() && p.operand(value) == PlainColumn
	return len(target.GetIndirection()) == 0 && (own || p.canShip(value, p.class(target.GetName())))
}
