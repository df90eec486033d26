package script

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// checkExpressions admits only what is harmless under the link's role, and takes out what only the client's session can evaluate.
func (p *prover) checkExpressions() {
	free := maps.Clone(p.literalAt)
	rowValues := map[*pg.Node]bool{}
	if insert, ok := p.statement.(*pg.InsertStmt); ok {
		for _, row := range insert.GetSelectStmt().GetSelectStmt().GetValuesLists() {
			for _, value := range row.GetList().GetItems() {
				rowValues[value] = true
			}
		}
	}
	naming := p.columnNamers()
	walk(p.statement, func(node proto.Message) bool {
		if wrapper, ok := node.(*pg.Node); ok && p.evaluateOnCoordinator(wrapper, rowValues[wrapper], naming[wrapper]) {
			for _, constant := range collect[*pg.A_Const](wrapper) {
				delete(free, p.tokenOf(constant))
			}
			return false
		}
		if constant, ok := node.(*pg.A_Const); ok {
			delete(free, p.tokenOf(constant))
		}
		p.rejectWhatWorkersLack(node)
		_, isType := node.(*pg.TypeName)
		return !isType
	})
	// What is left stands in a type, as in numeric(10, 2) and float(24).
	p.result.Fixed = slices.Sorted(maps.Values(free))
}

// columnNamers returns the nodes from which a subquery's column may take its name. The statement's own columns are named by the coordinator.
func (p *prover) columnNamers() map[*pg.Node]bool {
	var own []*pg.Node
	switch statement := p.statement.(type) {
	case *pg.SelectStmt:
		own = statement.GetTargetList()
	case writeTree:
		own = statement.GetReturningList()
	}
	naming := map[*pg.Node]bool{}
	for _, node := range collect[*pg.Node](p.statement) {
		if target := node.GetResTarget(); target != nil && target.GetName() == "" && !slices.Contains(own, node) {
			for value := target.GetVal(); value != nil; {
				naming[value] = true
				value = cmp.Or(value.GetTypeCast().GetArg(), value.GetCollateClause().GetArg(), value.GetCaseExpr().GetDefresult(), value.GetAIndirection().GetArg())
			}
		}
	}
	return naming
}

// tokenOf returns the index of a constant's own token, which follows any minus signs.
func (p *prover) tokenOf(constant *pg.A_Const) int {
	if constant.GetLocation() < 0 {
		return -1
	}
	at := p.src.at(constant.GetLocation())
	for p.src.kind(at) == minus {
		at++
	}
	return at
}

func (p *prover) rejectWhatWorkersLack(node proto.Message) {
	operator := func(name []*pg.Node) {
		if operator := nameOf(words(name)); len(name) > 0 && !p.names.WorkersHaveOperator(operator) {
			p.reject("It uses the application's own operator %s, which the workers lack.", operator.Name)
		}
	}
	switch node := node.(type) {
	case *pg.FuncCall:
		if name := nameOf(words(node.GetFuncname())); !p.names.RunsOnWorkers(name) {
			p.reject("It calls %s, which must run on the coordinator. Call that in a statement of its own, and pass its result.", name)
		}
	case *pg.TypeName:
		if name := nameOf(words(node.GetNames())); !p.names.WorkersHaveType(name) {
			p.reject("It uses the type %s, which the workers lack.", name)
		}
	case *pg.A_Expr:
		operator(node.GetName())
	case *pg.SubLink:
		operator(node.GetOperName())
	case *pg.SortBy:
		operator(node.GetUseOp())
	case *pg.A_Indirection:
		for _, field := range node.GetIndirection() {
			p.rejectCallAsField(field.GetString_().GetSval())
		}
	case *pg.SelectStmt, *pg.InsertStmt, *pg.UpdateStmt, *pg.DeleteStmt, *pg.MergeStmt, *pg.MergeWhenClause, *pg.MergeSupportFunc,
		*pg.WithClause, *pg.CommonTableExpr, *pg.OnConflictClause, *pg.InferClause, *pg.IndexElem, *pg.LockingClause, *pg.WindowDef,
		*pg.RangeVar, *pg.RangeSubselect, *pg.RangeFunction, *pg.JoinExpr, *pg.Alias, *pg.ColumnDef, *pg.GroupingSet, *pg.GroupingFunc,
		*pg.ResTarget, *pg.ColumnRef, *pg.ParamRef, *pg.SetToDefault:
	default:
		if !isPlainExpression(node) {
			p.reject("It has a part of the kind %s, which the gateway cannot judge.", node.ProtoReflect().Descriptor().Name())
		}
	}
}

// isPlainExpression reports whether a node names nothing and calls nothing by itself.
func isPlainExpression(node proto.Message) bool {
	switch node.(type) {
	case *pg.Node, *pg.List, *pg.A_Const, *pg.String, *pg.Integer, *pg.Float, *pg.Boolean, *pg.BitString, *pg.A_Star,
		*pg.BoolExpr, *pg.NullTest, *pg.BooleanTest, *pg.CaseExpr, *pg.CaseWhen, *pg.CoalesceExpr, *pg.MinMaxExpr, *pg.NamedArgExpr,
		*pg.TypeCast, *pg.CollateClause, *pg.A_ArrayExpr, *pg.A_Indices, *pg.RowExpr, *pg.MultiAssignRef:
		return true
	}
	return false
}

