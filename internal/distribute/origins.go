package distribute

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/catalog"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/layout"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// origins is shards and copies that a job leaves behind, by worker.
type origins map[cluster.NodeID][]origin

// origin is the shards of some tables with one index, or copies of reference tables.
type origin struct {
	members layout.Family
	index   int
}

func (o origins) add(node cluster.NodeID, members layout.Family, index int) {
	if len(members) > 0 {
		o[node] = append(o[node], origin{members: members, index: index})
	}
}

func (o origins) nodes() []cluster.NodeID { return slices.Sorted(maps.Keys(o)) }

func (o origins) units(statements func(layout.Family, int) []string) []fanout.Unit {
	var units []fanout.Unit
	for node, all := range o {
		for _, one := range all {
			units = append(units, fanout.Plain(node, statements(one.members, one.index)...))
		}
	}
	return units
}

// lock stops the clients that go straight to the shards. Those that go through a router have been stopped there.
func (o origins) lock(ctx context.Context, txn *fanout.Txn) error {
	return txn.Run(ctx, o.units(layout.Family.LockShards), true)
}

func (o origins) retire(ctx context.Context, txn *fanout.Txn) error {
	return txn.Run(ctx, o.units(layout.Family.RetireShards), true)
}

func (o origins) drop(ctx context.Context, run *jobs.Run) error {
	return fanout.Pieces{}.Run(ctx, run, o.units(func(members layout.Family, index int) []string {
		return append([]string{cluster.TakeTurn(layout.GroupTurn(members[0].GroupID))}, members.DropRetiredShards(index)...)
	}))
}

// refuseDrift refuses shards whose columns are not their template's: the rest would be lost with them.
func (o origins) refuseDrift(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes) error {
	for id, all := range o {
		var params queries.FindOtherColumnsParams
		for _, one := range all {
			for _, m := range one.members.Sharded() {
				params.Tables, params.Columns = append(params.Tables, layout.Shard(m.Table, one.index).String()), append(params.Columns, signature(m.Def))
			}
		}
		other, err := cluster.Ask(ctx, c, nodes.Get(id), func(q *queries.Queries) ([]string, error) { return q.FindOtherColumns(ctx, params) })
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
