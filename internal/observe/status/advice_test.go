package status

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/observe/monitor"
)

func TestAdvise(t *testing.T) {
	shards := func(bytes int64, rows ...int64) (all []Shard) {
		for _, n := range rows {
			all = append(all, Shard{Size: &monitor.Size{Bytes: bytes, Rows: n}})
		}
		return all
	}
	for name, c := range map[string]struct {
		shards             []Shard
		reasons, suggested int
		skewed             bool
	}{
		"even":           {shards: shards(1, 5000, 6000, 5500)},
		"small":          {shards: shards(1, 900, 1, 1)},
		"not sampled":    {shards: append(shards(1, 9000, 1), Shard{})},
		"too few":        {shards(1, 5000), 1, 8, false},
		"too large":      {shards(50<<30, 5000, 5000), 1, 11, false},
		"skewed":         {shards(1, 9000, 100, 100, 100), 1, 0, true},
		"skewed, of two": {shards(1, 9000, 100), 1, 0, true},
	} {
		got := advise(c.shards, 2)
		if got == nil {
			got = &Advice{}
		}
		if len(got.Reasons) != c.reasons || got.Shards != c.suggested || got.Skewed != c.skewed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
