package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// The functions here return "" for a statement that has no faithful rewrite.

// rewriteUpsert updates first. If another transaction inserts the row in
// between, the INSERT fails with 40001 rather than losing the update.
func rewriteUpsert(original *pg.InsertStmt) string {
	insert := proto.CloneOf(original)
	conflict := insert.GetOnConflictClause()
	insert.OnConflictClause = &pg.OnConflictClause{Action: pg.OnConflictAction_ONCONFLICT_NOTHING}
	if conflict.GetAction() == pg.OnConflictAction_ONCONFLICT_NOTHING {
		return deparse(insertNode(insert))
	}
	rows, arbiters := insert.GetSelectStmt().GetSelectStmt().GetValuesLists(), conflict.GetInfer().GetIndexElems()
	if len(rows) != 1 || len(arbiters) == 0 || insert.GetWithClause() != nil {
		return ""
	}
	var conditions []*pg.Node
	for _, arbiter := range arbiters {
		column := arbiter.GetIndexElem().GetName()
		conditions = append(conditions, pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, []*pg.Node{pg.MakeStrNode("=")},
			columnNode(column), columnNode("excluded", column), 0))
	}
	update := &pg.UpdateStmt{
		Relation: insert.GetRelation(), TargetList: conflict.GetTargetList(), ReturningList: insert.GetReturningList(),
		WhereClause: and(append(conditions, conflict.GetInfer().GetWhereClause(), conflict.GetWhereClause())...),
	}
	columns, values := columnNames(insert.GetCols()), rows[0].GetList().GetItems()
	for _, node := range collect[*pg.Node](update) {
		if fields := words(node.GetColumnRef().GetFields()); len(fields) == 2 && fields[0] == "excluded" {
			i := slices.Index(columns, fields[1])
			if i < 0 || i >= len(values) || values[i].GetSetToDefault() != nil {
				return ""
			}
			node.Node = values[i].GetNode()
		}
	}
	return deparse(updateNode(update), insertNode(insert))
}

// rewriteMerge handles at most one UPDATE and one INSERT, or a lone DELETE.
func rewriteMerge(merge *pg.MergeStmt) string {
	var matched, unmatched []*pg.Node
	var staging string
	source := []*pg.Node{merge.GetSourceRelation()}
	for _, node := range merge.GetMergeWhenClauses() {
		when := node.GetMergeWhenClause()
		where := and(merge.GetJoinCondition(), when.GetCondition())
		switch command := when.GetCommandType(); {
		case when.GetMatchKind() == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE:
			return ""
		case command == pg.CmdType_CMD_UPDATE:
			matched = append(matched, updateNode(&pg.UpdateStmt{Relation: merge.GetRelation(), TargetList: when.GetTargetList(), FromClause: source, WhereClause: where}))
		case command == pg.CmdType_CMD_DELETE && len(merge.GetMergeWhenClauses()) == 1:
			matched = append(matched, deleteNode(&pg.DeleteStmt{Relation: merge.GetRelation(), UsingClause: source, WhereClause: where}))
		case command == pg.CmdType_CMD_INSERT && len(when.GetValues()) > 0 && len(collect[*pg.SetToDefault](when)) == 0:
			stage, insert := insertUnmatched(merge, when)
			if stage == "" {
				return ""
			}
			staging, unmatched = stage, append(unmatched, insert)
		default:
			return ""
		}
	}
	if len(matched) > 1 || len(unmatched) > 1 || merge.GetWithClause() != nil || len(merge.GetReturningList()) > 0 {
		return ""
	}
	if sql := deparse(append(matched, unmatched...)...); sql != "" {
		return staging + sql
	}
	return ""
}

// insertUnmatched sets the source's unmatched rows aside first, since an INSERT that looked for them would see its own.
func insertUnmatched(merge *pg.MergeStmt, when *pg.MergeWhenClause) (stage string, insert *pg.Node) {
	var alias string
	switch source := unwrap(merge.GetSourceRelation()).(type) {
	case *pg.RangeVar:
		alias = visibleName(source)
	case interface{ GetAlias() *pg.Alias }:
		alias = source.GetAlias().GetAliasname()
	}
	match := selectNode(nil, &pg.Node{Node: &pg.Node_RangeVar{RangeVar: merge.GetRelation()}}, merge.GetJoinCondition())
	exists := &pg.Node{Node: &pg.Node_SubLink{SubLink: &pg.SubLink{SubLinkType: pg.SubLinkType_EXISTS_SUBLINK, Subselect: match}}}
	missing := pg.MakeBoolExprNode(pg.BoolExprType_NOT_EXPR, []*pg.Node{exists}, 0)
	all := pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, 0)
	query := deparse(selectNode([]*pg.Node{all}, merge.GetSourceRelation(), and(missing, when.GetCondition())))
	if alias == "" || query == "" {
		return "", nil
	}
	staged := &pg.RangeVar{Relname: "unmatched", Inh: true, Alias: &pg.Alias{Aliasname: alias}}
	return "CREATE TEMPORARY TABLE unmatched ON COMMIT DROP AS " + query + "\n", insertNode(&pg.InsertStmt{
		Relation: merge.GetRelation(), Cols: when.GetTargetList(), Override: when.GetOverride(),
		SelectStmt: selectNode(when.GetValues(), &pg.Node{Node: &pg.Node_RangeVar{RangeVar: staged}}, nil),
	})
}

