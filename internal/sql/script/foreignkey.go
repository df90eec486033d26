package script

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// ForeignKey is a foreign key as a statement writes it. Name and ReferencedColumns are empty if PostgreSQL is to choose them.
type ForeignKey struct {
	Name                                       string
	Table                                      sqltext.Name
	Columns, ReferencedColumns, ClearedColumns []string
	// OnDelete and OnUpdate are the letters of pg_constraint.
	OnDelete, OnUpdate                        string
	MatchFull, Deferrable, Deferred, NotValid bool
	// IfColumnIsNew says that it belongs to an ADD COLUMN IF NOT EXISTS.
	IfColumnIsNew bool
}

func newForeignKey(c *pg.Constraint, columns []string) ForeignKey {
	return ForeignKey{
		Name: c.GetConname(), Table: relationName(c.GetPktable()),
		Columns: columns, ReferencedColumns: words(c.GetPkAttrs()), ClearedColumns: words(c.GetFkDelSetCols()),
		OnDelete: c.GetFkDelAction(), OnUpdate: c.GetFkUpdAction(),
		MatchFull: c.GetFkMatchtype() == "f", Deferrable: c.GetDeferrable(), Deferred: c.GetInitdeferred(), NotValid: c.GetSkipValidation(),
	}
}

// SplitForeignKeys takes the foreign keys out of a CREATE TABLE or an ALTER TABLE. It returns the rest of the statement, which is
// empty if nothing is left to do. Any other statement is returned whole.
func (st Statement) SplitForeignKeys() (rest string, keys []ForeignKey) {
	src, whole := st.src, st.span
	if len(st.References) == 0 {
		return st.String(), nil
	}
	var kept []string
	split := func(sp span, definition *pg.Node) []ForeignKey {
		text, found := src.splitElement(sp, definition)
		if keys = append(keys, found...); text != "" {
			kept = append(kept, text)
		}
		return keys[len(keys)-len(found):]
	}
	if alter, alters := st.Command.(AlterTable); alters {
		for i, node := range st.tree.GetStmt().GetAlterTableStmt().GetCmds() {
			cmd := node.GetAlterTableCmd()
			found := split(alter.Actions[i].span, cmd.GetDef())
			for j := range found {
				found[j].IfColumnIsNew = cmd.GetMissingOk()
			}
		}
		if len(kept) == 0 {
			return "", keys
		}
		return src.slice(span{whole.from, alter.Actions[0].span.from}) + " " + strings.Join(kept, ", "), keys
	}
	create := st.tree.GetStmt().GetCreateStmt()
	if create == nil || create.GetPartbound() != nil || create.GetOfTypename() != nil {
		return st.String(), nil
	}
	open := src.dotted(src.at(create.GetRelation().GetLocation())).to
	closing := src.skip(open) - 1
	for i, element := range src.split(span{open + 1, closing}, ",") {
		found := split(element, create.GetTableElts()[i])
		for j := range found {
			found[j].NotValid = false // PostgreSQL ignores it on a new table
		}
	}
	return src.slice(span{whole.from, open + 1}) + strings.Join(kept, ", ") + src.slice(span{closing, whole.to}), keys
}

// splitElement does that for one element of a CREATE TABLE, or one action of an ALTER TABLE.
func (s *source) splitElement(sp span, definition *pg.Node) (rest string, keys []ForeignKey) {
	if c := definition.GetConstraint(); c.GetPktable() != nil {
		return "", []ForeignKey{newForeignKey(c, words(c.GetFkAttrs()))}
	}
	column := definition.GetColumnDef()
	var omitted []span
	for _, clause := range s.columnClauses(sp, column) {
		if !clause.refers {
			continue
		}
		switch omitted = append(omitted, clause.span); clause.GetContype() {
		case pg.ConstrType_CONSTR_FOREIGN:
			keys = append(keys, newForeignKey(clause.Constraint, []string{column.GetColname()}))
		case pg.ConstrType_CONSTR_ATTR_DEFERRABLE:
			keys[len(keys)-1].Deferrable = true
		case pg.ConstrType_CONSTR_ATTR_DEFERRED:
			keys[len(keys)-1].Deferrable, keys[len(keys)-1].Deferred = true, true
		default:
		}
	}
	return Fragment{src: s, span: sp}.render(Substitution{}, omitted).SQL, keys
}

// ParseStatement parses a text that is one statement, as if that stood on some line.
func ParseStatement(sql string, line int) (Statement, error) {
	src, tree, err := parseOne(strings.Repeat("\n", line-1) + sql)
	if err != nil {
		return Statement{}, err
	}
	return src.classify(tree), nil
}
