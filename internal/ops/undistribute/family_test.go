package undistribute

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

func TestFamilyFollowsForeignKeys(t *testing.T) {
	table := func(id, group, parent int32, name string) topology.Table {
		return topology.Table{ID: id, GroupID: group, ParentID: parent, Name: sqltext.Name{Name: name}}
	}
	all := topology.Tables{
		table(1, 0, 0, "kinds"), table(2, 1, 0, "companies"), table(3, 1, 0, "ads"), table(4, 1, 0, "clicks"), table(5, 1, 4, "clicks_old"), table(6, 1, 0, "alone"),
	}
	keys := []queries.ListTemplateKeysRow{{TableID: 5, ReferencedID: 3}, {TableID: 3, ReferencedID: 2}, {TableID: 3, ReferencedID: 1}, {TableID: 3, ReferencedID: 3}}
	for chosen, want := range map[int32]string{6: "alone", 2: "companies ads clicks", 4: "clicks ads companies", 1: "kinds ads clicks companies"} {
		var got []string
		for _, name := range familyOf(topology.Tables{all.Get(chosen)}, all, keys) {
			got = append(got, name.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("of table %d: got %q, want %q", chosen, got, want)
		}
	}
}
