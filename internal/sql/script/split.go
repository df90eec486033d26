package script

import (
	"iter"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// The tokens that are one sign.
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
