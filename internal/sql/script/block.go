package script

import (
	"errors"
	"iter"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var (
	// openingWords are followed by a statement in PL/pgSQL.
	openingWords    = []string{"", ";", "begin", "then", "else", "loop"}
	definitionWords = []string{"alter", "create", "drop", "comment", "grant", "revoke", "reindex", "cluster"}
)

// Body is what can be read from the text of a DO block or a function. SQL that it builds from variables cannot be seen.
type Body struct {
	// Altered holds the tables of those ALTER TABLE statements that depend too much on variables to be parsed.
	Altered []sqltext.Name
	// Queried holds the tables that its queries name.
	Queried []sqltext.Name
	// Commits says that it holds COMMIT or ROLLBACK.
	Commits bool

	text  string
	parts []part
	// targets and objects are those of the statements in it that change the catalog.
	targets []sqltext.Name
	objects []string
}

// part is some SQL of a body, or else the words in a piece of it that could call a function.
type part struct {
	sql    string
	called []sqltext.Name
}

// Statements parses the body's statements, in the order in which they are written. In one that it executes
// from a string, a made-up name stands for each part that is not written out. A FOR loop over a query, and a
// cursor variable, appear as DECLARE and CLOSE. A statement that is too long to parse appears as Unsupported.
func (b Body) Statements() iter.Seq[Statement] {
	return func(yield func(Statement) bool) {
		for _, p := range b.parts {
			if len(p.called) > 0 && !yield(Statement{Fragment: Fragment{Functions: p.called}, Command: Calls{}}) {
				return
			}
			for st, err := range statementsOf(p.sql) {
				if bad, ok := errors.AsType[*Error](err); ok && bad.Code == CodeTooLong {
					st.Command = Unsupported{Code: CodeTooLong, Reason: "one statement is too long to be examined. Split it."}
				}
				if st.Command != nil && !yield(st) {
					return
				}
			}
		}
	}
}

// statementsOf parses a text statement by statement, up to the first error.
func statementsOf(text string) iter.Seq2[Statement, error] {
	return func(yield func(Statement, error) bool) {
		src, err := prepare(text)
		if err != nil {
			yield(Statement{}, err)
			return
		}
		for sp := range src.statements() {
			one, tree, err := src.parseStatement(sp)
			if err != nil {
				yield(Statement{}, err)
				return
			}
			if !yield(one.classify(tree), nil) {
				return
			}
		}
	}
}

// Quoted yields the strings in the body that could name a table.
func (b Body) Quoted() iter.Seq[sqltext.Name] {
	return func(yield func(sqltext.Name) bool) {
		src, err := scanBody(b.text)
		for i := 0; err == nil && i < len(src.tokens); i++ {
			if src.kind(i) != pg.Token_SCONST {
				continue
			}
			if parts, err := sqltext.ParseIdents(unquote(src.slice(span{i, i + 1}))); err == nil && !yield(nameOf(parts)) {
				return
			}
		}
	}
}

// bodyReader goes through a body once.
type bodyReader struct {
	Body
	src *source
	// executes says that the body has an EXECUTE somewhere.
	executes bool
	cursors  cursors
	queried  map[sqltext.Name]bool
}

// ReadBody reads SQL or PL/pgSQL.
func ReadBody(text string) Body {
	src, err := scanBody(text)
	if bad, ok := errors.AsType[*Error](err); ok && bad.Code == CodeTooLong {
		return Body{parts: []part{{sql: text}}}
	}
	if err != nil {
		return Body{}
	}
	r := bodyReader{Body: Body{text: text}, src: src, cursors: cursors{bound: map[string]string{}}, queried: map[sqltext.Name]bool{}}
	r.executes = src.find(src.whole(), "execute") < len(src.tokens)
	for rest := src.whole(); rest.from < rest.to; {
		end := src.find(rest, ";")
		r.readPiece(span{rest.from, end})
		rest.from = end + 1
	}
	return r.Body
}

// readPiece reads what lies between two semicolons: one statement, after any heads of blocks, branches and loops.
func (r *bodyReader) readPiece(sp span) {
	src := r.src
	last := span{src.opening(sp, "truncate"), sp.to}
	head := sp
	if at := src.opening(sp, definitionWords...); at < sp.to {
		if one, tree, err := parseOne(src.slice(span{at, sp.to})); err == nil {
			last.from = at
			if r.noteDefinition(one.classify(tree)) {
				head.to = at
			}
		} else if bad, ok := errors.AsType[*Error](err); ok && bad.Code == CodeTooLong {
			last.from = at
		}
	}
	for _, name := range src.mentions(head, maxQuoting) {
		if !r.queried[name] {
			r.Queried, r.queried[name] = append(r.Queried, name), true
		}
	}
	for _, clause := range src.split(head, "loop") {
		r.readClause(clause)
	}
	r.add(src.slice(last))
}

// opening returns the first of some words that starts a statement, or the span's end.
func (s *source) opening(sp span, words ...string) int {
	for i := sp.from; i < sp.to; i++ {
		if s.tokens[i].keyword() != pg.KeywordKind_NO_KEYWORD && slices.Contains(words, s.word(i)) && slices.Contains(openingWords, s.word(i-1)) {
			return i
		}
	}
	return sp.to
}

// noteDefinition reports whether a statement runs no query, and then notes what it changes.
func (r *bodyReader) noteDefinition(st Statement) bool {
	_, queries := st.Command.(Query)
	if !queries {
		r.targets, r.objects = append(r.targets, st.Targets...), append(r.objects, st.Objects...)
	}
	return !queries
}

func (r *bodyReader) add(sql string) {
	if sql != "" {
		r.parts = append(r.parts, part{sql: sql})
	}
}

// readClause reads a stretch that has no LOOP in it.
func (r *bodyReader) readClause(sp span) {
	src := r.src
	r.readWords(sp)
	for _, query := range src.queries(sp) {
		r.add(query)
	}
	// A string may reach EXECUTE by way of a variable.
	if at := min(src.find(sp, "execute"), src.find(sp, ":=")); r.executes && at < sp.to {
		r.readExecuted(src.assemble(span{at + 1, sp.to}))
	}
	r.add(r.cursors.read(src, sp))
}

func (r *bodyReader) readWords(sp span) {
	src := r.src
	var called []sqltext.Name
	seen := map[sqltext.Name]bool{}
	for i := sp.from; i < sp.to; i++ {
		switch kind := src.kind(i); {
		case kind == pg.Token_COMMIT, kind == pg.Token_ROLLBACK:
			r.Commits = r.Commits || slices.Contains(openingWords, src.word(i-1)) && slices.Contains([]string{";", "and"}, src.word(i+1))
		case kind != pg.Token_SCONST && kind != comma && src.kind(i+1) == openParen:
			if name, found := src.tableAt(i); found && !seen[name] {
				called, seen[name] = append(called, name), true
			}
		}
	}
	if len(called) > 0 {
		r.parts = append(r.parts, part{called: called})
	}
}

func (r *bodyReader) readExecuted(text string) {
	src, err := scanBody(text)
	if err != nil || src.startsBlock() {
		return
	}
	r.add(text)
	for st, err := range statementsOf(text) {
		if err == nil {
			r.noteDefinition(st)
			continue
		}
		at := 2
		if src.word(at) == "if" {
			at += 2
		}
		if name, found := src.tableAt(at); found && src.word(0) == "alter" && src.word(1) == "table" {
			r.Altered = append(r.Altered, name)
		}
	}
}

func (st *Statement) block(node *pg.DoStmt) Block {
	var b Block
	for _, arg := range node.GetArgs() {
		if arg.GetDefElem().GetDefname() == "as" {
			b.Body = ReadBody(arg.GetDefElem().GetArg().GetString_().GetSval())
		}
	}
	st.Objects, st.Targets = append(st.Objects, b.objects...), append(st.Targets, b.targets...)
	return b
}

// startsBlock reports whether some statement is a DO block. One within another is left unread, which bounds the work.
func (s *source) startsBlock() bool {
	for sp := range s.statements() {
		if s.kind(sp.from) == pg.Token_DO {
			return true
		}
	}
	return false
}
