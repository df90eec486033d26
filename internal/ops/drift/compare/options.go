package compare

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

// compareOptions compares a table's storage options. A router has none.
func (c *comparison) compareOptions() {
	if c.site.Role == Router {
		return
	}
	// A table that has no TOAST table forgets the options for one.
	want := slices.DeleteFunc(slices.Sorted(slices.Values(c.want.Options)), func(option string) bool {
		return !c.relation.HasToast && strings.HasPrefix(option, "toast.")
	})
	if have := slices.Sorted(slices.Values(c.relation.Options)); !slices.Equal(want, have) {
		c.add(Difference{
			Message: "The storage options differ.", Want: strings.Join(want, ", "), Have: strings.Join(have, ", "),
			fixes: []fix{c.alter(addParts, ddl.ReplaceOptions(have, want)...)},
		})
	}
}
