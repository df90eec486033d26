package mover

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func tableOf(sources, targets int, targetKey string) *Table {
	return &Table{
		Def:     catalog.Table{Columns: []catalog.Column{{Name: "k", Type: "integer"}, {Name: "v", Type: "text"}}},
		Sources: make([]Location, sources), Targets: make([]Location, targets),
		SourceKey: Key{Column: "k", Type: shardkey.Integer}, TargetKey: Key{Column: targetKey, Type: shardkey.Text},
	}
}

func TestPartsOfTheLastSource(t *testing.T) {
	merge := tableOf(4, 1, "")
	merge.Cells = make([]jobs.Cell, 4)
	for name, c := range map[string]struct {
		table      *Table
		first, end int
		splits     bool
	}{
		"move":       {tableOf(1, 1, "v"), 0, 1, false},
		"distribute": {tableOf(1, 4, "v"), 0, 4, true},
		"reference":  {tableOf(1, 3, ""), 0, 3, false},
		"merge":      {merge, 3, 4, false},
		"one shard":  {tableOf(4, 1, "v"), 0, 1, false},
		"reshard":    {tableOf(4, 3, "v"), 0, 3, true},
	} {
		first, end := source{Table: c.table, index: len(c.table.Sources) - 1}.parts()
		if first != c.first || end != c.end || c.table.splits() != c.splits {
			t.Errorf("%s: parts %d to %d, splits %t", name, first, end, c.table.splits())
		}
	}
}

func TestTruncateSparesTheRowsOfOtherSources(t *testing.T) {
	target := sqltext.Name{Schema: "s", Name: "t"}
	if got := newStatements(tableOf(1, 3, "v"), "").truncate(0).sql(target); !strings.HasPrefix(got, "SELECT shardhelm.empty(") {
		t.Errorf("with one source: %s", got)
	}
	want := "DELETE FROM s.t WHERE " + shardkey.Integer.Expression("k", 4) + " = 2"
	if got := newStatements(tableOf(4, 3, "v"), "").truncate(2).sql(target); got != want {
		t.Errorf(" got: %s\nwant: %s", got, want)
	}
}
