package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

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

// Staged returns a script in which the statement reads temporary copies of some of its sources, or "".
func (st Statement) Staged(names []sqltext.Name) string {
	if st.src.abridged != "" {
		return ""
	}
	return rewriteStaged(st.tree.GetStmt(), func(relation *pg.RangeVar) bool { return slices.Contains(names, relationName(relation)) })
}

// rewriteStaged copies rows before the write begins. A MATERIALIZED query would not do: it is read only as its rows are needed.
func rewriteStaged(original *pg.Node, stage func(*pg.RangeVar) bool) string {
	statement := proto.CloneOf(original)
	var copies strings.Builder
	var staged []sqltext.Name
	for _, relation := range sources(statement) {
		if !stage(relation) {
			continue
		}
		name := relationName(relation)
		copied := "old_" + name.Name
		if !slices.ContainsFunc(staged, func(other sqltext.Name) bool { return other.Name == name.Name }) {
			staged = append(staged, name)
			copies.WriteString("CREATE TEMPORARY TABLE " + sqltext.Ident(copied) + " ON COMMIT DROP AS SELECT * FROM " + name.String() + ";\n")
		}
		if relation.GetAlias() == nil {
			relation.Alias = &pg.Alias{Aliasname: name.Name}
		}
		relation.Schemaname, relation.Relname = "", copied
	}
	if sql := deparse(statement); sql != "" && len(staged) > 0 {
		return copies.String() + sql
	}
	return ""
}
