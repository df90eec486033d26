package script

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// IsKeyCatalog reports whether a name is that of a catalog table that describes a router's keys wrongly.
func IsKeyCatalog(name sqltext.Name) bool {
	return (name.Name == "pg_constraint" || name.Name == "pg_index") && (name.Schema == "" || name.Schema == "pg_catalog")
}

// WithKeyCatalogs returns the query with those tables, and pg_get_constraintdef, replaced by functions of the same names in a schema.
// It returns "" if the query uses a system column, which a function lacks. pg_dump's queries do.
func (st Statement) WithKeyCatalogs(schema string) string {
	src := st.src
	var sql strings.Builder
	next := int(src.tokens[st.span.from].start)
	replace := func(name span, with string) {
		sql.WriteString(src.text[next:src.tokens[name.from].start] + schema + "." + with)
		next = int(src.tokens[name.to-1].end)
	}
	for i := st.span.from; i < st.span.to; i++ {
		at := slices.IndexFunc(st.replaceables, func(r replaceable) bool { return r.span.from == i && IsKeyCatalog(r.relation) })
		switch word := src.word(i); {
		case slices.Contains([]string{"tableoid", "xmin", "ctid"}, word), word == "only" && src.word(i-1) == "from", word == "table" && i == st.span.from:
			return ""
		case at >= 0:
			replace(st.replaceables[at].span, st.replaceables[at].relation.Name+"()")
		case word == "pg_get_constraintdef" && src.word(i+1) == "(" && src.word(i-1) == ".":
			replace(span{i - 2, i + 1}, word)
		case word == "pg_get_constraintdef" && src.word(i+1) == "(":
			replace(span{i, i + 1}, word)
		}
	}
	return sql.String() + src.text[next:src.tokens[st.span.to-1].end]
}
