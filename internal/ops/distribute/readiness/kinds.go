package readiness

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Effort says what a problem asks of the operator.
type Effort int

// The efforts, in the order in which they are shown.
const (
	// Loss has a fix that takes something from the application.
	Loss Effort = iota
	// ByHand has no fix that a schema change can run now.
	ByHand
	// Routine has a fix that takes nothing away.
	Routine
)

// ProblemKind is problems with one code, whose fixes give up the same.
type ProblemKind struct {
	Effort      Effort
	Code, Loses string
	Problems    []verdict.Problem
}

// ByKind groups problems, and keeps their order within each effort.
func ByKind(problems []verdict.Problem) (kinds []ProblemKind) {
	for _, p := range problems {
		effort := Routine
		switch {
		case p.Loses != "":
			effort = Loss
		case !p.Fixable():
			effort = ByHand
		}
		i := slices.IndexFunc(kinds, func(k ProblemKind) bool { return k.Effort == effort && k.Code == p.Code && k.Loses == p.Loses })
		if i < 0 {
			i, kinds = len(kinds), append(kinds, ProblemKind{Effort: effort, Code: p.Code, Loses: p.Loses})
		}
		kinds[i].Problems = append(kinds[i].Problems, p)
	}
	slices.SortStableFunc(kinds, func(a, b ProblemKind) int { return cmp.Compare(a.Effort, b.Effort) })
	return kinds
}

var kindTitles = map[string]string{
	"unique_without_key": "Unique keys that lack the distribution key", "exclusion_without_key": "Exclusion constraints that lack the distribution key",
	"foreign_key": "Foreign keys that may cross shards", "foreign_key_action": "Foreign keys with an action that a shard must not carry out",
	"foreign_key_deferred": "Deferred foreign keys onto reference tables", "grouped_view": "Views that group by a primary key",
	"materialized_view": "Materialized views", "sql_function": "Functions that are bound to a table", "row_security": "Tables with row security",
}

// Title says what the problems have in common.
func (k ProblemKind) Title() string {
	title := cmp.Or(kindTitles[k.Code], "Problems with the code "+k.Code)
	if k.Effort == Loss {
		return "Gives up " + k.Loses + ": " + strings.ToLower(title[:1]) + title[1:]
	}
	return title
}
