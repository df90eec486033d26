package script

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// relationUse holds the ways in which one statement uses relations, as far as a router would get them wrong.
type relationUse struct {
	src       *source
	span      span
	statement proto.Message

	// reads holds every relation other than the target of a write.
	reads  []*pg.RangeVar
	writes []writeTree
	// copied is the table of a COPY TO.
	copied *pg.RangeVar
	// sampled relations have TABLESAMPLE, and unwaited ones SKIP LOCKED or NOWAIT.
	sampled, unwaited []*pg.RangeVar
	// systemColumns holds each use of one, with the name of its table in the place of a schema.
	systemColumns []sqltext.Name
	// outputs holds the names of system columns that the statement gives to values of its own.
	outputs []string
	scopes  []commonTableScope
}

// commonTableScope is a statement with a WITH clause.
type commonTableScope interface {
	proto.Message
	GetWithClause() *pg.WithClause
}

// note is called for each node of the statement, parents first.
func (u *relationUse) note(node proto.Message) {
	if scope, ok := node.(commonTableScope); ok && scope.GetWithClause() != nil {
		u.scopes = append(u.scopes, scope)
	}
	switch node := node.(type) {
	case writeTree:
		u.writes = append(u.writes, node)
	case *pg.RangeVar:
		if !slices.ContainsFunc(u.writes, func(w writeTree) bool { return w.GetRelation() == node }) {
			u.reads = append(u.reads, node)
		}
	case *pg.CopyStmt:
		if !node.GetIsFrom() {
			u.copied = node.GetRelation()
		}
	case *pg.RangeTableSample:
		u.sampled = append(u.sampled, node.GetRelation().GetRangeVar())
	case *pg.SelectStmt:
		for _, clause := range node.GetLockingClause() {
			if clause.GetLockingClause().GetWaitPolicy() != pg.LockWaitPolicy_LockWaitBlock {
				u.unwaited = append(u.unwaited, lockedBy(clause.GetLockingClause(), node)...)
			}
		}
	case *pg.ResTarget:
		if name := node.GetName(); slices.Contains(systemColumns, name) && columnName(node.GetVal()) != name {
			u.outputs = append(u.outputs, name)
		}
	case *pg.ColumnRef:
		if column := nameOf(words(node.GetFields())); slices.Contains(systemColumns, column.Name) {
			u.systemColumns = append(u.systemColumns, column)
		}
	}
}

// lockedBy returns the relations of a query that a locking clause may lock.
func lockedBy(clause *pg.LockingClause, query *pg.SelectStmt) []*pg.RangeVar {
	all := collect[*pg.RangeVar](&pg.List{Items: query.GetFromClause()})
	var named []*pg.RangeVar
	for _, locked := range clause.GetLockedRels() {
		i := slices.IndexFunc(all, func(r *pg.RangeVar) bool { return visibleName(r) == locked.GetRangeVar().GetRelname() })
		if i < 0 {
			return all // it names a subquery
		}
		named = append(named, all[i])
	}
	if len(named) == 0 {
		return all
	}
	return named
}

// dropCommonTableNames takes out the names that refer to a query of a WITH clause, and not to a relation.
func (u *relationUse) dropCommonTableNames() {
	common := map[*pg.RangeVar]bool{}
	for _, scope := range u.scopes {
		with := scope.GetWithClause()
		// definedBy holds the place of the first query that each name is given to, and inside that of the query in which a relation stands.
		definedBy, inside := map[string]int{}, map[*pg.RangeVar]int{}
		for i, query := range slices.Backward(with.GetCtes()) {
			definedBy[query.GetCommonTableExpr().GetCtename()] = i
			for _, relation := range collect[*pg.RangeVar](query) {
				inside[relation] = i
			}
		}
		for _, relation := range collect[*pg.RangeVar](scope) {
			defined, named := definedBy[relation.GetRelname()]
			if place, inWith := inside[relation]; named && relation.GetSchemaname() == "" && (!inWith || with.GetRecursive() || defined < place) {
				common[relation] = true
			}
		}
	}
	isCommon := func(relation *pg.RangeVar) bool { return common[relation] }
	u.reads, u.unwaited = slices.DeleteFunc(u.reads, isCommon), slices.DeleteFunc(u.unwaited, isCommon)
}

func (u *relationUse) relations() []*pg.RangeVar {
	all := slices.Clone(u.reads)
	for _, write := range u.writes {
		all = append(all, write.GetRelation())
	}
	return all
}

// hasSystemColumn returns a system column that the statement may read from a relation, or "".
func (u *relationUse) hasSystemColumn(relation *pg.RangeVar) string {
	for _, column := range u.systemColumns {
		if column.Schema == visibleName(relation) || column.Schema == "" && !slices.Contains(u.outputs, column.Name) {
			return column.Name
		}
	}
	return ""
}

// conflictClause returns the ON CONFLICT clause of a write, unless it is the bare DO NOTHING that postgres_fdw sends by itself.
func conflictClause(write writeTree) *pg.OnConflictClause {
	if insert, ok := write.(*pg.InsertStmt); ok && insert.GetOnConflictClause().GetInfer() != nil {
		return insert.GetOnConflictClause()
	}
	return nil
}

func (u *relationUse) suspects() []sqltext.Name {
	all := u.relations()
	var names []sqltext.Name
	for _, relation := range all {
		upserted := slices.ContainsFunc(u.writes, func(w writeTree) bool { return w.GetRelation() == relation && conflictClause(w) != nil })
		mayReadOwnWrites := len(u.writes) > 0 && len(all) > 1
		if upserted || mayReadOwnWrites || !relation.GetInh() || relation == u.copied || u.hasSystemColumn(relation) != "" ||
			slices.Contains(u.sampled, relation) || slices.Contains(u.unwaited, relation) {
			names = append(names, relationName(relation))
		}
	}
	return distinct(names)
}