// rejectCallAsField rejects value.name, which PostgreSQL takes for a call if the value has no such field.
func (p *prover) rejectCallAsField(name string) {
	if p.names.IsFunction(name) && !p.names.RunsOnWorkers(sqltext.Name{Name: name}) {
		p.reject("Its field %s could be a call of the function of that name. Give the field another name.", sqltext.Ident(name))
	}
}

// checkColumns runs once the statement's relations are known.
func (p *prover) checkColumns() {
	for _, column := range collect[*pg.ColumnRef](p.statement) {
		fields := words(column.GetFields())
		name := nameOf(fields)
		if slices.Contains(systemColumns, name.Name) || name.Name == "tableoid" {
			p.reject("It uses the system column %s.", name.Name)
		}
		items := p.itemsByName[name.Schema]
		isColumn := len(items) > 0 && !slices.ContainsFunc(items, func(item *fromItem) bool { return !item.surelyHas(name.Name) })
		if len(fields) > 1 && !isColumn {
			p.rejectCallAsField(name.Name)
		}
		if len(fields) > 2 {
			p.qualifyColumn(column, items)
		}
	}
}

// qualifyColumn gives a column that is written with its table's schema the one on the worker.
func (p *prover) qualifyColumn(column *pg.ColumnRef, items []*fromItem) {
	if len(items) == 0 || slices.ContainsFunc(items, func(item *fromItem) bool { return item.use == nil || item.use.index != items[0].use.index }) {
		p.reject("It writes a column with its schema, and has several relations of that name.")
		return
	}
	from := p.src.at(column.GetLocation())
	p.replace(span{from, from + 2*len(column.GetFields()) - 5}, Piece{Kind: SchemaPiece, Index: items[0].use.index}.mark())
}

// evaluateOnCoordinator reports whether a node is one of the statement's values, and makes it one if it should be.
// once says that it stands where PostgreSQL evaluates it exactly once, and namesColumn that its name must be kept.
func (p *prover) evaluateOnCoordinator(node *pg.Node, once, namesColumn bool) bool {
	call, location, volatile := node.GetFuncCall(), node.GetSqlvalueFunction().GetLocation(), false
	if node.GetSqlvalueFunction() == nil {
		name := nameOf(words(call.GetFuncname()))
		if call.GetFuncformat() != pg.CoercionForm_COERCE_EXPLICIT_CALL || p.names.RunsOnWorkers(name) || call.GetOver() != nil {
			return false
		}
		location, volatile = call.GetLocation(), once && isSequenceCall(name)
		arguments := &pg.List{Items: call.GetArgs()}
		if !volatile && !p.names.HasOneValue(name) || !p.allHaveOneValue(arguments) || len(collect[*pg.ColumnRef](call))+len(collect[*pg.SubLink](call)) > 0 {
			return false
		}
	}
	sp := p.src.dotted(p.src.at(location))
	name := cmp.Or(nameOf(words(call.GetFuncname())).Name, sqltext.Fold(p.src.slice(sp)))
	if p.src.kind(sp.to) == openParen {
		sp.to = p.src.skip(sp.to)
	}
	p.evaluated[node] = p.addValue(p.render(sp, nil), volatile)
	value := Piece{Kind: ValuePiece, Index: p.evaluated[node]}.mark()
	if namesColumn {
		value = "SELECT " + value + " AS " + sqltext.Ident(name)
	}
	p.replace(sp, "("+value+")")
	return true
}

func isSequenceCall(name sqltext.Name) bool {
	return name.Name == "nextval" && (name.Schema == "" || name.Schema == "pg_catalog") || name == NextIdentity
}

// NextIdentity takes the next value of an identity column, for a role that may insert into its table.
var NextIdentity = sqltext.Name{Schema: "shardhelm_gateway", Name: "next_identity"}

func (p *prover) allHaveOneValue(tree proto.Message) bool {
	return !slices.ContainsFunc(collect[*pg.FuncCall](tree), func(call *pg.FuncCall) bool { return !p.names.HasOneValue(nameOf(words(call.GetFuncname()))) })
}

// addValue returns the index of an expression among the values. Equal ones share one, as GROUP BY needs, unless each is evaluated anew.
func (p *prover) addValue(sql string, volatile bool) int {
	if i := slices.Index(p.values, sql); i >= 0 && !volatile {
		return i
	}
	p.values = append(p.values, sql)
	return len(p.values) - 1
}

// operand reads a constant, a parameter or a value, with at most one cast.
func (p *prover) operand(node *pg.Node) (o Operand, isOperand bool) {
	if cast := node.GetTypeCast(); cast != nil {
		if len(cast.GetTypeName().GetTypmods()) > 0 {
			return o, false
		}
		node, o.Cast, o.CastToArray = cast.GetArg(), nameOf(words(cast.GetTypeName().GetNames())), len(cast.GetTypeName().GetArrayBounds()) > 0
	}
	if index, evaluated := p.evaluated[node]; evaluated {
		o.Piece = Piece{Kind: ValuePiece, Index: index}
		return o, true
	}
	switch {
	case node.GetParamRef() != nil:
		o.Piece, isOperand = p.pieceAt(p.src.at(node.GetParamRef().GetLocation()))
	case node.GetAConst() != nil:
		token := p.tokenOf(node.GetAConst())
		signs := token - p.src.at(node.GetAConst().GetLocation())
		o.Piece, isOperand = p.pieceAt(token)
		o.Negated, isOperand = signs == 1, isOperand && signs <= 1
	}
	return o, isOperand
}

func operatorName(e *pg.A_Expr) string { return strings.Join(words(e.GetName()), ".") }
