package script

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// readBeforeWriting keeps a write from reading its own rows. On a worker each read is a statement of its own, which sees
// every write before it. So all reads of the table go into materialized queries, and those are counted before the write starts.
func (w *rewriter) readBeforeWriting() *RefusalError {
	for _, write := range w.writes {
		sharesRows := func(other *pg.RangeVar) bool { return w.overlap(write.GetRelation(), other) }
		reads := slices.DeleteFunc(slices.Clone(w.reads), func(r *pg.RangeVar) bool { return !sharesRows(r) && !w.seesCascade(write, r) })
		// An UPDATE or a DELETE reads its own target.
		readByAnotherWrite := slices.ContainsFunc(w.writes, func(other writeTree) bool {
			_, reads := other.(filteredWrite)
			return reads && other != write && sharesRows(other.GetRelation())
		})
		if len(reads) == 0 && !readByAnotherWrite {
			continue
		}
		refusal := refusef("Copy the rows that it reads to a temporary table first, or use two statements.",
			"this statement writes the distributed table %s and reads it in a way that could show it its own writes", relationName(write.GetRelation()))
		if readByAnotherWrite || w.isInCommonTable(write) {
			return refusal
		}
		cured := true // PostgreSQL itself refuses a MERGE into a router
		switch write := write.(type) {
		case *pg.InsertStmt:
			cured = w.materializeSource(write)
		case filteredWrite:
			cured = w.materializeSubqueries(write, reads)
		}
		if !cured {
			return refusal
		}
		w.result.IfRejected = refusal
	}
	return nil
}

func (w *rewriter) overlap(a, b *pg.RangeVar) bool {
	return slices.ContainsFunc(w.distribution(a).Tables, func(id int32) bool { return slices.Contains(w.distribution(b).Tables, id) })
}

// seesCascade reports whether a relation is read after a DELETE's rows have gone, and has rows that go with them.
// A worker runs the actions of foreign keys after each row, where PostgreSQL runs them after the whole statement.
func (w *rewriter) seesCascade(write writeTree, relation *pg.RangeVar) bool {
	_, deletes := write.(*pg.DeleteStmt)
	cascades := w.distribution(write.GetRelation()).Cascades
	if !deletes || !slices.ContainsFunc(w.distribution(relation).Tables, func(id int32) bool { return slices.Contains(cascades, id) }) {
		return false
	}
	return !slices.Contains(collect[*pg.RangeVar](write), relation) || slices.Contains(collect[*pg.RangeVar](&pg.List{Items: write.GetReturningList()}), relation)
}

func (w *rewriter) isInCommonTable(write writeTree) bool {
	return slices.ContainsFunc(collect[*pg.CommonTableExpr](w.statement), func(query *pg.CommonTableExpr) bool {
		return unwrap(query.GetCtequery()) == proto.Message(write)
	})
}

// readWhole is a condition that is always true, and that PostgreSQL evaluates once, before any row, by reading all of a query.
func readWhole(query string) string {
	return "(SELECT pg_catalog.count(*) FROM " + query + ") IS NOT NULL"
}

func (w *rewriter) materializeSource(insert *pg.InsertStmt) bool {
	// RETURNING runs between the rows, and may also read a query of the WITH clause.
	if len(collect[*pg.RangeVar](&pg.List{Items: insert.GetReturningList()})) > 0 {
		return false
	}
	query := insert.GetSelectStmt().GetSelectStmt()
	if rows := query.GetValuesLists(); len(rows) > 0 || query == nil {
		return len(rows) <= 1 // one row is complete before it is written
	}
	src := w.src
	from := src.dotted(src.at(insert.GetRelation().GetLocation())).to
	if insert.GetRelation().GetAlias() != nil {
		from += 2
	}
	if len(insert.GetCols()) > 0 {
		from = src.skip(from)
	}
	if src.kind(from) == pg.Token_OVERRIDING {
		from += 3
	}
	source := span{from, src.clauseEnd(from, pg.Token_RETURNING)}
	if conflict := insert.GetOnConflictClause(); conflict != nil {
		source.to = src.at(conflict.GetLocation())
	}
	const name = "shardhelm_source"
	columns, outputs := w.sourceColumns(query)
	w.insert(source.from, "WITH "+name+columns+" AS MATERIALIZED (")
	w.insert(source.to, ") SELECT "+outputs+" FROM "+name+" WHERE "+readWhole(name))
	return true
}

