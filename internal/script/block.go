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

// Body is what can be read of a DO block or a function. What it puts together from variables stays unseen.
type Body struct {
	// Definitions holds the statements in it that change the catalog, and Queries those that run queries.
	// In one that it executes from a string, a made-up name stands for each part that is not written out.
	Definitions, Queries []Statement
	// Altered holds the tables of the ALTER TABLE statements of which too little is written out to parse.
	Altered []sqltext.Name
	// Queried holds the tables that its queries name.
	Queried []sqltext.Name
	// Quoted holds the strings in it that could name a table, and Called the words that could call a function.
	Quoted, Called []sqltext.Name
	// Commits says that it holds COMMIT or ROLLBACK.
	Commits bool
}

// ReadBody reads SQL or PL/pgSQL.
func ReadBody(text string) Body {
	var b Body
	src, err := scan(text)
	if err != nil {
		return b
	}
	whole := span{0, len(src.tokens)}
	executes := src.find(whole, "execute") < whole.to
	for _, sp := range src.split(whole, ";") {
		if definition, found := src.definitionIn(sp); found {
			b.Definitions = append(b.Definitions, definition)
			sp.to -= definition.span.to
		}
		b.Queried = append(b.Queried, src.mentions(sp, maxQuoting)...)
		b.readWords(src, sp)
		for _, query := range src.queries(sp) {
			b.readStatements(query)
		}
		// A string may reach EXECUTE by way of a variable.
		if at := min(src.find(sp, "execute"), src.find(sp, ":=")); executes && at < sp.to {
			b.readExecuted(src.assemble(span{at + 1, sp.to}))
		}
	}
	b.Quoted, b.Called = distinct(b.Quoted), distinct(b.Called)
	return b
}

func (b *Body) readWords(src *source, sp span) {
	for i := sp.from; i < sp.to; i++ {
		switch word := src.word(i); {
		case word == "commit", word == "rollback":
			b.Commits = b.Commits || slices.Contains(openingWords, src.word(i-1)) && slices.Contains([]string{";", "and"}, src.word(i+1))
		case src.tokens[i].kind == pg.Token_SCONST:
			if parts, err := sqltext.ParseIdents(unquote(src.slice(span{i, i + 1}))); err == nil {
				b.Quoted = append(b.Quoted, nameOf(parts))
			}
		case src.word(i+1) == "(":
			if name, found := src.tableAt(i); found {
				b.Called = append(b.Called, name)
			}
		}
	}
}

// readStatements reports whether the text could be parsed.
func (b *Body) readStatements(text string) bool {
	statements, err := parseStatements(text)
	for _, st := range statements {
		if _, queries := st.Command.(Query); queries {
			b.Queries = append(b.Queries, st)
		} else {
			b.Definitions = append(b.Definitions, st)
		}
	}
	return err == nil
}

func (b *Body) readExecuted(text string) {
	src, err := scan(text)
	if err != nil || src.startsBlock() || b.readStatements(text) || src.word(0) != "alter" || src.word(1) != "table" {
		return
	}
	at := 2
	if src.word(at) == "if" {
		at += 2
	}
	if name, found := src.tableAt(at); found {
		b.Altered = append(b.Altered, name)
	}
}

func (st *Statement) block(node *pg.DoStmt) Block {
	var b Block
	for _, arg := range node.GetArgs() {
		if arg.GetDefElem().GetDefname() == "as" {
			b.Body = ReadBody(arg.GetDefElem().GetArg().GetString_().GetSval())
		}
	}
	for _, definition := range b.Definitions {
		st.Objects, st.Targets = append(st.Objects, definition.Objects...), append(st.Targets, definition.Targets...)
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

// startsBlock reports whether some statement is a DO block. One within another is left unread, which bounds the work.
func (s *source) startsBlock() bool {
	return slices.ContainsFunc(s.split(span{0, len(s.tokens)}, ";"), func(sp span) bool { return s.word(sp.from) == "do" })
}
