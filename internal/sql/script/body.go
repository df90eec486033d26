package script

import (
	"slices"
	"strings"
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
