package status

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Location is the shard that holds a key, and what a direct client needs there.
type Location struct {
	Shard
	// Grants is SQL for the shard's worker that lets in a role named app.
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
		problem := verdict.Problemf("bad_key", "That is not a value of type %s.", table.KeyType)
		problem.Field = "key"
		return nil, problem.Err()
	}
	if err != nil {
		return nil, err
	}
	shard := table.Shards[index]
	grants := fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO app;\nGRANT SELECT, INSERT, UPDATE, DELETE ON %s TO app;",
		shard.Schema, sqltext.Name{Schema: shard.Schema, Name: table.Name.Name})
	return &Location{Shard: shard, Grants: grants}, nil
}
