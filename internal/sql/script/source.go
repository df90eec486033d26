package script

import (
	"errors"
	"sort"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	codeSyntax = "syntax"
	// maxMessageLength keeps an unclosed quote from bringing the rest of the file into its error.
	maxMessageLength = 200
	// breakStride is the number of bytes for which a source keeps one count of line breaks.
	breakStride = 1 << 10
)

// source is a text and its tokens, comments left out: all of them, or those of one statement.
type source struct {
	text   string
	tokens []token
	// breaks holds the number of line breaks before each multiple of breakStride.
	breaks []int

	// base is the offset of the one statement, from which the locations in its tree count.
	base int32
	// abridged is what the parser got of the statement, if that was too long to be parsed whole.
	abridged string
}

// span is the tokens from one index up to, and without, another.
type span struct{ from, to int }

func newSource(text string) *source {
	s := &source{text: text, breaks: make([]int, 1+len(text)/breakStride)}
	for i := 1; i < len(s.breaks); i++ {
		s.breaks[i] = s.breaks[i-1] + strings.Count(text[(i-1)*breakStride:i*breakStride], "\n")
	}
	return s
}

// syntaxError places an error that the scanner or the parser found in the part of the text from an offset on.
func (s *source) syntaxError(err error, part string, offset int) error {
	failure := &Error{Code: codeSyntax, Message: strings.ToValidUTF8(err.Error(), "?")}
	if placed, ok := errors.AsType[*parser.Error](err); ok && placed.Cursorpos > 0 {
		failure.At = s.position(offset + byteOffset(part, placed.Cursorpos))
	}
	// The message quotes the text at which the parser stopped, which is all the rest if a quote is not closed.
	if cause, near, quotes := strings.Cut(failure.Message, ` at or near "`); quotes && mayHoldPassword(part) &&
		(strings.ContainsAny(near, "'$") || mistypedPassword.MatchString(part)) {
		failure.Message = cause
	}
	if end := byteOffset(failure.Message, maxMessageLength); end < len(failure.Message) {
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

func (s *source) line(offset int) int {
	return 1 + s.breaks[offset/breakStride] + strings.Count(s.text[offset-offset%breakStride:offset], "\n")
}

func (s *source) position(offset int) Position {
	start := strings.LastIndexByte(s.text[:offset], '\n') + 1
	return Position{Line: s.line(offset), Column: 1 + utf8.RuneCountInString(s.text[start:offset])}
}

// at returns the index of the first token at or after a location in the statement's tree.
func (s *source) at(location int32) int {
	return sort.Search(len(s.tokens), func(i int) bool { return s.tokens[i].start >= s.base+location })
}

// kind returns a token's kind, which is 0 outside the text.
func (s *source) kind(i int) pg.Token {
	if i < 0 || i >= len(s.tokens) {
		return 0
	}
	return s.tokens[i].kind()
}

func (s *source) whole() span { return span{0, len(s.tokens)} }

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
		switch s.kind(i) {
		case openParen, openBracket:
			depth++
		case closeParen, closeBracket:
			depth--
		default:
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
		if t := s.tokens[i]; int(t.end-t.start) == len(word) && s.word(i) == word && s.kind(i-1) != dot {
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
