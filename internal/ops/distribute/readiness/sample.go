package readiness

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	sampleRows = 30_000
	// scanBytes is the size up to which rows are sampled one by one. Sampling whole pages reads less, but is biased if similar rows are stored
	// together.
	scanBytes = 128 << 20
	// guessedRowBytes stands in for statistics that a table does not have yet.
	guessedRowBytes = 100
)

// Size is how large a table is, by its statistics.
type Size struct {
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

func (s *survey) measure(ctx context.Context, oid uint32) (Size, error) {
	row, err := s.conn.Q.MeasureTable(ctx, oid)
	if err != nil {
		return Size{}, err
	}
	size := Size{Rows: row.EstimatedRows, Bytes: row.Bytes}
	partitions, err := s.conn.Q.ListPartitions(ctx, oid)
	if len(partitions) > 0 {
		size = Size{}
	}
	for _, partition := range partitions {
		part, err := s.measure(ctx, partition)
		if err != nil {
			return Size{}, err
		}
		size = Size{Rows: size.Rows + part.Rows, Bytes: size.Bytes + part.Bytes}
	}
	return size, err
}

// sample holds some bigint expressions for each of a bounded number of a table's rows.
type sample struct {
	rows [][]*int64
	// weight is how many of the table's rows each one stands for.
	weight float64
}

// sample reads the same rows each time while the table is unchanged. A table that cannot be read gives an empty sample.
func (s *survey) sample(ctx context.Context, m *member, expressions []string) (sample, error) {
	if slices.ContainsFunc(m.family, func(t ddl.Member) bool { return t.Def.Kind == catalog.Foreign || isTemporary(t.Name) }) {
		return sample{}, nil
	}
	size, err := s.measure(ctx, m.root().OID)
	if err != nil {
		return sample{}, err
	}
	rows, method := size.Rows, "BERNOULLI"
	if rows == 0 {
		rows = size.Bytes / guessedRowBytes
	}
	if size.Bytes > scanBytes {
		method = "SYSTEM"
	}
	share := min(1, sampleRows/float64(max(1, rows)))
	result, _ := s.conn.Query(ctx, fmt.Sprintf("SELECT "+ownQuery+" ARRAY[%s]::bigint[] FROM %s TABLESAMPLE %s (%g) REPEATABLE (1) LIMIT %d", // result carries the error
		strings.Join(expressions, ", "), m.Name, method, 100*share, 3*sampleRows))
	read, err := pgx.CollectRows(result, pgx.RowTo[[]*int64])
	if isUnreadable(ctx, err) {
		return sample{}, nil
	}
	return sample{rows: read, weight: 1 / share}, err
}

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
