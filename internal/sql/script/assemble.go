package script

import (
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// unknownPart stands for a part of a string that only running the code would tell.
const unknownPart = "not_written_out"

// assemble returns the string that an expression of constants, || and format() gives.
func (s *source) assemble(sp span) string {
	sp.to = min(s.find(sp, "using"), s.find(sp, "into"), s.find(sp, "loop"))
	var text strings.Builder
	for _, part := range s.split(sp, "||") {
		switch call := s.word(part.from); {
		case call == "format" && s.word(part.from+1) == "(":
			text.WriteString(s.format(s.split(span{part.from + 2, part.to - 1}, ",")))
		case call == "quote_ident":
			text.WriteString(sqltext.Ident(s.constant(span{part.from + 2, part.to - 1})))
		default:
			text.WriteString(s.constant(part))
		}
	}
	return text.String()
}

// constant returns the value of a string constant, or of several joined by ||.
func (s *source) constant(sp span) string {
	var text strings.Builder
	for _, part := range s.split(sp, "||") {
		if part.to == part.from+1 && s.kind(part.from) == pg.Token_SCONST {
			text.WriteString(unquote(s.slice(part)))
		} else {
			text.WriteString(unknownPart)
		}
	}
	return text.String()
}

// format does as PostgreSQL's function of that name, without widths.
func (s *source) format(args []span) string {
	var values []string
	for _, arg := range args {
		values = append(values, s.constant(arg))
	}
	if len(values) == 0 {
		return unknownPart
	}
	var text strings.Builder
	for rest, next := values[0], 1; ; next++ {
		before, after, found := strings.Cut(rest, "%")
		text.WriteString(before)
		end := strings.IndexAny(after, "%sIL")
		if !found || end < 0 {
			return text.String()
		}
		if position, err := strconv.Atoi(strings.TrimSuffix(after[:end], "$")); err == nil && strings.HasSuffix(after[:end], "$") {
			next = position
		}
		value := unknownPart
		// A longer statement than a script could hold is not worth reading.
		if next > 0 && next < len(values) && text.Len() < MaxBytes {
			value = values[next]
		}
		switch after[end] {
		case '%':
			value, next = "%", next-1
		case 'I':
			value = sqltext.Ident(value)
		case 'L':
			value = sqltext.Literal(value)
		}
		text.WriteString(value)
		rest = after[end+1:]
	}
}

// HasUnknownParts reports whether a statement of a Body has a part that is known only at run time.
func (st Statement) HasUnknownParts() bool { return strings.Contains(st.String(), unknownPart) }
