package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// maxSampledColumns bounds the columns that are sampled, and maxCandidates those that are suggested.
	maxSampledColumns = 16
	maxCandidates     = 6
	// minSampleRows is the smallest sample from which a column's values are scored.
	minSampleRows = 200
)

// Candidate is a column that could be a table's key.
type Candidate struct {
	Column string `json:"column"`
	Type   string `json:"type"`
	// Score orders the candidates of one table, and means nothing else.
	Score   int      `json:"score"`
	For     []string `json:"for"`
	Against []string `json:"against"`

	keyType shardkey.Type
}

func (c *Candidate) weigh(points int, format string, args ...any) {
	c.Score += points
	if reason := fmt.Sprintf(format, args...); points > 0 {
		c.For = append(c.For, reason)
	} else {
		c.Against = append(c.Against, reason)
	}
}

// rankKeys ranks the columns of the first member, whose key decides the others'.
func (s *survey) rankKeys(ctx context.Context) (err error) {
	if first := s.shardedMember(s.Members[0].Name); first != nil {
		s.report.Keys, err = s.candidates(ctx, first)
	}
	return err
}

// suggestKeys is rankKeys for a table that has no key yet.
func (s *survey) suggestKeys(ctx context.Context) (err error) {
	if len(s.members) > 0 {
		s.report.Keys, err = s.candidates(ctx, s.members[0])
	}
	return err
}

func (s *survey) candidates(ctx context.Context, m *member) ([]Candidate, error) {
	sameName, err := s.conn.Q.CountSameNamedColumns(ctx, m.root().OID)
	if err != nil {
		return nil, err
	}
	sharing := map[string]int{}
	for _, row := range sameName {
		sharing[row.Name] = int(row.Tables) - 1
	}
	var candidates []Candidate
	for _, column := range m.root().Columns {
		keyType, refusal := rules.KeyTypeOf(m.root(), column.Name, s.server.Encoding)
		if refusal != nil {
			continue
		}
		c := Candidate{Column: column.Name, Type: column.Type, For: []string{}, Against: []string{}, keyType: keyType}
		weighDefinition(&c, m, column)
		s.weighRelations(&c, m, sharing[column.Name])
		candidates = append(candidates, c)
	}
	if candidates = topCandidates(candidates, maxSampledColumns); len(candidates) == 0 {
		return nil, nil
	}
	// The sample holds hashes, so that long values are not read into memory.
	hashes := make([]string, len(candidates))
	for i, c := range candidates {
		column := sqltext.Ident(c.Column)
		hashes[i] = "CASE WHEN " + column + " IS NOT NULL THEN " + c.keyType.Hash(column, 0) + " END"
	}
	sampled, err := s.sample(ctx, m, hashes)
	for i := range candidates {
		weighValues(&candidates[i], sampled, i, cmp.Or(s.report.Shards, s.Shards, DefaultShards))
	}
	return topCandidates(candidates, maxCandidates), err
}

func topCandidates(candidates []Candidate, n int) []Candidate {
	slices.SortStableFunc(candidates, func(a, b Candidate) int { return cmp.Compare(b.Score, a.Score) })
	return candidates[:min(n, len(candidates))]
}

func weighDefinition(c *Candidate, m *member, column catalog.Column) {
	trial := member{Member: Member{Key: c.Column}, family: m.family}
	switch narrow := len(trial.narrowIndexes()); {
	case narrow > 0:
		c.weigh(-10, "%s must be widened", plural(narrow, "unique index", "unique indexes"))
	case slices.ContainsFunc(m.root().Indexes, func(index catalog.Index) bool { return index.IsUnique }):
		c.weigh(15, "is in every unique index")
	}
	if slices.ContainsFunc(m.root().Indexes, func(index catalog.Index) bool { return index.Columns[0] == c.Column }) {
		c.weigh(10, "leads an index, so queries look rows up by it")
	}
	if slices.Contains([]shardkey.Type{shardkey.Date, shardkey.Timestamp, shardkey.Timestamptz}, c.keyType) {
		c.weigh(-30, "a query for a range of time would ask every shard")
	}
	if !column.NotNull {
		c.weigh(-5, "may be NULL")
	}
}

// weighRelations favours a column by which other tables can be colocated.
func (s *survey) weighRelations(c *Candidate, m *member, sharing int) {
	root := m.root()
	for _, fk := range root.ForeignKeys() {
		if slices.Contains(fk.Columns, c.Column) && fk.Referenced() != root.Name {
			c.weigh(15, "refers to %s", fk.Referenced())
			break
		}
	}
	// A table's own identifier is not a column that other tables share, even if they have one of the same name.
	own := c.Column == "id" || slices.ContainsFunc(root.Sequences, func(q catalog.Sequence) bool { return q.ColumnName == c.Column }) ||
		slices.ContainsFunc(root.Indexes, func(index catalog.Index) bool {
			return index.IsUnique && slices.Equal(index.Columns, []string{c.Column})
		})
	if own {
		return
	}
	if i := slices.IndexFunc(s.known, func(t topology.Table) bool { return t.Key == c.Column && t.KeyType == c.keyType }); i >= 0 {
		c.weigh(40, "is the key of %s", s.known[i].Name)
	}
	if sharing > 0 {
		c.weigh(min(45, 10*sharing), "is a column of %s", plural(sharing, "other table", "other tables"))
	}
}

// weighValues scores a column by how evenly its values would spread over the shards.
func weighValues(c *Candidate, sampled sample, column, shards int) {
	rows := len(sampled.rows)
	if rows < minSampleRows {
		return
	}
	counts := map[int64]int{}
	var nulls, mostFrequent int
	for _, row := range sampled.rows {
		if hash := row[column]; hash == nil {
			nulls++
		} else {
			counts[*hash]++
			mostFrequent = max(mostFrequent, counts[*hash])
		}
	}
	// A value overfills a shard if it has more than twice a shard's share of the rows, and more than chance gives in a small sample.
	overfillsShard := func(n int) bool { return n*shards > 2*rows && n*50 > rows }
	switch {
	case len(counts) < min(shards, rows/2):
		c.weigh(-60, "has only %s for %d shards", plural(len(counts), "value", "values"), shards)
	case overfillsShard(mostFrequent):
		c.weigh(-25, "one value holds %d%% of the rows", 100*mostFrequent/rows)
	default:
		c.weigh(20, "has %d values in a sample of %d rows", len(counts), rows)
	}
	if overfillsShard(nulls) {
		c.weigh(-30, "%d%% of the rows are NULL, and all of those go to one shard", 100*nulls/rows)
	}
}

func plural(n int, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, several)
}
