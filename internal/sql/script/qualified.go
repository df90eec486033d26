package script

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// WithRelations returns the statement with other names for the relations that it qualifies with their schemas. Unlike Render, it
// also finds those in DROP and COMMENT, and it leaves out CONCURRENTLY.
func (st Statement) WithRelations(rename func(sqltext.Name) sqltext.Name) string {
	var words []string
	for i := st.span.from; i < st.span.to; i++ {
		word := st.src.slice(span{i, i + 1})
		if st.src.kind(i+1) == dot && i+3 <= st.span.to {
			if name, err := sqltext.ParseName(st.src.slice(span{i, i + 3})); err == nil && slices.Contains(st.Relations, name) {
				word, i = rename(name).String(), i+2
			}
		}
		if word != "CONCURRENTLY" {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
