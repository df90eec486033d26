package script

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Verb is the kind of a write.
type Verb int

// The kinds of write.
const (
	Insert Verb = iota
	Update
	Delete
)

// Write is an INSERT, UPDATE or DELETE.
type Write struct {
	Verb  Verb
	Table sqltext.Name
	// Columns holds the columns that it gives values. It is empty for an INSERT that lists none.
	Columns []string
	// Upsert says that an INSERT updates the rows that it conflicts with.
	Upsert bool

	tree writeTree
}

type writeTree interface {
	proto.Message
	GetRelation() *pg.RangeVar
	GetWithClause() *pg.WithClause
	GetReturningList() []*pg.Node
}

// filteredWrite is an UPDATE or a DELETE.
type filteredWrite interface {
	writeTree
	GetWhereClause() *pg.Node
}

func newWrite(node proto.Message) *Write {
	var w Write
	switch node := node.(type) {
	case *pg.InsertStmt:
		w = Write{Verb: Insert, Columns: columnNames(node.GetCols()), Upsert: len(node.GetOnConflictClause().GetTargetList()) > 0, tree: node}
	case *pg.UpdateStmt:
		w = Write{Verb: Update, Columns: columnNames(node.GetTargetList()), tree: node}
	case *pg.DeleteStmt:
		w = Write{Verb: Delete, tree: node}
	}
	w.Table = relationName(w.tree.GetRelation())
	return &w
}

func columnNames(targets []*pg.Node) []string {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = target.GetResTarget().GetName()
	}
	return names
}

// HasSubqueries reports whether some part of it may be computed once for many rows.
func (w *Write) HasSubqueries() bool {
	return len(collect[*pg.SubLink](w.tree))+len(collect[*pg.RangeSubselect](w.tree))+len(collect[*pg.RangeFunction](w.tree)) > 0
}

// KeyOf returns the key of a table, or "" for one that every worker has whole.
type KeyOf func(sqltext.Name) string

// StaysOnShards reports whether running the write on each shard by itself does
// what running it on the whole tables would, given that they are colocated. That
// is so if every row that it reads has the key of the row that it writes.
// Whatever it cannot prove, it denies.
func (w *Write) StaysOnShards(keyOf KeyOf) bool {
	if w.tree.GetWithClause() != nil || len(w.tree.GetReturningList()) > 0 || !plain(w.tree) {
		return false
	}
	key := keyOf(w.Table)
	s := &scope{keyOf: keyOf}
	target := &member{alias: visibleName(w.tree.GetRelation()), key: key, sameKey: true}
	switch tree := w.tree.(type) {
	case *pg.UpdateStmt:
		s.members = []*member{target}
		return !slices.Contains(w.Columns, key) && every(tree.GetFromClause(), s.add) && s.allOnSameKey(tree.GetWhereClause(), tree)
	case *pg.DeleteStmt:
		s.members = []*member{target}
		return every(tree.GetUsingClause(), s.add) && s.allOnSameKey(tree.GetWhereClause(), tree)
	case *pg.InsertStmt:
		conflict := tree.GetOnConflictClause()
		return !slices.Contains(columnNames(conflict.GetTargetList()), key) && len(collect[*pg.SubLink](conflict)) == 0 &&
			s.keepsKey(tree.GetSelectStmt().GetSelectStmt(), slices.Index(w.Columns, key))
	}
	return false
}

// plain reports whether a tree has no construct that would mean something else on a shard.
func plain(tree proto.Message) bool {
	ok := true
	walk(tree, func(node proto.Message) bool {
		switch node := node.(type) {
		case *pg.SetToDefault, *pg.CurrentOfExpr, *pg.LockingClause, *pg.WithClause, *pg.GroupingSet, *pg.RangeTableSample:
			ok = false
		case *pg.RangeVar:
			ok = ok && len(node.GetAlias().GetColnames()) == 0
		case *pg.ColumnRef:
			ok = ok && len(node.GetFields()) <= 2 && nameOf(words(node.GetFields())).Name != "tableoid"
		case *pg.A_Const:
			ok = ok && sqltext.Fold(node.GetSval().GetSval()) != "now"
		}
		return ok
	})
	return ok
}

// maxMembers bounds the work of a proof.
const maxMembers = 64

// scope is the tables of one query.
type scope struct {
	keyOf      KeyOf
	outer      *scope
	members    []*member
	equalities []keyEquality
}

// member is one item of a FROM list.
type member struct {
	alias, key string
	// sameKey says that the write depends only on those of its rows that have the written row's key.
	sameKey  bool
	nullable bool
}

// keyEquality says that a condition equates the keys of two members, so that member has sameKey if by has it.
type keyEquality struct{ member, by *member }

