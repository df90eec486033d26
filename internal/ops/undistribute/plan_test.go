package undistribute

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestChoose(t *testing.T) {
	all := topology.Tables{
		{ID: 1, Name: sqltext.Name{Name: "leaf"}, ParentID: 2, Router: 1},
		{ID: 2, Name: sqltext.Name{Name: "middle"}, ParentID: 3, Router: 1},
		{ID: 3, Name: sqltext.Name{Name: "top"}, Router: 1},
		{ID: 4, Name: sqltext.Name{Name: "plain"}, Router: 1},
		{ID: 5, Name: sqltext.Name{Name: "unfinished"}},
	}
	// Each wants the chosen tables, or the code of the problem.
	for name, want := range map[string]string{
		"top": "leaf middle top", "plain": "plain", "middle": "partition", "unfinished": "job_in_progress", "local": "not_distributed",
	} {
		var p Plan
		var got []string
		for _, table := range p.choose([]sqltext.Name{{Name: name}}, all) {
			got = append(got, table.Name.Name)
		}
		for _, problem := range p.Problems {
			got = append(got, problem.Code)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", name, got, want)
		}
	}
}
