package script

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Quirk is a way in which a statement fails, or behaves differently, on a router.
type Quirk struct {
	Code, Message string
	// Rewrite is SQL that does the statement's job once the table is distributed.
	Rewrite string
}

// The codes of quirks.
const (
	QuirkUpsert       = "upsert"
	QuirkMerge        = "merge"
	QuirkSkipLocked   = "skip_locked"
	QuirkKeyUpdate    = "key_update"
	QuirkCopyTo       = "copy_to"
	QuirkOnly         = "only"
	QuirkSystemColumn = "system_column"
	QuirkOwnWrites    = "own_writes"
	QuirkTableSample  = "tablesample"
	QuirkCurrentOf    = "current_of"
	QuirkLimitLock    = "limit_lock"
)

// Quirks tells how one statement, such as pg_stat_statements shows, fares once
// a table is distributed by a key. A name without a schema is taken to mean the table.
func Quirks(sql string, table sqltext.Name, key string) []Quirk {
	src, tree, err := parseOne(sql)
	if err != nil {
		return nil
	}
	return findQuirks(tree, sql, quirkFinder{table: table, key: key, abridged: src.abridged != ""})
}

// Quirks is like the function Quirks, but for a statement of a script.
func (st Statement) Quirks(table sqltext.Name, key string) []Quirk {
	return findQuirks(st.tree, st.String(), quirkFinder{table: table, key: key, abridged: st.src.abridged != ""})
}

func findQuirks(tree *pg.RawStmt, sql string, f quirkFinder) []Quirk {
	var quirks []Quirk
	for _, relation := range collect[*pg.RangeVar](tree) {
		if f.is(relation) {
			f.aliases = append(f.aliases, visibleName(relation))
		}
	}
	for _, output := range collect[*pg.ResTarget](tree) {
		if name := output.GetName(); slices.Contains(systemColumns, name) && columnName(output.GetVal()) != name {
			f.outputs = append(f.outputs, name)
		}
	}
	walk(tree, func(node proto.Message) bool {
		code, message, rewrite := f.quirkOf(node)
		if code == "" || slices.ContainsFunc(quirks, func(q Quirk) bool { return q.Code == code }) {
			return true
		}
		quirk := Quirk{Code: code, Message: message}
		// A part of a larger statement cannot be replaced by several statements.
		if rewrite != nil && !f.abridged && node == unwrap(tree.GetStmt()) {
			quirk.Rewrite = rewrite()
		}
		if quirk.Rewrite == "" {
			quirk.Rewrite = "-- Connect to the worker that holds the key's shard, and set search_path to the shard's schema.\n" + sql
		}
		quirks = append(quirks, quirk)
		return true
	})
	// Rewriting another quirk gives a different statement, so own writes are reported only if there is no such quirk.
	if !slices.ContainsFunc(quirks, func(q Quirk) bool { return q.Code != QuirkLimitLock }) && f.readsOwnWrites(tree) {
		quirk := Quirk{Code: QuirkOwnWrites, Message: fmt.Sprintf(
			"A statement that writes %s and also reads it may see its own writes, and give wrong rows. Copy what it reads to a table first.", f.table)}
		if !f.abridged {
			quirk.Rewrite = rewriteWithCopies(tree.GetStmt(), f.is)
		}
		return append(quirks, quirk)
	}
	return quirks
}

func (f quirkFinder) readsOwnWrites(tree *pg.RawStmt) bool {
	return slices.ContainsFunc(collect[writeTree](tree), func(write writeTree) bool { return f.is(write.GetRelation()) }) &&
		slices.ContainsFunc(sources(tree), f.is)
}

type quirkFinder struct {
	table sqltext.Name
	key   string
	// aliases holds the names under which the statement knows the table.
	aliases []string
	// outputs holds the names of system columns that the statement gives to values of its own.
	outputs []string
	// abridged says that the tree lacks parts of the statement, so that no rewrite can be made from it.
	abridged bool
}

var systemColumns = []string{"ctid", "xmin", "xmax", "cmin", "cmax"}

func (f quirkFinder) is(relation *pg.RangeVar) bool {
	name := relationName(relation)
	return name.Name == f.table.Name && (name.Schema == "" || name.Schema == f.table.Schema)
}

