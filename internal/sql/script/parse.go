package script

import (
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// longParse lets one long statement at a time into the parser, whose own memory no garbage collector sees.
var longParse sync.Mutex

// prepare is the only way to the parser, since it first makes sure that the text cannot crash it.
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
	var spans []span
	for sp := range src.statements() {
		if spans = append(spans, sp); len(spans) > 1 {
			break
		}
	}
	if len(spans) != 1 {
		return nil, nil, &Error{Code: codeSyntax, Message: "the text is not one statement."}
	}
	return src.parseStatement(spans[0])
}
