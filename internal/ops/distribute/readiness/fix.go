package readiness

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// fix is a schema change in stages. Each stage is a transaction of its own, so that no table is scanned under a lock that blocks the
// application. Every fix can run alone, after any other fix of the same report, and a second time.
type fix struct {
	// build holds the statements that say CONCURRENTLY.
	build []string
	// addChecks adds constraints as NOT VALID, and validateChecks reads the rows for them.
	addChecks, validateChecks []string
	// swap changes the catalog only.
	swap []string
	// validate reads the rows for new foreign keys, and adopt then adds those keys to the partitioned tables.
	validate, adopt []string
}

func (f *fix) String() string {
	var parts []string
	if len(f.build) > 0 {
		parts = append(parts, statements(f.build...))
	}
	for _, stage := range [][]string{f.addChecks, f.validateChecks, f.swap, f.validate, f.adopt} {
		if len(stage) > 0 {
			parts = append(parts, "BEGIN;\n"+statements(stage...)+"\nCOMMIT;")
		}
	}
	return strings.Join(parts, "\n")
}

func statements(list ...string) string { return strings.Join(list, ";\n") + ";" }

// lossyFix returns a statement under a comment that says what the application loses by it.
func lossyFix(what, statement string) string { return lossComment(what) + statements(statement) }

const lossPrefix = "-- This gives up "

func lossComment(what string) string { return lossPrefix + what + ".\n" }

// noteLosses copies the comments of each fix to the first problem that has that fix.
func noteLosses(problems []verdict.Problem) {
	seen := map[string]bool{}
	for i, p := range problems {
		var losses []string
		for line := range strings.Lines(p.Fix) {
			if loss, found := strings.CutPrefix(line, lossPrefix); found && !seen[p.Fix] {
				losses = append(losses, strings.TrimSuffix(loss, ".\n"))
			}
		}
		problems[i].Loses, seen[p.Fix] = strings.Join(losses, ", and "), true
	}
}

func dropConstraint(table sqltext.Name, name string) string {
	return ddl.Table.Alter(table, ddl.DropConstraintIfExists(name))
}

func addConstraint(table sqltext.Name, name, definition string) string {
	return ddl.Table.Alter(table, ddl.AddConstraint(catalog.Constraint{Name: name, Definition: definition}))
}

// addCheck makes the fix add a check as NOT VALID, in place of any that an earlier run has left.
func (f *fix) addCheck(table sqltext.Name, name, condition string, validate bool) {
	f.addChecks = append(f.addChecks, dropConstraint(table, name), addConstraint(table, name, ddl.Unvalidated(ddl.CheckConstraintOf(name, condition)).Definition))
	if validate {
		f.validateChecks = append(f.validateChecks, ddl.Table.Alter(table, ddl.ValidateConstraint(name)))
	}
}

// allFixes returns the fixes that a schema change can run, and that are not known to fail. Problems with one cause have the same
// fix, which is needed once.
func allFixes(problems []verdict.Problem) (fixes []string) {
	for _, p := range problems {
		if p.Fixable() && !slices.Contains(fixes, p.Fix) {
			fixes = append(fixes, p.Fix)
		}
	}
	return fixes
}
