package readiness

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// fix is a schema change in stages, each a transaction of its own, so that no
// table is read while a lock that blocks the application is held.
//
// Every fix can run alone, after any other of the same report, and again.
type fix struct {
	// build holds the statements that say CONCURRENTLY.
	build []string
	// mark adds checks without a look at the rows, and prove looks.
	mark, prove []string
	// swap changes the catalog only.
	swap []string
	// validate reads the rows for new foreign keys, and adopt gives those to partitioned tables.
	validate, adopt []string
}

func (f *fix) String() string {
	var parts []string
	if len(f.build) > 0 {
		parts = append(parts, statements(f.build...))
	}
	for _, stage := range [][]string{f.mark, f.prove, f.swap, f.validate, f.adopt} {
		if len(stage) > 0 {
			parts = append(parts, "BEGIN;\n"+statements(stage...)+"\nCOMMIT;")
		}
	}
	return strings.Join(parts, "\n")
}

func statements(list ...string) string { return strings.Join(list, ";\n") + ";" }

// giveUp marks a fix that removes something on which the application may rely.
func giveUp(what, statement string) string { return givesUp(what) + statements(statement) }

func givesUp(what string) string { return "-- This gives up " + what + ".\n" }

func alterTable(table sqltext.Name, action string) string {
	return "ALTER TABLE " + table.String() + " " + action
}

func dropConstraint(table sqltext.Name, name string) string {
	return alterTable(table, "DROP CONSTRAINT IF EXISTS "+sqltext.Ident(name))
}

func keepComment(object, text string) []string {
	if text == "" {
		return nil
	}
	return []string{"COMMENT ON " + object + " IS " + sqltext.Literal(text)}
}

// deferral returns the DEFERRABLE clause of a constraint's definition, if it has one.
func deferral(definition string) string {
	tail := definition[strings.LastIndex(definition, ")")+1:]
	for _, clause := range []string{" DEFERRABLE INITIALLY DEFERRED", " DEFERRABLE"} {
		if strings.Contains(tail, clause) {
			return clause
		}
	}
	return ""
}

// listEnd returns the offset of the bracket that closes the first one in SQL that PostgreSQL has printed.
func listEnd(sql string) int {
	var depth int
	var quote rune
	for i, r := range sql {
		switch {
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '"' || r == '\'':
			quote = r
		case r == '(':
			depth++
		case r == ')':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(sql)
}

// allFixes joins the fixes. Problems with one cause have the same fix, which is needed once.
func allFixes(problems []verdict.Problem) string {
	var fixes []string
	for _, p := range problems {
		if p.Fix != "" && !p.ByAdmin && !slices.Contains(fixes, p.Fix) {
			fixes = append(fixes, p.Fix)
		}
	}
	return strings.Join(fixes, "\n\n")
}
