package views

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
)

// DistributionView is the form of a distribution.
type DistributionView struct {
	Form
	Choices status.Choices
	// Keys ranks the first table's columns.
	Keys []readiness.Candidate
}

var (
	memberFields = []string{"table", "key", "reference"}
	// transferFields are those that every transfer takes.
	transferFields = []string{"cutover", "verify", "rate_limit", "max_wal_mb", "lock_timeout", "retry_for"}
	// distributionFields are all that show their own problems.
	distributionFields = slices.Concat(memberFields, transferFields, []string{"shards", "colocate_with", "open_links"})
)

// hasTransferOptions reports whether any of the collapsed fields differs from its default.
func hasTransferOptions(form Form) bool {
	return slices.ContainsFunc([]string{"verify", "open_links", "rate_limit", "max_wal_mb", "lock_timeout", "retry_for"}, func(field string) bool {
		return form.Values.Get(field) != "" && form.Values.Get(field) != "on"
	})
}

func (v DistributionView) colocations() []Option {
	return append([]Option{
		{readiness.ColocateDefault, "Tables with the same key type and shards"}, {readiness.ColocateNone, "No other table"},
	}, optionsOf(v.Choices.Distributed)...)
}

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

// withMembers returns the plan's fields with other tables.
func (p PlanView) withMembers(members []readiness.Member) url.Values {
	values := derivedValues(p.Plan)
	readiness.SetMembers(values, members)
	return values
}

// withKey returns the plan's fields with another key for the first table.
func (p PlanView) withKey(column string) url.Values {
	members := slices.Clone(p.Report.Members)
	members[0].Key = column
	return p.withMembers(members)
}

// notableSkew is the ratio of the largest shard's rows to the mean above which the page points out skew.
const notableSkew = 1.5
