package script

import (
	"errors"
	"sort"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"github.com/shardhelm/shardhelm/internal/sqltext"
)

const (
	codeSyntax = "syntax"
	// longestMessage keeps an unclosed quote from bringing the rest of the file into its error.
	longestMessage = 200
	// maxTokens bounds the memory of a tree, which takes some hundred bytes for each token.
	maxTokens = 3_000_000
)

// source is a text and its tokens, comments left out.
type source struct {
	text   string
	tokens []token
	// lines holds the offset at which each line starts.
	lines []int
}

type token struct {
	start, end int32
	kind       pg.Token
	keyword    pg.KeywordKind
}

// span is the tokens from one index up to, and without, another.
type span struct{ from, to int }

func newSource(text string) *source {
	s := &source{text: text}
	offset := 0
	for line := range strings.SplitAfterSeq(text, "\n") {
		s.lines = append(s.lines, offset)
		offset += len(line)
	}
	return s
}

func scan(text string) (*source, error) {
	s := newSource(text)
	scanned, err := pg.Scan(text)
	if err != nil {
		return nil, s.syntaxError(err)
	}
	all := scanned.GetTokens()
	if len(all) > maxTokens {
		return nil, &Error{Code: "too_long", Message: "The script has more than 3 million words, numbers and signs. Split it, and load bulk data with psql."}
	}
	s.tokens = make([]token, 0, len(all))
	for i, t := range all {
		if t.GetToken() == pg.Token_SQL_COMMENT || t.GetToken() == pg.Token_C_COMMENT {
			continue
		}
		if last := len(s.tokens) - 1; last >= 0 && s.escapes(last, t) {
			s.tokens[last].end = t.GetEnd()
			continue
		}
		end := t.GetEnd()
		if t.GetToken() == pg.Token_UIDENT || t.GetToken() == pg.Token_USCONST {
			// The scanner misplaces the end of U&"..." and U&'...'.
			if end = int32(len(text)); i+1 < len(all) {
				end = all[i+1].GetStart()
			}
		}
		s.tokens = append(s.tokens, token{t.GetStart(), end, t.GetToken(), t.GetKeywordKind()})
	}
	return s, nil
}

// escapes reports whether a token is part of the UESCAPE clause of the token at an index.
func (s *source) escapes(i int, next *pg.ScanToken) bool {
	if kind := s.tokens[i].kind; kind != pg.Token_UIDENT && kind != pg.Token_USCONST {
		return false
	}
	return next.GetToken() == pg.Token_UESCAPE || next.GetToken() == pg.Token_SCONST && strings.HasSuffix(s.word(i), "uescape")
}

func (s *source) syntaxError(err error) error {
	failure := &Error{Code: codeSyntax, Message: strings.ToValidUTF8(err.Error(), "?")}
	if placed, ok := errors.AsType[*parser.Error](err); ok && placed.Cursorpos > 0 {
		failure.At = s.position(byteOffset(s.text, placed.Cursorpos))
	}
	if end := byteOffset(failure.Message, longestMessage); end < len(failure.Message) {
		failure.Message = failure.Message[:end] + "…"
	}
	return failure
}

// byteOffset finds the character that PostgreSQL calls a position, counting from 1.
func byteOffset(text string, position int) int {
	for offset := range text {
		if position--; position <= 0 {
			return offset
		}
	}
	return len(text)
}

func (s *source) line(offset int) int { return sort.SearchInts(s.lines, offset+1) }

func (s *source) position(offset int) Position {
	line := s.line(offset)
	return Position{Line: line, Column: 1 + utf8.RuneCountInString(s.text[s.lines[line-1]:offset])}
}

// at returns the index of the first token at or after an offset.
func (s *source) at(offset int32) int {
	return sort.Search(len(s.tokens), func(i int) bool { return s.tokens[i].start >= offset })
}

// word returns a token's text in lower case, with any quotes. It is empty outside the text.
func (s *source) word(i int) string {
	if i < 0 || i >= len(s.tokens) {
		return ""
	}
	return sqltext.Fold(s.slice(span{i, i + 1}))
}

func (s *source) slice(sp span) string {
	if sp.from >= sp.to {
		return ""
	}
	return s.text[s.tokens[sp.from].start:s.tokens[sp.to-1].end]
}

// extent returns the tokens of a statement.
func (s *source) extent(tree *pg.RawStmt) span {
	sp := span{s.at(tree.GetStmtLocation()), len(s.tokens)}
	if tree.GetStmtLen() > 0 {
		sp.to = s.at(tree.GetStmtLocation() + tree.GetStmtLen())
	}
	return sp
}

// dotted returns the tokens of the name that starts at a token.
func (s *source) dotted(from int) span {
	to := from + 1
	for s.word(to) == "." {
		to += 2
	}
	return span{from, min(to, len(s.tokens))}
}

// skip returns the index after a token, or after the whole of the brackets that it opens.
func (s *source) skip(i int) int {
	for depth := 0; i < len(s.tokens); {
		switch s.word(i) {
		case "(", "[":
			depth++
		case ")", "]":
			depth--
		}
		if i++; depth <= 0 {
			break
		}
	}
	return i
}

// find returns the first of a word outside brackets, or the span's end.
func (s *source) find(sp span, word string) int {
	for i := sp.from; i < sp.to; i = s.skip(i) {
		if s.word(i) == word && s.word(i-1) != "." {
			return i
		}
	}
	return sp.to
}

// split cuts a span at each separator outside brackets.
func (s *source) split(sp span, separator string) []span {
	var parts []span
	for sp.from < sp.to {
		end := s.find(sp, separator)
		parts, sp.from = append(parts, span{sp.from, end}), end+1
	}
	return parts
}
