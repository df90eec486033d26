package views

import (
	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
)

// highlightLimit is the longest text that is worth the lexer's time.
const highlightLimit = 8 << 10

// token is a run of SQL text and the class that colours it, if any.
type token struct{ class, text string }

func highlight(sql string) []token {
	plain := []token{{text: sql}}
	if len(sql) > highlightLimit {
		return plain
	}
	lexed, err := chroma.Coalesce(lexers.Get("postgresql")).Tokenise(&chroma.TokeniseOptions{State: "root"}, sql)
	if err != nil {
		return plain
	}
	var tokens []token
	for _, t := range lexed.Tokens() {
		tokens = append(tokens, token{class: tokenClass(t.Type), text: t.Value})
	}
	return tokens
}

func tokenClass(t chroma.TokenType) string {
	switch {
	case t.InCategory(chroma.Keyword):
		return "keyword"
	case t.InCategory(chroma.Comment):
		return "comment"
	case t.InCategory(chroma.Literal):
		return "literal"
	case t == chroma.NameBuiltin:
		return "type"
	}
	return ""
}
