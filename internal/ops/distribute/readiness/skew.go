package readiness

import (
	"context"
	"math"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Skew is how the rows of all sharded members together are expected to spread.
type Skew struct {
	// Sampled is how many rows were read.
	Sampled int `json:"sampled"`
	// Rows holds the expected number for each shard.
	Rows []int64 `json:"rows"`
	// Ratio is the fullest shard's rows against the mean.
	Ratio float64 `json:"ratio"`
}

func (s *survey) estimateSkew(ctx context.Context) error {
	if s.report.Shards == 0 {
		return nil
	}
	expected := make([]float64, s.report.Shards)
	var skew Skew
	var total float64
	for _, m := range s.sharded() {
		if m.keyType == "" {
			continue
		}
		sampled, err := s.sample(ctx, m, []string{m.keyType.Expression(sqltext.Ident(m.Key), s.report.Shards)})
		if err != nil {
			return err
		}
		for _, row := range sampled.rows {
			expected[*row[0]] += sampled.weight
			total += sampled.weight
		}
		skew.Sampled += len(sampled.rows)
	}
	if skew.Sampled == 0 {
		return nil
	}
	for _, rows := range expected {
		skew.Rows = append(skew.Rows, int64(math.Round(rows)))
	}
	skew.Ratio = slices.Max(expected) * float64(len(expected)) / total
	s.report.Skew = &skew
	return nil
}
