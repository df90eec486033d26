package script

import (
	"cmp"
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// prover reads one statement, and finds out which conditions hold its tables to one shard.
type prover struct {
	src       *source
	names     DirectNames
	statement proto.Message
	// literalAt holds the index of each constant, by that of its token.
	literalAt map[int]int
	// evaluated holds the index among values of each node that the coordinator evaluates.
	evaluated map[*pg.Node]int
	values    []string

	uses        []*tableUse
	itemsByName map[string][]*fromItem
	// named counts the relations and queries of a WITH clause whose names have been read.
	named      int
	equalities []keyEqual
	// top is the scope of the statement's own WHERE clause.
	top          *queryScope
	replacements []replacement

	result Direct
	reason string
}

// keyEqual says that only those rows of a table matter whose key equals a term.
type keyEqual struct {
	use  *tableUse
	term keyTerm
	// inserted says that the term is the key of a new row, so it must lie on the shard whatever else does.
	inserted bool
}

func (p *prover) replace(sp span, sql string) {
	p.replacements = append(p.replacements, replacement{sp, sql})
}

func (p *prover) readStatement() {
	p.query(p.statement, nil)
	mentions := 0
	walk(p.statement, func(node proto.Message) bool {
		if _, isRelation := node.(*pg.RangeVar); isRelation {
			mentions++
		}
		_, isLock := node.(*pg.LockingClause)
		return !isLock
	})
	if mentions != p.named {
		p.reject("It names a relation in a place that the gateway cannot judge.")
	}
}

// query reads a statement or a subquery, and returns its columns.
func (p *prover) query(node proto.Message, outer *queryScope) *fromItem {
	if scope, ok := node.(commonTableScope); ok && scope.GetWithClause() != nil {
		outer = p.readWith(scope.GetWithClause(), outer)
	}
	switch node := node.(type) {
	case *pg.SelectStmt:
		return p.readSelect(node, outer)
	case *pg.InsertStmt:
		p.readInsert(node, outer)
	case *pg.UpdateStmt:
		scope := p.readFilteredWrite(node, Update, node.GetFromClause(), outer)
		p.readAssignments(node.GetTargetList(), scope)
	case *pg.DeleteStmt:
		p.readFilteredWrite(node, Delete, node.GetUsingClause(), outer)
	case *pg.MergeStmt:
		p.readMerge(node, outer)
	default:
		p.reject("Only SELECT, INSERT, UPDATE, DELETE and MERGE go direct.")
	}
	return &fromItem{}
}

func (p *prover) readWith(with *pg.WithClause, outer *queryScope) *queryScope {
	scope := &queryScope{outer: outer, queries: map[string]*fromItem{}}
	for _, node := range with.GetCtes() {
		if with.GetRecursive() {
			scope.queries[node.GetCommonTableExpr().GetCtename()] = &fromItem{}
		}
	}
	for _, node := range with.GetCtes() {
		cte := node.GetCommonTableExpr()
		scope.queries[cte.GetCtename()] = p.query(unwrap(cte.GetCtequery()), scope).renamed("", cte.GetAliascolnames())
	}
	return scope
}

// readExpressions reads the subqueries within some expressions.
func (p *prover) readExpressions(scope *queryScope, expressions ...*pg.Node) {
	walk(&pg.List{Items: expressions}, func(node proto.Message) bool {
		link, isSubquery := node.(*pg.SubLink)
		if isSubquery {
			p.readExpressions(scope, link.GetTestexpr())
			p.query(unwrap(link.GetSubselect()), scope)
		}
		return !isSubquery
	})
}

func (p *prover) readSelect(query *pg.SelectStmt, outer *queryScope) *fromItem {
	if query.GetLarg() != nil {
		p.query(query.GetLarg(), outer)
		p.query(query.GetRarg(), outer)
	}
	before := len(p.uses)
	scope := p.readFrom(query.GetFromClause(), outer.with())
	if query == p.statement {
		p.top = scope
	}
	for _, clause := range query.GetLockingClause() {
		p.lock(clause.GetLockingClause(), scope, p.uses[before:])
	}
	if slices.ContainsFunc(query.GetValuesLists(), func(row *pg.Node) bool { return slices.ContainsFunc(row.GetList().GetItems(), expands) }) {
		p.reject("It has a * in VALUES. List the row's values.")
	}
	p.readCondition(query.GetWhereClause(), scope, scope.leaves())
	p.readExpressions(scope, slices.Concat(query.GetTargetList(), query.GetValuesLists(), query.GetDistinctClause(), query.GetGroupClause(),
		query.GetWindowClause(), query.GetSortClause(), []*pg.Node{query.GetHavingClause(), query.GetLimitCount(), query.GetLimitOffset()})...)
	p.noteLiteral(&p.result.Limits, query.GetLimitCount())
	return p.outputsOf(query, scope)
}

// noteLiteral adds a node to a list if it is one of the statement's constants.
func (p *prover) noteLiteral(list *[]int, node *pg.Node) {
	if o, isOperand := p.operand(node); isOperand && o.Kind == LiteralPiece && !o.Negated && !slices.Contains(*list, o.Index) {
		*list = append(*list, o.Index)
	}
}

// lock notes which of the tables within a FROM clause a locking clause may lock. If it names a subquery, that may be any.
func (p *prover) lock(clause *pg.LockingClause, scope *queryScope, within []*tableUse) {
	var locked []*tableUse
	for _, relation := range clause.GetLockedRels() {
		for _, item := range scope.leaves() {
			if item.name == relation.GetRangeVar().GetRelname() {
				locked = append(locked, item.use)
			}
		}
	}
	if len(locked) == 0 || slices.Contains(locked, nil) {
		locked = within
	}
	p.result.Writes = true
	for _, use := range locked {
		if p.need(use, "UPDATE"); use.Group == 0 {
			p.reject("It locks rows of the reference table %s, which is done on the coordinator. Name the other tables in FOR UPDATE OF.", use.Name)
		}
	}
}

func (p *prover) outputsOf(query *pg.SelectStmt, scope *queryScope) *fromItem {
	item := &fromItem{complete: query.GetLarg() == nil}
	if rows := query.GetValuesLists(); len(rows) > 0 {
		for i := range rows[0].GetList().GetItems() {
			item.outputs = append(item.outputs, output{fmt.Sprintf("column%d", i+1), p.columnOfRows(rows, i, scope)})
		}
	}
	for _, target := range query.GetTargetList() {
		value := target.GetResTarget().GetVal()
		name := cmp.Or(target.GetResTarget().GetName(), columnName(value))
		// PostgreSQL names other expressions after their function or type.
		if item.complete = item.complete && name != ""; expands(value) {
			item.complete = false
			if only := scope.leaves(); len(only) == 1 && only[0].use != nil && len(value.GetColumnRef().GetFields()) == 1 {
				item.outputs = append(item.outputs, output{only[0].use.Key, keyTerm{of: only[0].use}})
			}
		} else {
			item.outputs = append(item.outputs, output{name, p.term(value, scope)})
		}
	}
	return item
}

// columnOfRows returns what is known of one column of VALUES.
func (p *prover) columnOfRows(rows []*pg.Node, column int, scope *queryScope) (all keyTerm) {
	for _, row := range rows {
		values := row.GetList().GetItems()
		if column >= len(values) {
			return keyTerm{}
		}
		term := p.term(values[column], scope)
		if len(rows) == 1 || len(term.operands) == 0 {
			return keyTerm{of: term.of, operands: term.operands}.unless(len(rows) > 1)
		}
		all.operands = append(all.operands, term.operands...)
	}
	return all
}

func (t keyTerm) unless(unknown bool) keyTerm {
	if unknown {
		return keyTerm{}
	}
	return t
}

func (p *prover) term(node *pg.Node, scope *queryScope) keyTerm {
	if column := node.GetColumnRef(); column != nil {
		return scope.resolve(column)
	}
	operand, isOperand := p.operand(node)
	return keyTerm{operands: []Operand{operand}}.unless(!isOperand || operand.CastToArray)
}

// readFrom adds the items of a FROM clause to a scope.
func (p *prover) readFrom(nodes []*pg.Node, scope *queryScope) *queryScope {
	for _, node := range nodes {
		scope.items = append(scope.items, p.readItem(node, scope.outer, scope.items))
	}
	return scope
}

// readItem reads one item. Only a LATERAL one can see those before it.
func (p *prover) readItem(node *pg.Node, outer *queryScope, before []*fromItem) *fromItem {
	item := &fromItem{}
	switch node := unwrap(node).(type) {
	case *pg.JoinExpr:
		return p.readJoin(node, outer, before)
	case *pg.RangeVar:
		if query := outer.commonTable(node.GetRelname()); query != nil && node.GetSchemaname() == "" {
			p.named++
			item = query.renamed(visibleName(node), node.GetAlias().GetColnames())
		} else {
			item = p.readTable(node)
			p.need(item.use, "SELECT")
			return item
		}
	case *pg.RangeSubselect:
		if node.GetLateral() {
			outer = outer.with(before...)
		}
		item = p.query(unwrap(node.GetSubquery()), outer).renamed(node.GetAlias().GetAliasname(), node.GetAlias().GetColnames())
	case *pg.RangeFunction:
		p.readExpressions(outer.with(before...), node.GetFunctions()...)
		if item = item.renamed(node.GetAlias().GetAliasname(), node.GetAlias().GetColnames()); item.name == "" {
			item.name = nameOf(words(node.GetFunctions()[0].GetList().GetItems()[0].GetFuncCall().GetFuncname())).Name
		}
		// A function's alias list may rename fewer columns than it has, and those of a single value are not all its own.
		item.complete = false
	}
	p.itemsByName[item.name] = append(p.itemsByName[item.name], item)
	return item
}

func (p *prover) readTable(relation *pg.RangeVar) *fromItem {
	p.named++
	name := relationName(relation)
	table := p.names.Table(name)
	if table == nil {
		p.reject("%s is not on the workers. If it is a table, distribute it or make it a reference table.", name)
		table = &ShardedTable{}
	}
	if table.HasPoliciesOrRules {
		p.reject("%s has row-level security or rules, which the coordinator applies.", name)
	}
	if table.HasOwnCasts {
		p.reject("A column of %s has a type with a cast of the application's, which the workers lack.", name)
	}
	if len(relation.GetAlias().GetColnames()) > 0 {
		p.reject("It renames the columns of %s.", name)
	}
	index := slices.Index(p.result.Names, name)
	if index < 0 {
		index = len(p.result.Names)
		p.result.Names, p.result.Tables = append(p.result.Names, name), append(p.result.Tables, table)
	}
	item := &fromItem{name: visibleName(relation), use: &tableUse{ShardedTable: table, index: index, name: visibleName(relation)}}
	p.uses, p.itemsByName[item.name] = append(p.uses, item.use), append(p.itemsByName[item.name], item)
	p.replace(p.src.dotted(p.src.at(relation.GetLocation())), Piece{Kind: SchemaPiece, Index: index}.mark()+"."+sqltext.Ident(name.Name))
	return item
}

func (p *prover) need(use *tableUse, verb string) {
	if privilege := (Privilege{use.index, verb}); !slices.Contains(p.result.Needs, privilege) {
		p.result.Needs = append(p.result.Needs, privilege)
	}
}

func (p *prover) readJoin(join *pg.JoinExpr, outer *queryScope, before []*fromItem) *fromItem {
	if join.GetAlias() != nil || join.GetJoinUsingAlias() != nil || join.GetIsNatural() {
		p.reject("It has a natural join, or one with an alias. Use ON or USING.")
	}
	item := &fromItem{left: p.readItem(join.GetLarg(), outer, before), joinType: join.GetJointype(), using: words(join.GetUsingClause())}
	item.right = p.readItem(join.GetRarg(), outer, append(slices.Clip(before), item.left))
	// The condition of an outer join takes no row away from the side that is preserved.
	restricted := map[pg.JoinType][]*fromItem{
		pg.JoinType_JOIN_INNER: item.leaves(), pg.JoinType_JOIN_LEFT: item.right.leaves(), pg.JoinType_JOIN_RIGHT: item.left.leaves(),
	}[item.joinType]
	for _, column := range item.using {
		left, _, _ := item.left.column(column)
		right, _, _ := item.right.column(column)
		p.noteEqual(left, right, restricted)
	}
	p.readCondition(join.GetQuals(), outer.with(item.left, item.right), restricted)
	return item
}

// readCondition reads a condition that every row of the restricted items must satisfy to matter.
func (p *prover) readCondition(condition *pg.Node, scope *queryScope, restricted []*fromItem) {
	if condition == nil {
		return
	}
	p.readExpressions(scope, condition)
	for _, conjunct := range conjuncts(condition) {
		e := conjunct.GetAExpr()
		left, right := []*pg.Node{e.GetLexpr()}, []*pg.Node{e.GetRexpr()}
		if e.GetLexpr().GetRowExpr() != nil && len(e.GetLexpr().GetRowExpr().GetArgs()) == len(e.GetRexpr().GetRowExpr().GetArgs()) {
			left, right = e.GetLexpr().GetRowExpr().GetArgs(), e.GetRexpr().GetRowExpr().GetArgs()
		}
		switch {
		case operatorName(e) != "=":
		case e.GetKind() == pg.A_Expr_Kind_AEXPR_IN:
			p.noteEqual(p.term(e.GetLexpr(), scope), keyTerm{operands: p.operands(e.GetRexpr().GetList().GetItems())}, restricted)
		case e.GetKind() == pg.A_Expr_Kind_AEXPR_OP && !slices.ContainsFunc(slices.Concat(left, right), expands):
			for i := range left {
				p.noteEqual(p.term(left[i], scope), p.term(right[i], scope), restricted)
				// In DATE '2024-01-01' a parameter cannot stand, and in a subquery it could make equal expressions differ.
				cast := right[i].GetTypeCast()
				if scope == p.top && left[i].GetColumnRef() != nil && cast.GetTypeName().GetLocation() >= cast.GetArg().GetAConst().GetLocation() {
					p.noteLiteral(&p.result.Compared, right[i])
				}
			}
		}
	}
}

// expands reports whether a node stands for several columns of a row.
func expands(node *pg.Node) bool {
	return endsInStar(node.GetColumnRef().GetFields()) || endsInStar(node.GetAIndirection().GetIndirection())
}

// operands returns nil unless all nodes are operands.
func (p *prover) operands(nodes []*pg.Node) (all []Operand) {
	for _, node := range nodes {
		operand, isOperand := p.operand(node)
		if all = append(all, operand); !isOperand {
			return nil
		}
	}
	return all
}

func (p *prover) noteEqual(a, b keyTerm, restricted []*fromItem) {
	for _, pair := range [][2]keyTerm{{a, b}, {b, a}} {
		if pair[0].own && slices.ContainsFunc(restricted, func(item *fromItem) bool { return item.use == pair[0].of }) {
			p.equalities = append(p.equalities, keyEqual{use: pair[0].of, term: pair[1]})
		}
	}
}
