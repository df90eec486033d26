package shardset

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// ReadTemplates returns tables as a family, defined by their templates. If a
// template is missing, it returns the error and members without definitions.
func ReadTemplates(ctx context.Context, q *queries.Queries, tables topology.Tables) (ddl.Family, error) {
	family := ddl.FamilyOf(tables)
	for i, m := range family {
		var err error
		if family[i].Def, err = catalog.ReadNamed(ctx, q, ddl.Template(m.Table)); err != nil {
			return family, err
		}
	}
	return family, nil
}

// PeekTemplates is ReadTemplates for a plan. If a job has locked or dropped a template, it returns
// no members rather than wait. The plan's own job checks again when it starts.
func PeekTemplates(ctx context.Context, c *cluster.Cluster, tables topology.Tables) (family ddl.Family, err error) {
	err = c.Transact(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, sqltext.SetLockTimeout(time.Second)); err != nil {
			return err
		}
		family, err = ReadTemplates(ctx, queries.New(tx), tables)
		return err
	})
	if pgerr.HasCode(err, pgerrcode.LockNotAvailable) || errors.Is(err, verdict.ErrNotFound) {
		return nil, nil
	}
	return family, err
}
