package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// readTarget reads the table that a statement writes.
func (p *prover) readTarget(write writeTree) *fromItem {
	p.result.Writes = true
	target := p.readTable(write.GetRelation())
	if target.use.Group == 0 {
		p.reject("It writes the reference table %s, which is done on the coordinator.", target.use.Name)
	}
	if len(write.GetReturningList()) > 0 {
		p.need(target.use, "SELECT")
	}
	return target
}

// allow notes that the statement does something to a table, which must have no trigger for that.
func (p *prover) allow(use *tableUse, verb Verb) {
	p.need(use, [...]string{Insert: "INSERT", Update: "UPDATE", Delete: "DELETE"}[verb])
	if trigger := use.Triggers[verb]; trigger != "" {
		p.reject("The trigger %s on %s fires on the coordinator.", sqltext.Ident(trigger), use.Name)
	}
}

func (p *prover) readFilteredWrite(write filteredWrite, verb Verb, from []*pg.Node, outer *queryScope) *queryScope {
	target := p.readTarget(write)
	p.allow(target.use, verb)
	p.need(target.use, "SELECT")
	scope := p.readFrom(from, outer.with())
	if scope.items = append(scope.items, target); write == p.statement {
		p.top = scope
	}
	p.readCondition(write.GetWhereClause(), scope, scope.leaves())
	p.readExpressions(scope, write.GetReturningList()...)
	return scope
}

// readAssignments reads a SET list. One that takes a row's key to another shard fails there, as it does through a router.
func (p *prover) readAssignments(assignments []*pg.Node, scope *queryScope) {
	for _, node := range assignments {
		// The tree of SET (a, b) = ... repeats the source for each column.
		if node.GetResTarget().GetVal().GetMultiAssignRef().GetColno() > 1 {
			p.named += len(collect[*pg.RangeVar](node))
			continue
		}
		if len(collect[*pg.SetToDefault](node)) > 0 {
			p.reject("It sets a column to DEFAULT.")
		}
		p.readExpressions(scope, node)
	}
}

func (p *prover) readInsert(insert *pg.InsertStmt, outer *queryScope) {
	target := p.readTarget(insert)
	p.allow(target.use, Insert)
	query := insert.GetSelectStmt().GetSelectStmt()
	if query == nil || insert.GetOverride() == pg.OverridingKind_OVERRIDING_USER_VALUE {
		p.reject("It has DEFAULT VALUES or OVERRIDING USER VALUE.")
		return
	}
	source := p.query(query, outer)
	at := p.src.dotted(p.src.at(insert.GetRelation().GetLocation())).to
	if insert.GetRelation().GetAlias() != nil {
		at += 2
	}
	rows := newRows{columns: insert.GetCols(), columnsAt: at, outputs: source, once: insert == p.statement}
	if lists := query.GetValuesLists(); len(lists) > 0 && len(query.GetSortClause()) == 0 && query.GetLimitCount() == nil && query.GetWithClause() == nil {
		next := p.src.clauseEnd(at, pg.Token_VALUES) + 1
		for _, row := range lists {
			end := p.src.skip(next)
			rows.lists, rows.ends, next = append(rows.lists, row.GetList().GetItems()), append(rows.ends, end-1), end+1
		}
	} else if len(query.GetTargetList()) > 0 && !slices.ContainsFunc(query.GetTargetList(), func(t *pg.Node) bool { return expands(t.GetResTarget().GetVal()) }) {
		rows.lists, rows.ends, rows.once = [][]*pg.Node{query.GetTargetList()}, []int{p.selectListEnd(query)}, false
	} else {
		p.reject("It inserts rows whose %s the gateway cannot tell. List the columns of the query.", sqltext.Ident(target.use.Key))
		return
	}
	p.readNewRows(target.use, rows)

	if conflict := insert.GetOnConflictClause(); conflict != nil {
		excluded := &fromItem{name: "excluded", use: &tableUse{ShardedTable: target.use.ShardedTable, index: target.use.index}}
		p.itemsByName[excluded.name] = append(p.itemsByName[excluded.name], excluded)
		// The new row and the one in its way have the same key.
		p.equalities = append(p.equalities, keyEqual{use: excluded.use, term: keyTerm{of: target.use}})
		if p.need(target.use, "SELECT"); len(conflict.GetTargetList()) > 0 {
			p.allow(target.use, Update)
		}
		p.readAssignments(conflict.GetTargetList(), outer.with(target, excluded))
		p.readExpressions(outer.with(target, excluded), conflict.GetWhereClause())
	}
	p.readExpressions(outer.with(target), insert.GetReturningList()...)
}