// sourceColumns returns the column list of the materialized source, and what to select from it. A quoted constant
// or NULL takes its type from the column that it goes into only if it stands in the outermost query.
func (w *rewriter) sourceColumns(query *pg.SelectStmt) (columns, outputs string) {
	var names, selected []string
	for i, target := range query.GetTargetList() {
		value := target.GetResTarget().GetVal()
		if endsInStar(value.GetColumnRef().GetFields()) || endsInStar(value.GetAIndirection().GetIndirection()) {
			return "", "*"
		}
		names = append(names, fmt.Sprintf("c%d", i+1))
		selected = append(selected, names[i])
		if constant := value.GetAConst(); constant.GetIsnull() || constant.GetSval() != nil {
			at := w.src.at(constant.GetLocation())
			selected[i] = w.src.slice(span{at, at + 1})
		}
	}
	if slices.Equal(names, selected) {
		return "", "*"
	}
	return " (" + strings.Join(names, ", ") + ")", strings.Join(selected, ", ")
}

func endsInStar(fields []*pg.Node) bool {
	return len(fields) > 0 && fields[len(fields)-1].GetAStar() != nil
}

// materializeSubqueries moves the subqueries that read the table into the WITH clause. PostgreSQL rejects
// the result if one of them refers to the row that is being written.
func (w *rewriter) materializeSubqueries(write filteredWrite, reads []*pg.RangeVar) bool {
	src := w.src
	target := src.at(write.GetRelation().GetLocation())
	body := span{target, src.clauseEnd(target, semicolon)}
	var moved, conditions []string
	var subqueries []span
	for _, relation := range reads {
		if query := commonTableWith(write, relation); query != nil {
			if query.GetCtematerialized() == pg.CTEMaterialize_CTEMaterializeNever {
				return false
			}
			// A query that is used twice is materialized.
			conditions = append(conditions, readWhole(sqltext.Ident(query.GetCtename())))
		} else if subquery, found := src.outermostQuery(body, src.at(relation.GetLocation())); found {
			subqueries = append(subqueries, subquery)
		} else {
			return false // a join with the table itself, which would have to be copied whole
		}
	}
	for i, subquery := range distinct(subqueries) {
		name := fmt.Sprintf("shardhelm_read_%d", i+1)
		moved, conditions = append(moved, name+" AS MATERIALIZED ("+src.splice(subquery, w.replacements)+")"), append(conditions, readWhole(name))
		w.replace(subquery, "SELECT * FROM "+name)
	}
	if len(moved) > 0 {
		verb, lead := target, "WITH "
		for verb--; src.kind(verb) != pg.Token_UPDATE && src.kind(verb) != pg.Token_DELETE_P; {
			verb--
		}
		if write.GetWithClause() != nil {
			lead = ", "
		}
		w.insert(verb, lead+strings.Join(moved, ", "))
	}
	condition, end := strings.Join(distinct(conditions), " AND "), src.clauseEnd(target, pg.Token_RETURNING)
	if write.GetWhereClause() == nil {
		w.insert(end, "WHERE "+condition)
	} else {
		w.insert(src.clauseEnd(target, pg.Token_WHERE)+1, condition+" AND (")
		w.insert(end, ")")
	}
	return true
}

// commonTableWith returns the query of a write's own WITH clause in which a relation stands, or nil.
func commonTableWith(write writeTree, relation *pg.RangeVar) *pg.CommonTableExpr {
	for _, query := range write.GetWithClause().GetCtes() {
		if slices.Contains(collect[*pg.RangeVar](query), relation) {
			return query.GetCommonTableExpr()
		}
	}
	return nil
}

var queryStarts = []pg.Token{pg.Token_SELECT, pg.Token_WITH, pg.Token_VALUES, pg.Token_TABLE}

// outermostQuery returns the inside of the outermost brackets that hold a token, and with it a query.
func (s *source) outermostQuery(within span, token int) (span, bool) {
	for i := within.from; i < token; i++ {
		if s.kind(i) != openParen {
			continue
		}
		if end := s.skip(i); end <= token {
			i = end - 1
		} else if slices.Contains(queryStarts, s.kind(i+1)) {
			return span{i + 1, end - 1}, true
		}
	}
	return span{}, false
}
