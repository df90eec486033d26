package move

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// A chooser returns the moves of a plan, or a refusal.
type chooser func(transfer.Inventory) ([]Move, error)

func (r Request) choose(inventory transfer.Inventory) ([]Move, error) {
	if r.Kind() == Kind {
		return r.oneMove(inventory)
	}
	return r.rebalance(inventory)
}

func findWorker(inventory transfer.Inventory, name, field string) (topology.NodeID, error) {
	i := slices.IndexFunc(inventory.Nodes.Workers(), func(n cluster.Node) bool { return n.Name == name })
	if i < 0 {
		return 0, verdict.Problemf("unknown_node", "There is no worker named %q.", name).At(field).Err()
	}
	return inventory.Nodes.Workers()[i].ID, nil
}

// oneMove moves one shard of a table, with those of its group.
func (r Request) oneMove(inventory transfer.Inventory) ([]Move, error) {
	t, found := inventory.Tables.Find(r.Table)
	if !found || t.Reference() {
		return nil, verdict.Problemf("not_distributed", "%s is not a distributed table.", r.Table).At("table").Err()
	}
	i := slices.IndexFunc(inventory.Placements, func(placement transfer.Placement) bool {
		return placement.Group == t.GroupID && placement.Index == r.Shard
	})
	if i < 0 {
		return nil, verdict.Problemf("unknown_shard", "%s has the shards 0 to %d.", r.Table, t.Shards-1).At("shard").Err()
	}
	to, err := findWorker(inventory, r.Node, "node")
	if err == nil && to == inventory.Placements[i].Node {
		err = verdict.Problemf("already_there", "Shard %d of %s is on %s already.", r.Shard, r.Table, r.Node).At("node").Err()
	}
	if err == nil {
		err = refuseDraining(inventory.Nodes.Get(to))
	}
	return []Move{{Group: t.GroupID, Shard: r.Shard, From: inventory.Placements[i].Node, To: to, Bytes: inventory.Placements[i].Bytes}}, err
}

func refuseDraining(worker cluster.Node) error {
	if worker.Draining {
		return verdict.Problemf("draining", "%s is draining, and gets no new shards until that is lifted on its page.", worker).At("node").Err()
	}
	return nil
}

// rebalance empties the worker that is to be drained or, without one, evens out the bytes of those that are not draining.
func (r Request) rebalance(inventory transfer.Inventory) ([]Move, error) {
	var leaving topology.NodeID
	if r.Drain != "" {
		var err error
		leaving, err = findWorker(inventory, r.Drain, "drain")
		if err != nil || !slices.ContainsFunc(inventory.Placements, func(placement transfer.Placement) bool { return placement.Node == leaving }) {
			return nil, err
		}
	}
	receiving := slices.DeleteFunc(inventory.Nodes.Receiving().IDs(), func(id topology.NodeID) bool { return id == leaving })
	switch {
	case len(inventory.Placements) == 0:
		return nil, nil
	case len(receiving) == 0 && len(inventory.Nodes.Workers()) == 1 && r.Drain != "":
		return nil, verdict.Problemf("no_workers", "%s is the only worker. Add another, or undistribute its tables.", r.Drain).At("drain").Err()
	case len(receiving) == 0:
		return nil, verdict.Problemf("no_workers", "Every worker that could take the shards is draining. Lift that on a worker's page, or add another.").At("drain").Err()
	}
	// The shards of any other worker that is draining stay until its own drain.
	return balance(slices.DeleteFunc(slices.Clone(inventory.Placements), func(placement transfer.Placement) bool {
		return placement.Node != leaving && !slices.Contains(receiving, placement.Node)
	}), receiving), nil
}

// checkedMoves returns a saved plan's moves, if each shard is still where the plan found it.
func (p Plan) checkedMoves(inventory transfer.Inventory) (moves []Move, err error) {
	type shard struct {
		group int32
		index int
	}
	placed := map[shard]topology.NodeID{}
	for _, placement := range inventory.Placements {
		placed[shard{placement.Group, placement.Index}] = placement.Node
	}
	for _, m := range p.Moves {
		switch {
		case placed[shard{m.Group, m.Shard}] != m.From:
			return nil, verdict.Problemf("stale_plan", "Shard %d of %s is no longer on %s.", m.Shard, m.Tables[0], m.FromName).Err()
		case !slices.Contains(inventory.Nodes.Workers().IDs(), m.To):
			return nil, verdict.Problemf("stale_plan", "%s has been removed.", m.ToName).Err()
		case inventory.Nodes.Get(m.To).Draining:
			return nil, refuseDraining(inventory.Nodes.Get(m.To))
		}
		placed[shard{m.Group, m.Shard}], moves = m.To, append(moves, m.Move)
	}
	return moves, nil
}