var selectClauses = []pg.Token{
	pg.Token_FROM, pg.Token_WHERE, pg.Token_GROUP_P, pg.Token_HAVING, pg.Token_WINDOW, pg.Token_ORDER, pg.Token_LIMIT, pg.Token_OFFSET,
	pg.Token_FETCH, pg.Token_FOR, pg.Token_ON, pg.Token_RETURNING, closeParen, semicolon,
}

func (p *prover) selectListEnd(query *pg.SelectStmt) int {
	targets := query.GetTargetList()
	i := p.src.at(targets[len(targets)-1].GetResTarget().GetLocation())
	// These keywords also stand in IS DISTINCT FROM and WITHIN GROUP, and after a dot or AS as names.
	continues := []pg.Token{pg.Token_DISTINCT, pg.Token_WITHIN, pg.Token_COLLATION, pg.Token_AS, dot}
	for i < len(p.src.tokens) && (!slices.Contains(selectClauses, p.src.kind(i)) || slices.Contains(continues, p.src.kind(i-1))) {
		i = p.src.skip(i)
	}
	return i
}

func (p *prover) readMerge(merge *pg.MergeStmt, outer *queryScope) {
	target := p.readTarget(merge)
	p.need(target.use, "SELECT")
	target.use.merged = true
	source := p.readItem(merge.GetSourceRelation(), outer, nil)
	scope := outer.with(source, target)
	// Every row of the source matters, and of the target those that match one.
	p.readCondition(merge.GetJoinCondition(), scope, target.leaves())
	p.readExpressions(scope, merge.GetReturningList()...)
	next := p.src.at(merge.GetRelation().GetLocation())
	for _, node := range merge.GetMergeWhenClauses() {
		when := node.GetMergeWhenClause()
		switch p.readExpressions(outer.with(source, target), when.GetCondition()); {
		case when.GetMatchKind() == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE:
			p.reject("WHEN NOT MATCHED BY SOURCE concerns every shard.")
		case when.GetCommandType() == pg.CmdType_CMD_UPDATE:
			p.allow(target.use, Update)
			p.readAssignments(when.GetTargetList(), scope)
		case when.GetCommandType() == pg.CmdType_CMD_DELETE:
			p.allow(target.use, Delete)
		case when.GetCommandType() == pg.CmdType_CMD_INSERT:
			p.allow(target.use, Insert)
			for next < len(p.src.tokens) && (p.src.kind(next) != pg.Token_INSERT || p.src.kind(next-1) != pg.Token_THEN) {
				next = p.src.skip(next)
			}
			next++
			p.readMergeInsert(when, next, target.use, merge.GetSourceRelation(), outer.with(source))
		}
	}
}

func (p *prover) readMergeInsert(when *pg.MergeWhenClause, columnsAt int, target *tableUse, source *pg.Node, scope *queryScope) {
	values := when.GetValues()
	if len(values) == 0 || when.GetOverride() == pg.OverridingKind_OVERRIDING_USER_VALUE || slices.ContainsFunc(values, expands) {
		p.reject("It inserts a row whose %s the gateway cannot tell. List the row's values.", sqltext.Ident(target.Key))
		return
	}
	p.readExpressions(scope, values...)
	outputs := &fromItem{}
	for _, value := range values {
		outputs.outputs = append(outputs.outputs, output{term: p.term(value, scope)})
	}
	query := source.GetRangeSubselect().GetSubquery().GetSelectStmt()
	p.readNewRows(target, newRows{
		columns: when.GetTargetList(), columnsAt: columnsAt, lists: [][]*pg.Node{values}, outputs: outputs,
		ends: []int{p.src.skip(p.src.clauseEnd(columnsAt, pg.Token_VALUES)+1) - 1},
		once: len(query.GetValuesLists()) == 1 || len(query.GetTargetList()) > 0 && len(query.GetFromClause()) == 0 && p.allHaveOneValue(query),
	})
}

