package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sqltext"
)

// maxQuoting is how many strings within strings are read as SQL.
const maxQuoting = 2

var (
	// tableWords are followed by a table's name in a query.
	tableWords = []string{"from", "join", "into", "update", "using", "truncate", "table", "lock", "copy"}
	// openingWords are followed by a statement in PL/pgSQL.
	openingWords    = []string{"", ";", "begin", "then", "else", "loop"}
	definitionWords = []string{"alter", "create", "drop", "comment", "grant", "revoke", "reindex", "cluster"}
)

// Mentions lists the tables that the queries in a function's SQL or PL/pgSQL
// body name, those in the strings that it executes included. A name without a
// schema is as written. It errs towards too many: a name may be a variable's.
func Mentions(body string) []sqltext.Name {
	src, err := scan(body)
	if err != nil {
		return nil
	}
	return src.mentions(span{0, len(src.tokens)}, maxQuoting)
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
		case s.tokens[i].kind == pg.Token_SCONST && executing && quoting > 0:
			if inner, err := scan(unquote(s.slice(span{i, i + 1}))); err == nil {
				names = append(names, inner.mentions(span{0, len(inner.tokens)}, quoting-1)...)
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
	if i >= len(s.tokens) || s.tokens[i].keyword == pg.KeywordKind_RESERVED_KEYWORD || s.tokens[i].kind == pg.Token_ICONST {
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

// block reads what it can of a DO block. What the block puts together at run time stays unseen.
func (st *Statement) block(node *pg.DoStmt) Block {
	var b Block
	for _, arg := range node.GetArgs() {
		if arg.GetDefElem().GetDefname() != "as" {
			continue
		}
		src, err := scan(arg.GetDefElem().GetArg().GetString_().GetSval())
		if err != nil {
			continue
		}
		for _, sp := range src.split(span{0, len(src.tokens)}, ";") {
			if definition, found := src.definitionIn(sp); found {
				b.Definitions = append(b.Definitions, definition)
				st.Objects, st.Targets = append(st.Objects, definition.Objects...), append(st.Targets, definition.Targets...)
				sp.to -= definition.span.to
			}
			b.Queried = append(b.Queried, src.mentions(sp, maxQuoting)...)
		}
	}
	return b
}

// definitionIn returns the statement that ends a piece of PL/pgSQL, if it changes the catalog and runs no query.
func (s *source) definitionIn(sp span) (Statement, bool) {
	for i := sp.from; i < sp.to; i++ {
		if slices.Contains(definitionWords, s.word(i)) && slices.Contains(openingWords, s.word(i-1)) {
			statements, err := parseStatements(s.slice(span{i, sp.to}))
			if err != nil || len(statements) != 1 {
				break
			}
			_, queries := statements[0].Command.(Query)
			return statements[0], !queries
		}
	}
	return Statement{}, false
}
