package script

import (
	"regexp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// CodeTooLong is the code of the error for a script, or one statement, that has too many tokens.
const CodeTooLong = "too_long"

const (
	// maxTokens bounds the tokens of a script, and of one statement in a body.
	maxTokens = 3_000_000
	// windowBytes is about how much text the scanner gets at once. It needs over a hundred bytes for each token.
	windowBytes = 32 << 10
	// maxRunBytes bounds a stretch of text that has no space, quote, comma or bracket at which a window could end.
	maxRunBytes = 256 << 10
)

type token struct {
	start, end int32
	// code is a pg.Token and class is a pg.KeywordKind. The smaller types save memory.
	code  uint16
	class uint8
}

func (t token) kind() pg.Token { return pg.Token(t.code) }

func (t token) keyword() pg.KeywordKind { return pg.KeywordKind(t.class) }

// scan reads the tokens of a text that is held to maxTokens.
func scan(text string) (*source, error) { return scanWindows(text, windowBytes, maxTokens) }

// scanBody reads the tokens of a DO block or a function, however many it has.
func scanBody(text string) (*source, error) { return scanWindows(text, windowBytes, len(text)) }

func scanWindows(text string, size, most int) (*source, error) {
	s := newSource(text)
	for from := 0; from < len(text); {
		to, found := windowEnd(text, from, size)
		if !found {
			return nil, &Error{Code: CodeTooLong, At: s.position(to), Message: "the statement goes on for more than 256 kB without a space or a comma. Split it."}
		}
		if err := s.scanWindow(from, to); err != nil {
			return nil, err
		}
		if from = to; len(s.tokens) > most {
			return nil, &Error{Code: CodeTooLong, Message: "The script has more than 3 million words, numbers and signs. Split it, and load bulk data with psql."}
		}
	}
	return s, nil
}

func (s *source) scanWindow(from, to int) error {
	scanned, err := pg.Scan(s.text[from:to])
	if err != nil {
		return s.syntaxError(err, s.text[from:to], from)
	}
	all := scanned.GetTokens()
	for i, found := range all {
		t := token{int32(from) + found.GetStart(), int32(from) + found.GetEnd(), uint16(found.GetToken()), uint8(found.GetKeywordKind())}
		if t.kind() == pg.Token_SQL_COMMENT || t.kind() == pg.Token_C_COMMENT {
			continue
		}
		if last := len(s.tokens) - 1; last >= 0 && s.escapes(last, t) {
			s.tokens[last].end = t.end
			continue
		}
		if t.kind() == pg.Token_UIDENT || t.kind() == pg.Token_USCONST {
			// The scanner misplaces the end of U&"..." and U&'...'.
			if t.end = int32(to); i+1 < len(all) {
				t.end = int32(from) + all[i+1].GetStart()
			}
		}
		s.tokens = append(s.tokens, t)
	}
	return nil
}

// escapes reports whether a token is part of the UESCAPE clause of the token at an index.
func (s *source) escapes(i int, next token) bool {
	if kind := s.tokens[i].kind(); kind != pg.Token_UIDENT && kind != pg.Token_USCONST {
		return false
	}
	return next.kind() == pg.Token_UESCAPE || next.kind() == pg.Token_SCONST && strings.HasSuffix(s.word(i), "uescape")
}

// windowEnd returns an offset, at least size bytes on, that is inside no token and no comment.
// If it finds none in time, it returns the last such offset that it saw.
func windowEnd(text string, from, size int) (end int, found bool) {
	if len(text)-from <= size {
		return len(text), true
	}
	boundary := from
	for at := from; at < len(text); {
		length, complete := lexeme(text[at:])
		switch at += length; {
		case complete && at-from >= size:
			return at, true
		case complete:
			boundary = at
		case at-boundary > maxRunBytes:
			return boundary, false
		}
	}
	return len(text), true
}

var (
	dollarQuote = regexp.MustCompile(`^\$([A-Za-z_\x{80}-\x{10FFFF}][\w\x{80}-\x{10FFFF}]*)?\$`)
	// continuation joins two string constants that have a line break between them.
	continuation = regexp.MustCompile(`^[ \t\f\v]*[\n\r][ \t\n\r\f\v]*'`)
)

// lexeme measures the quoted text, comment, word or single byte with which a text starts.
// Complete says that no token can go on beyond it.
func lexeme(text string) (length int, complete bool) {
	switch c := text[0]; {
	case strings.IndexByte(" \t\n\r\f\v,;()[]", c) >= 0:
		return 1, true
	case strings.HasPrefix(text, "--"):
		if end := strings.IndexAny(text, "\n\r"); end >= 0 {
			return end, true
		}
		return len(text), true
	case strings.HasPrefix(text, "/*"):
		return commentLength(text), true
	case c == '\'', c == '"':
		return quotedLength(text, false), true
	case (c == 'e' || c == 'E') && strings.HasPrefix(text[1:], "'"):
		return 1 + quotedLength(text[1:], true), true
	case c == '$':
		tag := dollarQuote.FindString(text)
		if tag == "" {
			return 1, false
		}
		if end := strings.Index(text[len(tag):], tag); end >= 0 {
			return end + 2*len(tag), true
		}
		return len(text), true
	case startsWord(c):
		for length < len(text) && (startsWord(text[length]) || text[length] == '$' || '0' <= text[length] && text[length] <= '9') {
			length++
		}
		return length, false
	}
	return 1, false
}

func startsWord(c byte) bool { return c == '_' || c >= 0x80 || 'a' <= c|0x20 && c|0x20 <= 'z' }

func commentLength(text string) int {
	for at, depth := 2, 1; at+1 < len(text); at++ {
		switch text[at : at+2] {
		case "/*":
			depth, at = depth+1, at+1
		case "*/":
			if depth, at = depth-1, at+1; depth == 0 {
				return at + 1
			}
		}
	}
	return len(text)
}

// quotedLength measures a string constant or a quoted name. With backslashes, one escapes the byte after it.
func quotedLength(text string, backslashes bool) int {
	quote := text[0]
	for at := 1; at < len(text); at++ {
		switch rest := text[at+1:]; {
		case text[at] == '\\' && backslashes:
			at++
		case text[at] != quote:
		case rest != "" && rest[0] == quote:
			at++
		case quote == '\'' && continuation.MatchString(rest):
			at += len(continuation.FindString(rest))
		default:
			return at + 1
		}
	}
	return len(text)
}
