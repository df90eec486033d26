package script

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Distribution says how one of a request's suspects is distributed. Its zero value describes a relation that is not.
type Distribution struct {
	// Router says that the relation is a router itself, and not a view over one.
	Router bool
	// Partitioned says that the application has partitioned the table.
	Partitioned bool
	// Tables identifies the distributed tables that hold the relation's rows.
	Tables []int32
	// Cascades identifies those that the actions of foreign keys change when rows of the relation are deleted.
	Cascades []int32
	// Columns holds the columns that COPY writes by default.
	Columns []string
}

// Resolver tells Rewrite what the names in a statement mean.
type Resolver interface {
	Distribution(relation sqltext.Name) Distribution
	// RunsOnWorkers reports whether a function is harmless, and gives on every worker what it gives on the coordinator.
	RunsOnWorkers(function sqltext.Name) bool
	IsVolatile(function sqltext.Name) bool
}

// RefusalError says why a statement cannot give the right answer on a distributed table.
type RefusalError struct{ Message, Hint string }

func (e *RefusalError) Error() string { return e.Message }

func refusef(hint, format string, args ...any) *RefusalError {
	return &RefusalError{Message: fmt.Sprintf(format, args...), Hint: hint}
}

// Rewritten is a statement as the coordinator must get it.
type Rewritten struct {
	// SQL is empty if the statement can run as it is.
	SQL     string
	Upserts []*Upsert
	// IfRejected, if set, is the reason why SQL may be invalid although the client's statement is valid.
	IfRejected *RefusalError
}

// replacement puts SQL in the place of some tokens, or before a token if its span is empty.
type replacement struct {
	span span
	sql  string
}

// rewriter collects the replacements that one statement needs.
type rewriter struct {
	*relationUse
	names        Resolver
	replacements []replacement
	result       Rewritten
}

// Rewrite makes a statement that has suspects give on routers what it gives on plain tables. If it cannot, it returns a *RefusalError.
func (r *Request) Rewrite(names Resolver) (Rewritten, error) {
	w := &rewriter{relationUse: r.use, names: names}
	for _, step := range []func() *RefusalError{w.refuseMisreadClauses, w.dropOnly, w.copyFromQuery, w.markUpserts, w.readBeforeWriting} {
		if refusal := step(); refusal != nil {
			return Rewritten{}, refusal
		}
	}
	if len(w.replacements) > 0 {
		w.result.SQL = w.src.splice(w.span, w.replacements)
	}
	return w.result, nil
}

func (w *rewriter) distribution(relation *pg.RangeVar) Distribution {
	return w.names.Distribution(relationName(relation))
}

func (w *rewriter) replace(sp span, sql string) {
	w.replacements = append(w.replacements, replacement{sp, sql})
}

func (w *rewriter) insert(before int, sql string) { w.replace(span{before, before}, sql) }

func (w *rewriter) refuseMisreadClauses() *RefusalError {
	for _, relation := range w.relations() {
		switch name, table, column := relationName(relation), w.distribution(relation), w.hasSystemColumn(relation); {
		case table.Router && column != "":
			return refusef("Use the primary key, or a version column of your own.", "the system column %s is not supported on the distributed table %s", column, name)
		case table.Router && slices.Contains(w.sampled, relation):
			return refusef("Filter with WHERE random() < the fraction.", "TABLESAMPLE is not supported on the distributed table %s", name)
		case len(table.Tables) > 0 && slices.Contains(w.unwaited, relation):
			return refusef("Keep a queue in a table that is not distributed. To bound a wait, set lock_timeout.",
				"SKIP LOCKED and NOWAIT are not supported on the distributed table %s", name)
		}
	}
	return nil
}

// dropOnly removes ONLY before a router, whose rows are all in partitions that the application knows nothing of.
func (w *rewriter) dropOnly() *RefusalError {
	for _, relation := range w.relations() {
		if table := w.distribution(relation); !relation.GetInh() && table.Router && !table.Partitioned {
			name := w.src.dotted(w.src.at(relation.GetLocation()))
			whole := span{name.from - 1, name.to}
			if w.src.kind(whole.from) == openParen {
				whole = span{whole.from - 1, whole.to + 1}
			}
			w.replace(whole, w.src.slice(name))
		}
	}
	return nil
}

func (w *rewriter) copyFromQuery() *RefusalError {
	if w.copied == nil {
		return nil
	}
	if table := w.distribution(w.copied); table.Router && !table.Partitioned {
		name := w.src.dotted(w.src.at(w.copied.GetLocation()))
		whole, columns := name, sqltext.Idents(table.Columns)
		if w.src.kind(name.to) == openParen {
			whole.to = w.src.skip(name.to)
			columns = w.src.slice(span{name.to + 1, whole.to - 1})
		}
		w.replace(whole, "(SELECT "+columns+" FROM "+w.src.slice(name)+")")
	}
	return nil
}

// splice returns some tokens with the replacements among them made. Of two that overlap, the outer one counts.
func (s *source) splice(sp span, replacements []replacement) string {
	return spliceWith(sp, replacements, s.slice)
}

// spliceWith is splice, with a function that writes the tokens which stay.
func spliceWith(sp span, replacements []replacement, write func(span) string) string {
	length := func(r replacement) int { return r.span.to - r.span.from }
	ordered := slices.SortedStableFunc(slices.Values(replacements), func(a, b replacement) int {
		return cmp.Or(a.span.from-b.span.from, min(length(a), 1)-min(length(b), 1), length(b)-length(a))
	})
	var parts []string
	next := sp.from
	for _, r := range ordered {
		if r.span.from >= next && r.span.to <= sp.to {
			parts, next = append(parts, write(span{next, r.span.from}), r.sql), r.span.to
		}
	}
	parts = append(parts, write(span{next, sp.to}))
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// clauseEnd returns the index of the first of a keyword outside brackets, or else where the statement or its brackets end.
func (s *source) clauseEnd(from int, keyword pg.Token) int {
	i := from
	for i < len(s.tokens) && s.kind(i) != closeParen && s.kind(i) != semicolon && (s.kind(i) != keyword || s.kind(i-1) == dot || s.kind(i-1) == pg.Token_AS) {
		i = s.skip(i)
	}
	return i
}
