package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var (
	queryWords = []string{"select", "perform", "insert", "update", "delete", "merge", "with", "copy"}
	// intoEnds are the words that can follow the variables after PL/pgSQL's INTO.
	intoEnds = []string{"from", "where", "group", "order", "limit", "for"}
)

// Queries returns the queries in a function's SQL or PL/pgSQL body, as plain
// SQL in which variables read as columns. It leaves out those built as strings.
func Queries(body string) []string {
	src, err := scanBody(body)
	if err != nil {
		return nil
	}
	var queries []string
	for _, statement := range src.split(src.whole(), ";") {
		queries = append(queries, src.queries(statement)...)
	}
	return queries
}

func (s *source) queries(statement span) []string {
	var queries []string
	for i := statement.from; i < statement.to; {
		if !slices.Contains(queryWords, s.word(i)) {
			i++
			continue
		}
		// A query ends early if it stands in brackets, or at the head of a loop.
		rest := span{i, statement.to}
		query := span{i, min(s.find(rest, ")"), s.find(rest, "loop"))}
		queries, i = append(queries, s.plainQuery(query)), query.to
	}
	return queries
}

// plainQuery takes PL/pgSQL's PERFORM and INTO out of a query.
func (s *source) plainQuery(sp span) string {
	var parts []string
	if s.word(sp.from) == "perform" {
		parts, sp.from = []string{"SELECT"}, sp.from+1
	}
	into := s.find(sp, "into")
	for into < sp.to && slices.Contains([]string{"insert", "merge"}, s.word(into-1)) {
		into = s.find(span{into + 1, sp.to}, "into")
	}
	rest := sp.to
	for _, word := range intoEnds {
		rest = min(rest, s.find(span{into, sp.to}, word))
	}
	return strings.TrimSpace(strings.Join(append(parts, s.slice(span{sp.from, into}), s.slice(span{rest, sp.to})), " "))
}

// maxQuoting is how many strings within strings are read as SQL.
const maxQuoting = 2

// tableWords are followed by a table's name in a query.
var tableWords = []string{"from", "join", "into", "update", "using", "truncate", "table", "lock", "copy"}

// Mentions lists the tables that the queries in a function's SQL or PL/pgSQL
// body name, those in the strings that it executes included. A name without a
// schema is as written. It errs towards too many: a name may be a variable's.
func Mentions(body string) []sqltext.Name {
	src, err := scanBody(body)
	if err != nil {
		return nil
	}
	return src.mentions(src.whole(), maxQuoting)
}

func (s *source) mentions(sp span, quoting int) []sqltext.Name {
	var names []sqltext.Name
	// listing holds, for each open bracket, whether a comma there is followed by a table.
	listing := []bool{false}
	executing := false
	for i := sp.from; i < sp.to; i++ {
		word, top := s.word(i), len(listing)-1
		switch {
		case word == "(":
			listing = append(listing, false)
		case word == ")" && top > 0:
			listing = listing[:top]
		case word == ";":
			listing, executing = []bool{false}, false
		case word == "execute":
			executing = true
		case s.kind(i) == pg.Token_SCONST && executing && quoting > 0:
			if inner, err := scan(unquote(s.slice(span{i, i + 1}))); err == nil {
				names = append(names, inner.mentions(inner.whole(), quoting-1)...)
			}
		case slices.Contains(tableWords, word), word == "," && listing[top]:
			listing[top] = word != "into" && word != "update"
			if name, found := s.tableAt(i + 1); found {
				names = append(names, name)
			}
		case slices.Contains([]string{"select", "where", "group", "order", "returning", "set", "loop"}, word):
			listing[top] = false
		}
	}
	slices.SortFunc(names, func(a, b sqltext.Name) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(names)
}

func (s *source) tableAt(i int) (sqltext.Name, bool) {
	if s.word(i) == "only" {
		i++
	}
	if i >= len(s.tokens) || s.tokens[i].keyword() == pg.KeywordKind_RESERVED_KEYWORD || s.kind(i) == pg.Token_ICONST {
		return sqltext.Name{}, false
	}
	parts, err := sqltext.ParseIdents(s.slice(s.dotted(i)))
	return nameOf(parts), err == nil
}

// unquote returns the inside of a string constant. Backslash escapes stay as they are.
func unquote(constant string) string {
	if rest, dollar := strings.CutPrefix(constant, "$"); dollar {
		tag, inside, _ := strings.Cut(rest, "$")
		return strings.TrimSuffix(inside, "$"+tag+"$")
	}
	_, inside, _ := strings.Cut(constant, "'")
	return strings.ReplaceAll(strings.TrimSuffix(inside, "'"), "''", "'")
}
