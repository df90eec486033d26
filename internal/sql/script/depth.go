package script

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// maxDepth bounds the depth of a statement's tree. The parser walks its tree on
// the C stack with no check, so a deep one ends the whole process.
const maxDepth = 2000

// level is what lies between two brackets, or between CASE and END.
type level struct {
	closer string
	// base is the depth of the levels around it.
	base int
	// chain counts the operators of the current item, and inner is the deepest level closed in it.
	chain, inner int
	// joins counts the set operations and joins, which chain whole items together.
	joins int
	// deepest is the greatest depth of the items before the current one.
	deepest int
}

func (l *level) depth() int { return 1 + l.joins + max(l.deepest, l.chain+l.inner) }

func (l *level) nextItem() { l.deepest, l.chain, l.inner = max(l.deepest, l.chain+l.inner), 0, 0 }

// checkDepth refuses a text whose tree could be deeper than maxDepth. Brackets
// are not the only danger: each term of 1+1+1 lies one level below the next.
// Lists are flat, and so are chains of AND and OR.
func (s *source) checkDepth() error {
	levels := []level{{}}
	for i, t := range s.tokens {
		top := &levels[len(levels)-1]
		if before := s.kind(i - 1); slices.Contains(operands, t.kind()) || before == dot || before == pg.Token_AS && t.keyword() != pg.KeywordKind_NO_KEYWORD {
			continue // after these two even a keyword is only a name
		}
		switch word := s.word(i); word {
		case "(", "[", "case":
			levels = append(levels, level{closer: closers[word], base: top.base + 1 + top.joins + top.chain})
		case top.closer:
			depth := top.depth()
			levels = levels[:len(levels)-1]
			levels[len(levels)-1].inner = max(levels[len(levels)-1].inner, depth)
		case ";":
			*top = level{closer: top.closer, base: top.base}
		case ",", "and", "or", "when", "then":
			top.nextItem()
		case "union", "intersect", "except", "join", "between", "atomic":
			top.joins++
		case ".":
		default:
			top.chain++
		}
		if top = &levels[len(levels)-1]; top.base+top.depth() > maxDepth {
			return &Error{Code: "too_deep", At: s.position(int(t.start)), Message: fmt.Sprintf(
				"the statement nests or chains more than %d operations. Split it, or list the values with VALUES or IN.", maxDepth)}
		}
	}
	return nil
}

var closers = map[string]string{"(": ")", "[": "]", "case": "end"}

var operands = []pg.Token{pg.Token_IDENT, pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_PARAM}