func (f quirkFinder) quirkOf(node proto.Message) (code, message string, rewrite func() string) {
	if write, ok := node.(filteredWrite); ok && f.is(write.GetRelation()) && write.GetWhereClause().GetCurrentOfExpr() != nil {
		return QuirkCurrentOf, fmt.Sprintf("WHERE CURRENT OF fails on %s. Fetch the row's primary key, and find the row by that.", f.table), nil
	}
	switch node := node.(type) {
	case *pg.InsertStmt:
		if f.is(node.GetRelation()) && node.GetOnConflictClause().GetInfer() != nil {
			return QuirkUpsert, fmt.Sprintf("ON CONFLICT with a list of columns or a constraint fails on %s; only a bare ON CONFLICT DO NOTHING works.", f.table),
				func() string { return rewriteUpsert(node) }
		}
	case *pg.MergeStmt:
		if f.is(node.GetRelation()) {
			return QuirkMerge, fmt.Sprintf("MERGE into %s fails.", f.table), func() string { return rewriteMerge(node) }
		}
	case *pg.UpdateStmt:
		if f.is(node.GetRelation()) && slices.ContainsFunc(node.GetTargetList(), f.changesKey) {
			return QuirkKeyUpdate, fmt.Sprintf("An UPDATE of %s fails where the new %s belongs on another shard.", f.table, sqltext.Ident(f.key)),
				func() string { return rewriteKeyUpdate(node) }
		}
	case *pg.CopyStmt:
		if f.is(node.GetRelation()) && !node.GetIsFrom() {
			return QuirkCopyTo, fmt.Sprintf("COPY %s TO fails; COPY of a query works.", f.table), func() string { return rewriteCopy(node) }
		}
	case *pg.SelectStmt:
		locks := f.locks(node)
		if slices.ContainsFunc(locks, func(c *pg.LockingClause) bool { return c.GetWaitPolicy() != pg.LockWaitPolicy_LockWaitBlock }) {
			return QuirkSkipLocked, fmt.Sprintf("SKIP LOCKED and NOWAIT are ignored on %s: the query waits for a locked row, and may then fail with SQLSTATE 40001.", f.table), nil
		}
		if len(locks) > 0 && node.GetLimitCount() != nil {
			return QuirkLimitLock, fmt.Sprintf("With LIMIT, FOR UPDATE and FOR SHARE may lock every row of %s that matches, not only those returned. "+
				"Select the primary keys first, and lock by those.", f.table), nil
		}
	case *pg.RangeTableSample:
		if f.is(node.GetRelation().GetRangeVar()) {
			return QuirkTableSample, fmt.Sprintf("TABLESAMPLE is ignored on %s, and gives every row. Filter with WHERE random() < the fraction.", f.table), nil
		}
	case *pg.RangeVar:
		if f.is(node) && !node.GetInh() {
			return QuirkOnly, fmt.Sprintf("ONLY %s finds no rows, since they are in its partitions.", f.table), nil
		}
	case *pg.ColumnRef:
		if f.isSystemColumn(nameOf(words(node.GetFields()))) {
			return QuirkSystemColumn, fmt.Sprintf("In %s, one ctid matches a row on every shard, and xmin and its kin are meaningless. Use the primary key.", f.table), nil
		}
	}
	return "", "", nil
}

func (f quirkFinder) changesKey(assignment *pg.Node) bool {
	target := assignment.GetResTarget()
	return target.GetName() == f.key && !slices.Equal(words(target.GetVal().GetColumnRef().GetFields()), []string{f.key})
}

// isSystemColumn takes a column's name, with its table's in the place of a schema.
func (f quirkFinder) isSystemColumn(column sqltext.Name) bool {
	bare := column.Schema == "" && len(f.aliases) > 0 && !slices.Contains(f.outputs, column.Name)
	return slices.Contains(systemColumns, column.Name) && (bare || slices.Contains(f.aliases, column.Schema))
}

// locks returns those of a query's locking clauses that lock rows of the table.
func (f quirkFinder) locks(query *pg.SelectStmt) []*pg.LockingClause {
	var clauses []*pg.LockingClause
	for _, node := range query.GetLockingClause() {
		clause := node.GetLockingClause()
		for _, relation := range collect[*pg.RangeVar](&pg.List{Items: query.GetFromClause()}) {
			named := func(locked *pg.Node) bool { return locked.GetRangeVar().GetRelname() == visibleName(relation) }
			if f.is(relation) && (len(clause.GetLockedRels()) == 0 || slices.ContainsFunc(clause.GetLockedRels(), named)) {
				clauses = append(clauses, clause)
			}
		}
	}
	return clauses
}
