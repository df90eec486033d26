package views

import (
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// DistributionView is the form of a distribution, with its readiness report once there is one.
type DistributionView struct {
	Form
	// Members is what the form's tables and keys were read as.
	Members []readiness.Member
	// Keys ranks the first table's columns.
	Keys   []readiness.Candidate
	Report *readiness.Report
}

var (
	memberFields = []string{"table", "key", "reference"}
	optionFields = []string{"verify", "open_links", "rate_limit", "max_wal_mb", "lock_timeout", "retry_for"}
	// distributionFields are all that show their own problems.
	distributionFields = slices.Concat(memberFields, optionFields, []string{"shards", "colocate_with", "cutover"})
)

// pair is one row of the form: a table and its key, as they were typed.
type pair struct{ table, key string }

// pairs returns the rows that are filled in, and an empty one for the next table.
func (v DistributionView) pairs() []pair {
	tables, keys := v.Values["table"], v.Values["key"]
	rows := make([]pair, max(len(tables), len(keys)))
	for i, table := range tables {
		rows[i].table = table
	}
	for i, key := range keys {
		rows[i].key = key
	}
	return append(slices.DeleteFunc(rows, func(row pair) bool { return row == pair{} }), pair{})
}

func (v DistributionView) references() []string {
	return append(slices.DeleteFunc(slices.Clone(v.Values["reference"]), func(name string) bool { return name == "" }), "")
}

// rowID leaves the first of a repeated field its plain name, which its label points at.
func rowID(field string, row int) string {
	if row == 0 {
		return field
	}
	return fmt.Sprintf("%s-%d", field, row+1)
}

// hasFieldProblems reports whether any field has a problem, which the operator must correct before the report matters.
func (v DistributionView) hasFieldProblems() bool {
	return len(v.Besides(distributionFields...)) < len(v.Problems)
}

func (v DistributionView) hasOptionProblems() bool {
	return len(v.Besides(optionFields...)) < len(v.Problems)
}

// findings returns the problems that no field shows. A problem with the same fix as an earlier one refers to that instead of
// repeating it.
func (v DistributionView) findings() []verdict.Problem {
	problems := v.Besides(distributionFields...)
	for i, p := range problems {
		if !p.ByAdmin && p.Fix != "" && slices.ContainsFunc(problems[:i], func(earlier verdict.Problem) bool { return earlier.Fix == p.Fix }) {
			problems[i].Fix, problems[i].Message = "", p.Message+" It is shown above."
		}
	}
	return problems
}

func fixable(problems []verdict.Problem) int {
	return len(slices.DeleteFunc(slices.Clone(problems), func(p verdict.Problem) bool { return p.Fix == "" || p.ByAdmin }))
}

// withMembers returns the form's values with other tables, for which no hazard is accepted yet.
func (v DistributionView) withMembers(members []readiness.Member) url.Values {
	values := url.Values{}
	maps.Copy(values, v.Values)
	for _, field := range append([]string{"accept"}, memberFields...) {
		values.Del(field)
	}
	for _, m := range members {
		if m.Reference() {
			values.Add("reference", m.Name.String())
		} else {
			values.Add("table", m.Name.String())
			values.Add("key", sqltext.Ident(m.Key))
		}
	}
	return values
}

// withKey returns the form's values with another key for the first table.
func (v DistributionView) withKey(column string) url.Values {
	members := slices.Clone(v.Members)
	members[0].Key = column
	return v.withMembers(members)
}

// notableSkew is the ratio of the largest shard's rows to the mean above which the page points out skew.
const notableSkew = 1.5
