package change

import (
	"strings"
	"testing"
)

func TestFilesAreAppliedInOrder(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"b.sql a.down.sql a.sql x/down.sql Users.sql":                                        "b.sql a.sql Users.sql",
		"R__views.sql U2__b.sql V10__c.sql V1_10__a.sql V1.9__a.sql V1__a.sql db/V02__b.sql": "V1__a.sql V1.9__a.sql V1_10__a.sql db/V02__b.sql V10__c.sql R__views.sql",
		"first.sql V100000000000000000000__b.sql V9__a.sql last.sql":                         "first.sql V9__a.sql V100000000000000000000__b.sql last.sql",
	} {
		if got := strings.Join(InOrder(strings.Fields(given)), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", given, got, want)
		}
	}
}
