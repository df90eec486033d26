package mover

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func (m *Mover) extraLanes(ctx context.Context) (topology.Counts, func(), error) {
	if m.Lanes == nil {
		return nil, func() {}, nil
	}
	return m.Lanes(ctx)
}

// readers reads some tables of one node side by side, all under the snapshot of one connection.
type readers struct {
	run    *jobs.Run
	first  *cluster.Conn
	tables []sqltext.Name
	// extra is how many further connections may be opened, and session what they are for.
	extra   int
	session cluster.Session
}

// each calls read once for each table, in order.
func (r readers) each(ctx context.Context, read func(ctx context.Context, conn *cluster.Conn, table int) error) error {
	others, err := r.join(ctx)
	defer cluster.ReleaseAll(ctx, others...)
	if err != nil {
		return r.first.Node.Wrap(err)
	}
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, conn := range append([]*cluster.Conn{r.first}, others...) {
		group.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < len(r.tables); i = int(taken.Add(1)) - 1 {
				if err := read(ctx, conn, i); err != nil {
					return conn.Node.Wrap(err)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// join opens the further connections that can be had at once. One that waited for a lock could wait behind a session that waits for the first.
func (r readers) join(ctx context.Context) (others []*cluster.Conn, err error) {
	wanted := min(r.extra, len(r.tables)-1)
	if wanted <= 0 {
		return nil, nil
	}
	snapshot, err := r.first.Q.ExportSnapshot(ctx)
	names := make([]string, len(r.tables))
	for i, table := range r.tables {
		names[i] = table.String()
	}
	for err == nil && len(others) < wanted {
		var conn *cluster.Conn
		if conn, err = r.run.Connect(ctx, r.first.Node, r.session); err != nil {
			break
		}
		err = conn.Run(ctx, beginReading[0], "SET TRANSACTION SNAPSHOT "+sqltext.Literal(snapshot), beginReading[1],
			"LOCK TABLE "+strings.Join(names, ", ")+" IN ACCESS SHARE MODE NOWAIT")
		if err != nil {
			conn.Release(ctx)
			break
		}
		others = append(others, conn)
	}
	if pgerr.HasCode(err, pgerrcode.TooManyConnections, pgerrcode.LockNotAvailable, pgerrcode.OutOfMemory) {
		return others, nil
	}
	return others, err
}
