package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
)

const (
	// A shard is too large above largeShard, and a suggestion aims at half of that.
	largeShard = 20 << 30
	// leastSkewedRows is the smallest shard that can count as too full.
	leastSkewedRows = 1000
	namedKeys       = 5
	// heavyKeysKept is how long a sample is shown, so that reloading the page does not read the shards again.
	heavyKeysKept = 5 * time.Minute
)

// Advice says why a table would be better off resharded.
type Advice struct {
	Reasons []string `json:"reasons"`
	// Shards is the number to suggest, or 0 if it is the key that should change.
	Shards int  `json:"shards,omitempty"`
	Skewed bool `json:"skewed"`
	// HeavyKeys is set by SampleHeavyKeys.
	HeavyKeys []shardset.Count `json:"heavy_keys,omitempty"`
}

// advise returns nil for shards that are fine. It says nothing of their sizes until all have been sampled.
func advise(shards []Shard, workers int) *Advice {
	var a Advice
	if len(shards) < workers {
		a.Reasons = append(a.Reasons, fmt.Sprintf("It has fewer shards (%d) than there are workers (%d), so some hold none of it.", len(shards), workers))
		a.Shards = 4 * workers
	}
	var bytes, rows, largest, fullest int64
	for _, shard := range shards {
		if shard.Size == nil {
			bytes, rows, largest, fullest = 0, 0, 0, 0
			break
		}
		bytes, rows, largest, fullest = bytes+shard.Size.Bytes, rows+shard.Size.Rows, max(largest, shard.Size.Bytes), max(fullest, shard.Size.Rows)
	}
	if largest > largeShard {
		a.Reasons = append(a.Reasons, fmt.Sprintf("Its largest shard has %d GB, which is slow to move, to index and to vacuum.", largest>>30))
		a.Shards = max(a.Shards, 2*len(shards), int(bytes/(largeShard/2))+1)
	}
	// Of two shards, one can never have twice the mean.
	if ratio := float64(fullest) * float64(len(shards)) / float64(max(1, rows)); len(shards) > 1 && fullest >= leastSkewedRows && ratio >= min(2, 0.75*float64(len(shards))) {
		a.Reasons = append(a.Reasons, fmt.Sprintf("Its fullest shard has %.1f times the mean of rows. More shards part heavy keys that share one, "+
			"and only another key splits a single heavy one.", ratio))
		a.Skewed = true
	}
	if len(a.Reasons) == 0 {
		return nil
	}
	return &a
}

type heavyKeys struct {
	at     time.Time
	counts []shardset.Count
}

// SampleHeavyKeys names the keys that have the most rows, if the table is skewed. They are the application's data.
func (s *Reader) SampleHeavyKeys(ctx context.Context, t TableDetail) {
	if t.Advice == nil || !t.Advice.Skewed {
		return
	}
	first := sqltext.Name{Schema: t.Shards[0].Schema, Name: t.Name.Name}
	stored, _ := s.heavyKeys.Load(first)
	sample, _ := stored.(heavyKeys)
	if time.Since(sample.at) > heavyKeysKept {
		nodes := s.cluster.LastNodes()
		var shards []shardset.SampledShard
		for _, shard := range t.Shards {
			node, err := nodes.Named(shard.Node)
			if err != nil || s.samples.IsDown(node.ID) {
				return
			}
			shards = append(shards, shardset.SampledShard{Node: node.ID, Name: sqltext.Name{Schema: shard.Schema, Name: t.Name.Name}, Expression: sqltext.Ident(t.Key)})
		}
		if sample = (heavyKeys{time.Now(), shardset.Sample(ctx, s.cluster, nodes, shards, t.Size.Bytes, namedKeys)}); len(sample.counts) > 0 {
			s.heavyKeys.Store(first, sample)
		}
	}
	t.Advice.HeavyKeys = slices.Clone(sample.counts[:min(namedKeys, len(sample.counts))])
}