// rewriteKeyUpdate takes the rows out, changes them, and puts them back.
func rewriteKeyUpdate(update *pg.UpdateStmt) string {
	if len(update.GetFromClause()) > 0 || update.GetWithClause() != nil {
		return ""
	}
	table := relationName(update.GetRelation()).String()
	remove := deparse(deleteNode(&pg.DeleteStmt{Relation: update.GetRelation(), WhereClause: update.GetWhereClause()}))
	moved := &pg.RangeVar{Relname: "moved", Inh: true, Alias: &pg.Alias{Aliasname: visibleName(update.GetRelation())}}
	return strings.Join([]string{
		"CREATE TEMPORARY TABLE moved (LIKE " + table + ") ON COMMIT DROP;",
		"WITH removed AS (" + strings.TrimSuffix(remove, ";") + " RETURNING *) INSERT INTO moved SELECT * FROM removed;",
		deparse(updateNode(&pg.UpdateStmt{Relation: moved, TargetList: update.GetTargetList(), ReturningList: update.GetReturningList()})),
		"INSERT INTO " + table + " OVERRIDING SYSTEM VALUE SELECT * FROM moved;",
	}, "\n")
}

func rewriteCopy(original *pg.CopyStmt) string {
	columns := "*"
	if listed := words(original.GetAttlist()); len(listed) > 0 {
		columns = sqltext.Idents(listed)
	}
	_, query, err := parseOne("SELECT " + columns + " FROM " + relationName(original.GetRelation()).String())
	if err != nil {
		return ""
	}
	rewritten := proto.CloneOf(original)
	rewritten.Relation, rewritten.Attlist, rewritten.Query = nil, nil, query.GetStmt()
	return deparse(&pg.Node{Node: &pg.Node_CopyStmt{CopyStmt: rewritten}})
}

func deparse(statements ...*pg.Node) string {
	// The deparser takes only a tree that bears the parser's version.
	tree, err := pg.Parse("")
	if err != nil {
		return ""
	}
	lines := make([]string, len(statements))
	for i, statement := range statements {
		tree.Stmts = []*pg.RawStmt{{Stmt: statement}}
		sql, err := pg.Deparse(tree)
		if err != nil {
			return ""
		}
		lines[i] = sql + ";"
	}
	return strings.Join(lines, "\n")
}

// and joins the conditions that are not nil.
func and(conditions ...*pg.Node) *pg.Node {
	conditions = slices.DeleteFunc(conditions, func(c *pg.Node) bool { return c == nil })
	if len(conditions) == 1 {
		return conditions[0]
	}
	return pg.MakeBoolExprNode(pg.BoolExprType_AND_EXPR, conditions, 0)
}

func columnNode(parts ...string) *pg.Node {
	fields := make([]*pg.Node, len(parts))
	for i, part := range parts {
		fields[i] = pg.MakeStrNode(part)
	}
	return pg.MakeColumnRefNode(fields, 0)
}

func selectNode(values []*pg.Node, from, where *pg.Node) *pg.Node {
	query := &pg.SelectStmt{FromClause: []*pg.Node{from}, WhereClause: where, Op: pg.SetOperation_SETOP_NONE}
	for _, value := range values {
		query.TargetList = append(query.TargetList, pg.MakeResTargetNodeWithVal(value, 0))
	}
	return &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: query}}
}

func insertNode(s *pg.InsertStmt) *pg.Node { return &pg.Node{Node: &pg.Node_InsertStmt{InsertStmt: s}} }
func updateNode(s *pg.UpdateStmt) *pg.Node { return &pg.Node{Node: &pg.Node_UpdateStmt{UpdateStmt: s}} }
func deleteNode(s *pg.DeleteStmt) *pg.Node { return &pg.Node{Node: &pg.Node_DeleteStmt{DeleteStmt: s}} }

// WithTemporaryCopies returns a script in which the statement reads temporary copies of some of its sources, or "".
func (st Statement) WithTemporaryCopies(names []sqltext.Name) string {
	if st.src.abridged != "" {
		return ""
	}
	return rewriteWithCopies(st.tree.GetStmt(), func(relation *pg.RangeVar) bool { return slices.Contains(names, relationName(relation)) })
}

// rewriteWithCopies copies rows before the write begins. A MATERIALIZED query would not do: it is read only as its rows are needed.
func rewriteWithCopies(original *pg.Node, stage func(*pg.RangeVar) bool) string {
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
