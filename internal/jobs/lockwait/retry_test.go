package lockwait

import (
	"slices"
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

func TestABlockerStaysInViewAfterAWaitThatNoSampleSaw(t *testing.T) {
	earlier, other := []jobs.Wait{{PID: 7}}, []jobs.Wait{{PID: 8}}
	for name, c := range map[string]struct {
		err           error
		sampled, want []jobs.Wait
	}{
		"unseen":          {ErrTimeout, nil, earlier},
		"another blocker": {ErrTimeout, other, other},
		"no lock":         {&RetryError{Reason: "the lag is too large"}, nil, nil},
	} {
		if got := blockersToShow(c.err, c.sampled, earlier); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
