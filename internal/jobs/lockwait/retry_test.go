package lockwait

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestDescribeNamesEachKindOfBlocker(t *testing.T) {
	for want, blocker := range map[string]jobs.Wait{
		"process 7 (role app) on w1":                         {Node: "w1", PID: 7, Role: "app"},
		"process 7 (autovacuum) on w1, which holds public.t": {Node: "w1", PID: 7, Relation: "public.t"},
		"a prepared transaction on w1, which holds public.t": {Node: "w1", Relation: "public.t"},
	} {
		if got := DescribeBlockers([]jobs.Wait{blocker, blocker}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
