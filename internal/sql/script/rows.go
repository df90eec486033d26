package script

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// addWrite notes what an INSERT, UPDATE, DELETE or MERGE does to the rows of its table.
func (q *Query) addWrite(write writeTree) {
	table := relationName(write.GetRelation())
	q.Written = append(q.Written, table)
	switch write := write.(type) {
	case *pg.InsertStmt:
		q.Filled = append(q.Filled, table)
	case *pg.DeleteStmt:
		if write.GetWhereClause() == nil && len(write.GetUsingClause()) == 0 {
			q.Emptied = append(q.Emptied, table)
		} else {
			q.Deleted = append(q.Deleted, table)
		}
	case *pg.MergeStmt:
		for _, when := range write.GetMergeWhenClauses() {
			if command := when.GetMergeWhenClause().GetCommandType(); command == pg.CmdType_CMD_INSERT {
				q.Filled = append(q.Filled, table)
			} else if command == pg.CmdType_CMD_DELETE {
				q.Deleted = append(q.Deleted, table)
			}
		}
	}
}

// selectsNothing knows the usual ways to copy only a table's columns: LIMIT 0, WHERE false and WHERE 1 = 0.
func selectsNothing(query *pg.SelectStmt) bool {
	limit, where := query.GetLimitCount().GetAConst().GetIval(), query.GetWhereClause()
	truth, test := where.GetAConst().GetBoolval(), where.GetAExpr()
	left, right := test.GetLexpr().GetAConst().GetIval(), test.GetRexpr().GetAConst().GetIval()
	return limit != nil && limit.GetIval() == 0 || truth != nil && !truth.GetBoolval() ||
		left != nil && right != nil && left.GetIval() != right.GetIval() && slices.Equal(words(test.GetName()), []string{"="})
}

// Writes returns each INSERT, UPDATE and DELETE in the statement, those in WITH included.
func (st Statement) Writes() []*Write {
	var writes []*Write
	for _, tree := range collect[writeTree](st.tree) {
		if _, merges := tree.(*pg.MergeStmt); !merges {
			writes = append(writes, newWrite(tree))
		}
	}
	return writes
}

// Returns reports whether the write has RETURNING.
func (w *Write) Returns() bool { return len(w.tree.GetReturningList()) > 0 }

// rows returns the query of an INSERT. It is nil for DEFAULT VALUES.
func (w *Write) rows() *pg.SelectStmt {
	insert, _ := w.tree.(*pg.InsertStmt)
	return insert.GetSelectStmt().GetSelectStmt()
}

// OneRow reports whether the write is an INSERT of at most one row, provided that it calls no function that returns a set.
func (w *Write) OneRow() bool {
	query := w.rows()
	return w.Verb == Insert && (query.GetLimitCount().GetAConst().GetIval().GetIval() == 1 ||
		len(query.GetValuesLists()) <= 1 && len(query.GetFromClause()) == 0 && query.GetLarg() == nil)
}

// TakesDefault reports whether an INSERT may leave a column to its default. Position counts from 0.
func (w *Write) TakesDefault(column string, position int) bool {
	if len(w.Columns) > 0 {
		position = slices.Index(w.Columns, column)
	}
	query := w.rows()
	for query.GetLarg() != nil {
		query = query.GetLarg()
	}
	if rows := query.GetValuesLists(); len(rows) > 0 && position >= 0 {
		return slices.ContainsFunc(rows, func(row *pg.Node) bool {
			values := row.GetList().GetItems()
			return position >= len(values) || values[position].GetSetToDefault() != nil
		})
	}
	// A star counts as one value, since the text does not say how many it gives.
	return position < 0 || len(w.Columns) == 0 && position >= len(query.GetTargetList())
}

// CallsBetweenRows lists the functions that the statement may call after one of its writes has begun.
// A function that is all of an INSERT's FROM clause has returned by then.
func (st Statement) CallsBetweenRows(w *Write) []sqltext.Name {
	var early *pg.RangeFunction
	if from := w.rows().GetFromClause(); len(from) == 1 {
		early = from[0].GetRangeFunction()
	}
	var names []sqltext.Name
	walk(st.tree, func(node proto.Message) bool {
		if call, ok := node.(*pg.FuncCall); ok {
			names = append(names, nameOf(words(call.GetFuncname())))
		}
		return node != proto.Message(early)
	})
	return distinct(names)
}

// sources returns the relations that a statement reads, other than as the target of a write.
func sources(tree proto.Message) []*pg.RangeVar {
	var found, targets []*pg.RangeVar
	walk(tree, func(node proto.Message) bool {
		switch node := node.(type) {
		case *pg.LockingClause, *pg.IntoClause:
			return false
		case writeTree:
			targets = append(targets, node.GetRelation())
		case *pg.RangeVar:
			if !slices.Contains(targets, node) {
				found = append(found, node)
			}
		}
		return true
	})
	return found
}

// Sources lists the relations that the statement reads, other than as the target of a write.
func (st Statement) Sources() []sqltext.Name {
	var names []sqltext.Name
	for _, relation := range sources(st.tree) {
		names = append(names, relationName(relation))
	}
	return distinct(names)
}
