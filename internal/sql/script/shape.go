package script

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LiteralClass is what a constant's spelling says about its type.
type LiteralClass byte

// The classes. A string with a prefix, such as E or X, has that letter in lower case as its class.
const (
	IntegerLiteral LiteralClass = '4'
	BigintLiteral  LiteralClass = '8'
	NumericLiteral LiteralClass = '.'
	StringLiteral  LiteralClass = '\''
	DollarLiteral  LiteralClass = '$'
)

// Literal is a constant, as it is written in a statement.
type Literal struct {
	Text  string
	Class LiteralClass
	// Start is its offset in the statement.
	Start int
}

// Value returns what a number or a plain string stands for.
func (l Literal) Value() (value string, known bool) {
	switch l.Class {
	case IntegerLiteral, BigintLiteral, NumericLiteral:
		return l.Text, true
	case StringLiteral:
		inside := l.Text[1 : len(l.Text)-1]
		// A quote that is not doubled ends one part of a string that goes on in the next line.
		return strings.ReplaceAll(inside, "''", "'"), !strings.Contains(strings.ReplaceAll(inside, "''", ""), "'")
	}
	return "", false
}

// literalMark stands before a literal's class in a shape. No statement can hold it.
const literalMark = 0

// AppendShape appends a statement's shape, which is the same for all that differ only in their comments, spaces and the values
// of their constants. It also appends those constants. It uses no parser, and reports whether it has understood the text.
func AppendShape(shape []byte, literals []Literal, text string) (_ []byte, _ []Literal, understood bool) {
	start := len(shape)
	for at := 0; at < len(text); {
		length, class := nextLexeme(text[at:])
		switch c := text[at]; {
		case length == 0:
			return shape, literals, false
		case class != 0:
			shape, literals = append(shape, literalMark, byte(class)), append(literals, Literal{Text: text[at : at+length], Class: class, Start: at})
		case c <= ' ' && strings.IndexByte(" \t\n\r\f\v", c) >= 0, length > 1 && (c == '-' || c == '/'):
			if len(shape) > start && shape[len(shape)-1] != ' ' {
				shape = append(shape, ' ')
			}
		default:
			shape = append(shape, text[at:at+length]...)
		}
		at += length
	}
	return shape, literals, true
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func skipDigits(text string, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

// nextLexeme is lexeme, but also knows numbers and parameters. It returns 0 for what is not closed or is spelt in a rare way.
func nextLexeme(text string) (length int, class LiteralClass) {
	c, next := text[0], byte(0)
	if len(text) > 1 {
		next = text[1]
	}
	switch {
	case c == literalMark, c == '.' && next == '.':
		return 0, 0
	case isDigit(c), c == '.' && isDigit(next):
		return numberLength(text)
	case c == '$' && isDigit(next):
		return skipDigits(text, 1), 0
	case next == '\'' && strings.IndexByte("bBxXnNeE", c) >= 0:
		return closed(text, 1+quotedLength(text[1:], c|0x20 == 'e'), 3), LiteralClass(c | 0x20)
	case c == '\'':
		return closed(text, quotedLength(text, false), 2), StringLiteral
	}
	length, _ = lexeme(text)
	switch {
	case c == '$' && length > 1:
		tag := dollarQuote.FindString(text)
		if length < 2*len(tag) || !strings.HasSuffix(text[:length], tag) {
			return 0, 0
		}
		return length, DollarLiteral
	case c == '/' && next == '*' && length == len(text) && strings.Count(text, "/*") > strings.Count(text[2:], "*/"):
		return 0, 0
	}
	return length, 0
}

// closed returns a string's length, or 0 if it runs to the end of the text without its closing quote.
func closed(text string, length, shortest int) int {
	if length == len(text) && (length < shortest || text[length-1] != '\'' || strings.Count(text, "'")%2 == 1) {
		return 0
	}
	return length
}

func numberLength(text string) (length int, class LiteralClass) {
	length = skipDigits(text, 0)
	whole := length
	if length < len(text) && text[length] == '.' {
		length = skipDigits(text, length+1)
	}
	if exponent := length + 1; exponent < len(text) && text[length]|0x20 == 'e' {
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if end := skipDigits(text, exponent); end > exponent {
			length = end
		}
	}
	if length < len(text) && (startsWord(text[length]) || text[length] == '.' || text[length] == '$') {
		return 0, 0 // as in 0x1F and 1_000
	}
	if length > whole {
		return length, NumericLiteral
	}
	// The smallest number of each type is written as the negative of one that is too large for it, so its type depends on the sign.
	switch value, err := strconv.ParseUint(text[:length], 10, 64); {
	case err != nil || value > 1<<63:
		return length, NumericLiteral
	case value == 1<<31 || value == 1<<63:
		return 0, 0
	case value > 1<<31:
		return length, BigintLiteral
	}
	return length, IntegerLiteral
}

// ShowShape returns a shape with a question mark for each constant, and one for a whole list of them.
func ShowShape(shape string) string {
	var shown strings.Builder
	for rest := shape; rest != ""; {
		before, after, found := strings.Cut(rest, string(rune(literalMark)))
		if shown.WriteString(before); !found {
			break
		}
		shown.WriteByte('?')
		rest = after[1:]
	}
	return strings.TrimRight(repeatedRows.ReplaceAllString(listedConstants.ReplaceAllString(shown.String(), "$1 …)"), "$1 …"), "; ")
}

var (
	listedConstants = regexp.MustCompile(`(?i)(\bIN ?\( ?\?,) ?\?(?: ?, ?\?)* ?\)`)
	repeatedRows    = regexp.MustCompile(`(?i)(\bVALUES ?\([^()]*\),)(?: ?\([^()]*\),?)+`)
)

// Outline returns what holds for every statement of the request's shape. It keeps neither text nor a tree.
func (r *Request) Outline() *Request {
	outline := *r
	outline.SQL, outline.Offset, outline.Arguments, outline.Prepared, outline.use = "", 0, "", nil, nil
	return &outline
}

// WithSQL turns an outline into the request for one statement. It returns nil if that must be parsed for itself.
func (r *Request) WithSQL(sql string) *Request {
	if !r.IsQuery && !r.Kind.ControlsTransaction() || len(r.Suspects)+len(r.Settings) > 0 || slices.Contains(r.Functions, "set_config") {
		return nil
	}
	same := *r
	same.SQL, same.QuotesForUpdate = sql, len(r.Functions) > 0 && forUpdate.MatchString(sql)
	return &same
}
