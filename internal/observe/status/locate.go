package status

import (
	"context"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Location is the shard that holds a key, with what a client needs in order to connect to that shard directly.
type Location struct {
	Shard
	// Grants is example SQL, to be run on the shard's worker, that gives a role named app access to the shard.
	Grants string `json:"grants"`
}

// Locate finds the shard of a key, which is written as PostgreSQL reads it.
func (s *Reader) Locate(ctx context.Context, table TableDetail, key string) (*Location, error) {
	if table.State != Distributed {
		return nil, verdict.Problemf("not_distributed", "%s is %s, so no shard holds its keys.", table.Name, table.State).Err()
	}
	pool, err := s.cluster.ControlPool(ctx, s.cluster.Coordinator())
	if err != nil {
		return nil, err
	}
	var index int
	err = pool.QueryRow(ctx, "SELECT "+table.KeyType.Expression("$1::text::"+string(table.KeyType), len(table.Shards)), key).Scan(&index)
	if pgerrcode.IsDataException(pgerr.Code(err)) {
		return nil, verdict.Problemf("bad_key", "That is not a value of type %s.", table.KeyType).At("key").Err()
	}
	if err != nil {
		return nil, err
	}
	shard := table.Shards[index]
	grants := ddl.GrantDirectAccess(sqltext.Name{Schema: shard.Schema, Name: table.Name.Name}, "app")
	return &Location{Shard: shard, Grants: strings.Join(grants, ";\n") + ";"}, nil
}
