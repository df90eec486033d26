package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestDropLeftovers(t *testing.T) {
	for _, tt := range []struct{ got, want string }{
		{DropLeftoverPublication("shardhelm_x_7"), "DROP PUBLICATION shardhelm_x_7"},
		{DropLeftoverSchema(`a"b`), `DROP SCHEMA "a""b" CASCADE`},
		{DropLeftoverShards([]sqltext.Name{{Schema: "s0", Name: "order"}, {Schema: "s1", Name: "order"}}), `DROP TABLE s0."order", s1."order"`},
	} {
		if tt.got != tt.want {
			t.Errorf("got %s, want %s", tt.got, tt.want)
		}
	}
}
