package script

import (
	"iter"
	"slices"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// longParse lets only one long statement at a time into the parser, since the garbage collector does not see the parser's C memory.
var longParse sync.Mutex

// prepare scans a text and makes sure that it cannot crash the parser. Every statement must pass through it before it is parsed.
func prepare(text string) (*source, error) {
	src, err := scan(text)
	if err != nil {
		return nil, err
	}
	return src, src.checkDepth()
}

// parseStatement parses one of a prepared source's statements. It returns the
// tree with a source that has only that statement's tokens.
func (s *source) parseStatement(sp span) (*source, *pg.RawStmt, error) {
	one := &source{text: s.text, breaks: s.breaks, tokens: s.tokens[sp.from:sp.to], base: s.tokens[sp.from].start}
	// An error at the statement's end is reported at its semicolon, or else at the end of the text.
	text := s.text[one.base:]
	if sp.to < len(s.tokens) {
		text = s.text[one.base:s.tokens[sp.to].end]
	}
	if len(one.tokens) > abridgeAbove {
		longParse.Lock()
		defer longParse.Unlock()
		one.abridged = one.abridge(text)
		if text = one.abridged; one.keptTokens() > maxTreeTokens {
			return nil, nil, &Error{Code: CodeTooLong, At: s.position(int(one.base)), Message: "the statement has more than 200,000 words, numbers and signs, " +
				"apart from rows and listed values that differ only in their constants. Split it."}
		}
	}
	parsed, err := pg.Parse(text)
	if err != nil {
		return nil, nil, s.syntaxError(err, text, int(one.base))
	}
	if len(parsed.GetStmts()) != 1 {
		return nil, nil, &Error{Code: codeSyntax, At: s.position(int(one.base)), Message: "the end of this statement cannot be found."}
	}
	return one, parsed.GetStmts()[0], nil
}

func (s *source) keptTokens() (kept int) {
	for i := range s.tokens {
		if !s.omitted(i) {
			kept++
		}
	}
	return kept
}

// parseOne parses a text that must be exactly one statement.
func parseOne(text string) (*source, *pg.RawStmt, error) {
	src, err := prepare(text)
	if err != nil {
		return nil, nil, err
	}
	spans := slices.Collect(src.statements())
	if len(spans) != 1 {
		return nil, nil, &Error{Code: codeSyntax, Message: "the text is not one statement."}
	}
	return src.parseStatement(spans[0])
}

// These tokens are single punctuation characters.
const (
	openParen    = pg.Token_ASCII_40
	closeParen   = pg.Token_ASCII_41
	comma        = pg.Token_ASCII_44
	minus        = pg.Token_ASCII_45
	dot          = pg.Token_ASCII_46
	semicolon    = pg.Token_ASCII_59
	openBracket  = pg.Token_ASCII_91
	closeBracket = pg.Token_ASCII_93
)

// statements yields the tokens of each statement, without its semicolon. The
// semicolons in a rule's brackets and in a BEGIN ATOMIC body end no statement.
func (s *source) statements() iter.Seq[span] {
	return func(yield func(span) bool) {
		var from, brackets, bodies int
		for i, t := range s.tokens {
			switch before := s.kind(i - 1); t.kind() {
			case openParen:
				brackets++
			case closeParen:
				brackets--
			case pg.Token_ATOMIC:
				if before == pg.Token_BEGIN_P && brackets == 0 && s.createsRoutine(from) && s.opensBody(i+1) {
					bodies++
				}
			case pg.Token_END_P:
				if bodies > 0 && (before == semicolon || before == pg.Token_ATOMIC && s.kind(i-2) == pg.Token_BEGIN_P) {
					bodies--
				}
			case semicolon:
				if brackets > 0 || bodies > 0 {
					continue
				}
				if i > from && !yield(span{from, i}) {
					return
				}
				from, brackets = i+1, 0
			default:
			}
		}
		if from < len(s.tokens) {
			yield(span{from, len(s.tokens)})
		}
	}
}

func (s *source) createsRoutine(from int) bool {
	what := from + 1
	if s.kind(what) == pg.Token_OR {
		what += 2
	}
	return s.kind(from) == pg.Token_CREATE && (s.kind(what) == pg.Token_FUNCTION || s.kind(what) == pg.Token_PROCEDURE)
}

// opensBody tells BEGIN ATOMIC from a column called begin with the alias atomic, by the token that follows.
func (s *source) opensBody(next int) bool {
	return s.kind(next) != comma && s.kind(next) != pg.Token_FROM
}