// keepsKey checks the query of an INSERT, whose output at an index becomes the key.
func (s *scope) keepsKey(query *pg.SelectStmt, index int) bool {
	outputs := query.GetTargetList()
	acrossRows := query.GetLimitCount() != nil || query.GetLimitOffset() != nil || len(query.GetDistinctClause()) > 0 ||
		slices.ContainsFunc(collect[*pg.FuncCall](query), func(call *pg.FuncCall) bool { return call.GetOver() != nil })
	if index < 0 || index >= len(outputs) || acrossRows || !every(query.GetFromClause(), s.add) {
		return false
	}
	for _, output := range outputs[:index] {
		if len(collect[*pg.A_Star](output)) > 0 {
			return false
		}
	}
	value := outputs[index].GetResTarget().GetVal()
	source := s.keyOwner(value)
	if fields := words(value.GetColumnRef().GetFields()); len(fields) == 1 && len(s.members) == 1 && fields[0] == s.members[0].key {
		source = s.members[0]
	}
	if source == nil || source.key == "" || source.nullable {
		return false
	}
	source.sameKey = true
	return s.allOnSameKey(query.GetWhereClause(), query)
}

func (s *scope) add(item *pg.Node) bool {
	if len(s.members) == maxMembers {
		return false
	}
	switch item := unwrap(item).(type) {
	case *pg.RangeVar:
		s.members = append(s.members, &member{alias: visibleName(item), key: s.keyOf(relationName(item))})
		return true
	case *pg.JoinExpr:
		return s.join(item)
	case interface {
		proto.Message
		GetAlias() *pg.Alias
	}:
		s.members = append(s.members, &member{alias: item.GetAlias().GetAliasname()})
		return item.GetAlias() != nil && s.whole(item)
	}
	return false
}

// whole reports whether a tree reads only reference tables, of which every worker has all rows.
func (s *scope) whole(tree proto.Message) bool {
	return !slices.ContainsFunc(collect[*pg.RangeVar](tree), func(table *pg.RangeVar) bool { return s.keyOf(relationName(table)) != "" })
}

func (s *scope) join(join *pg.JoinExpr) bool {
	left := join.GetJointype() == pg.JoinType_JOIN_LEFT
	first := len(s.members)
	if !left && join.GetJointype() != pg.JoinType_JOIN_INNER || join.GetAlias() != nil || join.GetJoinUsingAlias() != nil || !s.add(join.GetLarg()) {
		return false
	}
	second := len(s.members)
	if !s.add(join.GetRarg()) {
		return false
	}
	// The condition of a left join filters its right side only.
	filtered := s.members[first:]
	if left {
		filtered = s.members[second:]
		for _, m := range filtered {
			m.nullable = true
		}
	}
	if pair := s.members[first:]; len(pair) == 2 && pair[0].key == pair[1].key && slices.Contains(words(join.GetUsingClause()), pair[0].key) {
		s.equate(pair[0], pair[1], filtered)
	}
	s.filter(join.GetQuals(), filtered)
	return true
}

// filter records the equalities between keys that a condition demands of some members.
func (s *scope) filter(condition *pg.Node, filtered []*member) {
	if and := condition.GetBoolExpr(); and.GetBoolop() == pg.BoolExprType_AND_EXPR {
		for _, part := range and.GetArgs() {
			s.filter(part, filtered)
		}
	}
	if e := condition.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_OP && slices.Equal(words(e.GetName()), []string{"="}) {
		if a, b := s.keyOwner(e.GetLexpr()), s.keyOwner(e.GetRexpr()); a != nil && b != nil {
			s.equate(a, b, filtered)
		}
	}
}

func (s *scope) equate(a, b *member, filtered []*member) {
	for _, t := range []keyEquality{{a, b}, {b, a}} {
		if slices.Contains(filtered, t.member) {
			s.equalities = append(s.equalities, t)
		}
	}
}

// keyOwner returns the member whose key an expression is, written as table.column.
func (s *scope) keyOwner(expression *pg.Node) *member {
	fields := words(expression.GetColumnRef().GetFields())
	for ; s != nil && len(fields) == 2; s = s.outer {
		for _, m := range s.members {
			if m.alias != fields[0] {
				continue
			}
			if m.key == "" || m.key != fields[1] {
				return nil
			}
			return m
		}
	}
	return nil
}

// allOnSameKey reports whether every distributed table of a query, and of its subqueries, is read only at the written row's key.
func (s *scope) allOnSameKey(where *pg.Node, query proto.Message) bool {
	s.filter(where, s.members)
	for range s.members {
		for _, t := range s.equalities {
			t.member.sameKey = t.member.sameKey || t.by.sameKey
		}
	}
	ok := !slices.ContainsFunc(s.members, func(m *member) bool { return m.key != "" && !m.sameKey })
	walk(query, func(node proto.Message) bool {
		sub, nested := node.(*pg.SelectStmt)
		if !nested || node == query {
			return ok
		}
		inner := &scope{keyOf: s.keyOf, outer: s}
		ok = ok && (s.whole(sub) || sub.GetLarg() == nil && every(sub.GetFromClause(), inner.add) && inner.allOnSameKey(sub.GetWhereClause(), sub))
		return false
	})
	return ok
}
