package shardset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Sources holds, by worker, the shards and copies that a cutover takes out of use.
type Sources map[topology.NodeID][]source

// source is the shards of some tables with one index, or copies of reference tables.
type source struct {
	members ddl.Family
	index   int
}

// Add adds the members' shards with one index, or their copies.
func (s Sources) Add(node topology.NodeID, members ddl.Family, index int) {
	if len(members) > 0 {
		s[node] = append(s[node], source{members: members, index: index})
	}
}

// Nodes returns the workers that have any of them.
func (s Sources) Nodes() []topology.NodeID { return slices.Sorted(maps.Keys(s)) }

func (s Sources) units(statements func(ddl.Family, int) []string) []fanout.Unit {
	var units []fanout.Unit
	for node, all := range s {
		for _, one := range all {
			units = append(units, fanout.UnitOn(node, statements(one.members, one.index)...))
		}
	}
	return units
}

// Lock stops the clients that go straight to the shards. Those that go through a router have been stopped there.
func (s Sources) Lock(ctx context.Context, txn *fanout.Txn) error {
	return txn.Run(ctx, s.units(ddl.Family.LockShards), true)
}

// Retirement returns the cutover's work that renames them and makes them read-only.
func (s Sources) Retirement() []fanout.Unit { return s.units(ddl.Family.RetireShards) }

// Drop removes what a cutover has retired. On a worker that has lost the cutover, a
// direct client may have written to the shards since, so those are retired again and kept.
func (s Sources) Drop(ctx context.Context, run *jobs.Run, marker string) error {
	lost, err := cutover.LostOn(ctx, run, marker, s.Nodes())
	if err != nil {
		return err
	}
	retired := maps.Clone(s)
	for _, id := range lost {
		delete(retired, id)
		if err := (Sources{id: s[id]}).retireAgain(ctx, run, marker); err != nil {
			return err
		}
		run.Note("%s has lost the cutover, so its old shards and copies are kept. What its own clients wrote there since the failover is not in the new tables", run.Nodes.Get(id))
	}
	return fanout.Pieces{}.Run(ctx, run, retired.units(func(members ddl.Family, index int) []string {
		return append([]string{sqltext.AdvisoryLock(ddl.GroupLock(members[0].GroupID))}, members.DropRetiredShards(index)...)
	}))
}

func (s Sources) retireAgain(ctx context.Context, run *jobs.Run, marker string) error {
	var pieces []fanout.Piece
	for i, unit := range s.Retirement() {
		pieces = append(pieces, fanout.Piece{Name: fmt.Sprintf("retire %s %d", marker, i), Unit: unit})
	}
	err := fanout.Pieces{}.RunOnce(ctx, run, pieces)
	// The worker may have gone back so far that it never had the shards.
	if pgerr.HasCode(err, pgerrcode.UndefinedTable, pgerrcode.InvalidSchemaName) {
		return nil
	}
	return err
}

// AllowUndo reports whether a job that stops may drop what it has copied. It may not if a
// shard is gone from where it was copied, since the copy may then be all that is left of its rows.
func (s Sources) AllowUndo(ctx context.Context, run *jobs.Run, copied bool) (bool, error) {
	if !copied {
		return true, nil
	}
	for id, all := range s {
		var shards []sqltext.Name
		for _, one := range all {
			for _, m := range one.members.Sharded() {
				shards = append(shards, ddl.Shard(m.Table, one.index))
			}
		}
		var found catalog.Relations
		err := run.On(ctx, run.Nodes.Get(id), func(conn *cluster.Conn) (err error) {
			found, err = catalog.FindAll(ctx, conn.Q, shards)
			return err
		})
		if err != nil {
			return false, err
		}
		if len(found) < len(shards) {
			run.Note("%s no longer has the shards that were being copied, so the copy is kept. The Recovery page lists it", run.Nodes.Get(id))
			return false, nil
		}
	}
	return true, nil
}

// RefuseDrift refuses shards whose columns are not their template's: the rest would be lost with them.
func (s Sources) RefuseDrift(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes) error {
	for id, all := range s {
		var params queries.FindOtherColumnsParams
		for _, one := range all {
			for _, m := range one.members.Sharded() {
				params.Tables, params.Columns = append(params.Tables, ddl.Shard(m.Table, one.index).String()), append(params.Columns, signature(m.Def))
			}
		}
		other, err := cluster.Query(ctx, c, nodes.Get(id), func(q *queries.Queries) ([]string, error) { return q.FindOtherColumns(ctx, params) })
		if err != nil {
			return err
		}
		if len(other) > 0 {
			return verdict.Problemf("drift", "%s on %s is missing, or has other columns than its template. Repair it on the Drift page first.", other[0], nodes.Get(id)).Err()
		}
	}
	return nil
}

func signature(def catalog.Table) string {
	var columns []string
	for _, c := range slices.SortedFunc(slices.Values(def.Columns), func(a, b catalog.Column) int { return cmp.Compare(a.Name, b.Name) }) {
		columns = append(columns, c.Name+" "+c.Type)
	}
	return strings.Join(columns, ", ")
}
