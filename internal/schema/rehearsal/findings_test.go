package rehearsal

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestMessagesNameTheApplicationsSchemas(t *testing.T) {
	r := New(ddl.Family{{Table: topology.Table{ID: 1, GroupID: 1, Name: sqltext.Name{Schema: "My App", Name: "t"}}}}, nil)
	table := r.members[0].Table
	for _, hidden := range []sqltext.Name{ddl.Template(table), ddl.Shard(table, 0), r.staged(table)} {
		if got := r.withRealSchemas("on " + hidden.String()); got != `on "My App".t` {
			t.Errorf("%s: got %s", hidden, got)
		}
	}
}
