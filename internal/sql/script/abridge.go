package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// abridgeAbove is the number of tokens above which a statement is abridged before it is parsed.
	abridgeAbove = 20_000
	// maxTreeTokens bounds the tokens of an abridged statement. A parse tree takes several hundred bytes for each token.
	maxTreeTokens = 200_000
	// maxItemTokens is the most tokens of an item that is compared with others.
	maxItemTokens = 10_000
)

// clauseTokens end a run of items.
var clauseTokens = []pg.Token{
	pg.Token_SELECT, pg.Token_FROM, pg.Token_WHERE, pg.Token_JOIN, pg.Token_ON, pg.Token_GROUP_P, pg.Token_HAVING, pg.Token_ORDER,
	pg.Token_UNION, pg.Token_INTERSECT, pg.Token_EXCEPT, pg.Token_RETURNING, pg.Token_SET, pg.Token_CASE, pg.Token_END_P, semicolon,
}

// itemList is the run of items within one pair of brackets.
type itemList struct {
	// listing says that commas separate items here, as they do the rows of VALUES and the values of IN or ARRAY.
	listing bool
	// separator is the comma, OR or WHEN that starts the current item, at the index from. It is 0 outside a run.
	separator pg.Token
	from      int
	seen      map[string]bool
}

// abridge returns the text of the source's one statement, with spaces in place of each row, listed value,
// OR term and WHEN arm that differs from an earlier one only in its constants. The tree of what is left
// has the same names and kinds of node at the same places. The first, second and last items always stay.
func (s *source) abridge(text string) string {
	abridged := []byte(text)
	stack := []itemList{{}}
	var shape []byte
	for i, t := range s.tokens {
		top := &stack[len(stack)-1]
		switch kind, before := t.kind(), s.kind(i-1); {
		case kind == openParen, kind == openBracket:
			stack = append(stack, itemList{listing: kind == openBracket || before == pg.Token_IN_P})
		case (kind == closeParen || kind == closeBracket) && len(stack) > 1:
			stack = stack[:len(stack)-1]
		case before == dot, kind == pg.Token_OR && top.separator == pg.Token_WHEN:
		case kind == pg.Token_VALUES && s.kind(i+1) == openParen:
			*top = itemList{listing: true}
		case kind == comma && top.listing, kind == pg.Token_OR, kind == pg.Token_WHEN:
			// Only an INSERT's own rows may hold queries, since no relation is ever renamed in those.
			queries := len(stack) == 1 && kind == comma && s.kind(0) == pg.Token_INSERT
			if item := (span{top.from, i}); kind == top.separator && i-top.from <= maxItemTokens && (queries || !s.hasQuery(item)) {
				if shape = s.appendShape(shape[:0], item); top.repeats(shape) {
					repeat := abridged[s.tokens[item.from].start-s.base : t.start-s.base]
					copy(repeat, strings.Repeat(" ", len(repeat)))
				}
			}
			top.separator, top.from = kind, i
		case kind == comma, slices.Contains(clauseTokens, kind):
			*top = itemList{}
		}
	}
	return string(abridged)
}

// repeats reports whether the list has had an item of the shape, and notes that it has.
func (l *itemList) repeats(shape []byte) bool {
	if l.seen[string(shape)] {
		return true
	}
	if l.seen == nil {
		l.seen = map[string]bool{}
	}
	if len(l.seen) < maxTreeTokens {
		l.seen[string(shape)] = true
	}
	return false
}

func (s *source) hasQuery(sp span) bool {
	return slices.ContainsFunc(s.tokens[sp.from:sp.to], func(t token) bool { return t.kind() == pg.Token_SELECT || t.kind() == pg.Token_TABLE })
}

// appendShape writes an item's tokens without the values of its constants.
func (s *source) appendShape(shape []byte, item span) []byte {
	for i := item.from; i < item.to; i++ {
		text := s.slice(span{i, i + 1})
		switch before, after := s.kind(i-1), s.kind(i+1); s.kind(i) {
		case minus:
			if (before == comma || before == openParen) && (after == pg.Token_ICONST || after == pg.Token_FCONST) {
				continue
			}
		case pg.Token_NULL_P, pg.Token_TRUE_P, pg.Token_FALSE_P:
			if before == comma || before == openParen {
				text = ""
			}
		case pg.Token_ICONST, pg.Token_FCONST, pg.Token_BCONST, pg.Token_XCONST:
			text = ""
		case pg.Token_SCONST:
			// The time 'now' is the one string that decides where a statement runs.
			if !strings.EqualFold(unquote(text), "now") {
				text = ""
			}
		default:
		}
		shape = append(append(shape, text...), 0)
	}
	return shape
}

// omitted reports whether the parser did not get the token at an index.
func (s *source) omitted(i int) bool {
	return s.abridged != "" && s.abridged[s.tokens[i].start-s.base] == ' '
}

// addOmittedConstants finds the constants, such as now(), in the items that the parser did not get.
// Each is written as one is in an item that it did get.
func (f *Fragment) addOmittedConstants() {
	if f.src.abridged == "" || len(f.Constants) == 0 {
		return
	}
	head := func(i int) string {
		name := f.src.dotted(i)
		if f.src.kind(name.to) == openParen {
			return sqltext.Fold(f.src.slice(name)) + "("
		}
		return sqltext.Fold(f.src.slice(name))
	}
	heads := map[string]bool{}
	for _, h := range f.replaceables {
		if h.relation.Name == "" {
			heads[head(h.span.from)] = true
		}
	}
	for i := f.span.from; i < f.span.to; i++ {
		if f.src.omitted(i) && f.src.kind(i-1) != dot && heads[head(i)] {
			f.addConstant(i)
		}
	}
}