// newRows is the rows that an INSERT, or an action of a MERGE, adds.
type newRows struct {
	// columns is its list of columns, which starts at the token columnsAt or else would.
	columns   []*pg.Node
	columnsAt int
	// lists holds the expressions of each row, and ends the index of the token after each one's last.
	lists   [][]*pg.Node
	ends    []int
	outputs *fromItem
	// once says that each list gives at most one row.
	once bool
}

// readNewRows fills in the defaults that only the coordinator can evaluate, and notes where the rows' keys come from.
func (p *prover) readNewRows(target *tableUse, rows newRows) {
	p.result.Inserts = true
	var given, added []string
	for _, column := range rows.columns {
		given = append(given, column.GetResTarget().GetName())
	}
	for i := 0; len(rows.columns) == 0 && i < min(len(rows.lists[0]), len(target.Columns)); i++ {
		given = append(given, target.Columns[i].Name)
	}
	var key keyTerm
	if i := slices.Index(given, target.Key); i >= 0 && i < len(rows.outputs.outputs) {
		key = rows.outputs.outputs[i].term
	}
	for r, list := range rows.lists {
		more := []string{""}
		for _, column := range target.Columns {
			i := slices.Index(given, column.Name)
			if i >= 0 && (i >= len(list) || list[i].GetSetToDefault() == nil) {
				continue
			}
			value, onCoordinator := p.evaluateDefault(target, column, rows.once)
			if !onCoordinator {
				continue
			}
			if column.Name == target.Key {
				key = keyTerm{operands: []Operand{{Piece: value}}}.unless(len(rows.lists) > 1)
			}
			if i >= 0 {
				at := p.src.at(list[i].GetSetToDefault().GetLocation())
				p.replace(span{at, at + 1}, value.mark())
			} else if more = append(more, value.mark()); r == 0 {
				added = append(added, column.Name)
			}
		}
		p.replace(span{rows.ends[r], rows.ends[r]}, strings.Join(more, ", "))
	}
	p.addColumns(rows, given, added)
	p.equalities = append(p.equalities, keyEqual{use: target, term: key, inserted: true})
}

func (p *prover) addColumns(rows newRows, given, added []string) {
	switch end := p.src.skip(rows.columnsAt) - 1; {
	case len(added) == 0:
	case len(rows.columns) == 0:
		p.replace(span{rows.columnsAt, rows.columnsAt}, "("+sqltext.Idents(slices.Concat(given, added))+")")
	default:
		p.replace(span{end, end}, ", "+sqltext.Idents(added))
	}
}

// evaluateDefault makes a column's default one of the statement's values, unless a shard gives the same by itself.
func (p *prover) evaluateDefault(target *tableUse, column ShardedColumn, once bool) (value Piece, onCoordinator bool) {
	if column.Default == "" {
		return value, false
	}
	_, tree, err := parseOne("SELECT " + column.Default)
	if err != nil {
		p.reject("The gateway cannot read the default of %s.%s.", target.Name, sqltext.Ident(column.Name))
		return value, false
	}
	trial := &prover{names: p.names}
	walk(tree.GetStmt(), func(node proto.Message) bool {
		trial.rejectWhatWorkersLack(node)
		return true
	})
	if trial.reason == "" && column.Name != target.Key {
		return value, false
	}
	volatile := !p.allHaveOneValue(tree)
	if volatile && !once {
		p.reject("The default of %s.%s is evaluated on the coordinator for each row. Give that column a value, or insert with VALUES.", target.Name, sqltext.Ident(column.Name))
	}
	for _, call := range collect[*pg.FuncCall](tree) {
		name := nameOf(words(call.GetFuncname()))
		p.result.ValuesMayWrite = p.result.ValuesMayWrite || !p.names.HasOneValue(name) && !p.names.RunsOnWorkers(name) && !isSequenceCall(name)
	}
	return Piece{Kind: ValuePiece, Index: p.addValue("("+column.Default+")", volatile)}, true
}
