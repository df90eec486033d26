package move

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Move takes the shards of one group with one index to another worker.
type Move struct {
	Group int32           `json:"group"`
	Shard int             `json:"shard"`
	From  topology.NodeID `json:"from_id"`
	To    topology.NodeID `json:"to_id"`
	Bytes int64           `json:"bytes"`
}

// PlannedMove is a move with the names that an operator knows.
type PlannedMove struct {
	Move
	Tables   []string `json:"tables"`
	FromName string   `json:"from"`
	ToName   string   `json:"to"`
}

// Holding is the number and the size of one worker's shards.
type Holding struct {
	Shards int   `json:"shards"`
	Bytes  int64 `json:"bytes"`
}

// WorkerPlan is one worker before and after the moves.
type WorkerPlan struct {
	Name   string  `json:"name"`
	Before Holding `json:"before"`
	After  Holding `json:"after"`
}

// Plan is the plan of a move or a rebalance.
type Plan struct {
	transfer.CapacityReport
	Moves   []PlannedMove `json:"moves"`
	Bytes   int64         `json:"bytes"`
	Workers []WorkerPlan  `json:"workers"`

	spec   movesSpec
	groups map[int32]topology.Group
}

type movesSpec struct {
	transfer.Options
	Moves []Move `json:"moves"`
	// Tables holds every table that the moved groups had when the plan was made. The job claims them.
	Tables []sqltext.Name `json:"tables"`
}

func findWorker(inventory transfer.Inventory, name, field string) (topology.NodeID, error) {
	i := slices.IndexFunc(inventory.Nodes.Workers(), func(n cluster.Node) bool { return n.Name == name })
	if i < 0 {
		return 0, verdict.Problemf("unknown_node", "There is no worker named %q.", name).At(field).Err()
	}
	return inventory.Nodes.Workers()[i].ID, nil
}

// PlanMove plans to move one shard of a table, with those of its group.
func (s *Service) PlanMove(ctx context.Context, table sqltext.Name, shard int, node string, options transfer.Options) (Plan, error) {
	return s.plan(ctx, options, func(inventory transfer.Inventory) ([]Move, error) {
		t, found := inventory.Tables.Find(table)
		if !found || t.Reference() {
			return nil, verdict.Problemf("not_distributed", "%s is not a distributed table.", table).At("table").Err()
		}
		i := slices.IndexFunc(inventory.Placements, func(placement transfer.Placement) bool {
			return placement.Group == t.GroupID && placement.Index == shard
		})
		if i < 0 {
			return nil, verdict.Problemf("unknown_shard", "%s has the shards 0 to %d.", table, t.Shards-1).At("shard").Err()
		}
		to, err := findWorker(inventory, node, "node")
		if err == nil && to == inventory.Placements[i].Node {
			err = verdict.Problemf("already_there", "Shard %d of %s is on %s already.", shard, table, node).At("node").Err()
		}
		return []Move{{Group: t.GroupID, Shard: shard, From: inventory.Placements[i].Node, To: to, Bytes: inventory.Placements[i].Bytes}}, err
	})
}

// PlanRebalance plans to even out the workers' bytes or, if one is named, to empty it.
func (s *Service) PlanRebalance(ctx context.Context, drain string, options transfer.Options) (Plan, error) {
	return s.plan(ctx, options, func(inventory transfer.Inventory) ([]Move, error) {
		workers := inventory.Nodes.Workers().IDs()
		if drain == "" && len(inventory.Placements) == 0 {
			return nil, nil
		}
		if drain == "" {
			return balance(inventory.Placements, workers), nil
		}
		leaving, err := findWorker(inventory, drain, "drain")
		if err != nil || !slices.ContainsFunc(inventory.Placements, func(placement transfer.Placement) bool { return placement.Node == leaving }) {
			return nil, err
		}
		if len(workers) == 1 {
			return nil, verdict.Problemf("no_workers", "%s is the only worker. Add another, or undistribute its tables.", drain).At("drain").Err()
		}
		return balance(inventory.Placements, slices.DeleteFunc(workers, func(id topology.NodeID) bool { return id == leaving })), nil
	})
}

func (s *Service) plan(ctx context.Context, options transfer.Options, choose func(transfer.Inventory) ([]Move, error)) (Plan, error) {
	p := Plan{CapacityReport: transfer.CapacityReport{Verdict: verdict.New()}, Moves: []PlannedMove{}, spec: movesSpec{Options: options}}
	inventory, err := p.TakeInventory(ctx, s.cluster)
	var moves []Move
	if err == nil {
		moves, err = choose(inventory)
	}
	if err != nil {
		return p, p.Absorb(err)
	}
	p.spec.Moves, p.groups = moves, map[int32]topology.Group{}
	for _, m := range moves {
		planned := PlannedMove{Move: m, FromName: inventory.Nodes.Get(m.From).Name, ToName: inventory.Nodes.Get(m.To).Name}
		_, seen := p.groups[m.Group]
		for _, t := range inventory.Tables.Where(func(t topology.Table) bool { return t.GroupID == m.Group }) {
			if t.ParentID == 0 {
				planned.Tables = append(planned.Tables, t.Name.String())
			}
			if !seen {
				p.spec.Tables = append(p.spec.Tables, t.Name)
			}
		}
		p.groups[m.Group], p.Moves, p.Bytes = inventory.Groups[m.Group], append(p.Moves, planned), p.Bytes+m.Bytes
	}
	p.summarizeWorkers(inventory)
	p.Measure(ctx, s.cluster, inventory.Nodes, p.spec.needs(inventory.Nodes))
	if len(p.Problems) == 0 {
		if err := p.Absorb(checkMoves(ctx, s.cluster, inventory.Nodes, inventory.Tables, moves)); err != nil {
			return p, err
		}
	}
	return p, p.checkViews(ctx, s.cluster.Queries, inventory.Tables)
}

// checkViews refuses a materialized view that depends on a router's primary key, which the cutover must drop and add again.
func (p *Plan) checkViews(ctx context.Context, q *queries.Queries, tables topology.Tables) error {
	for _, t := range tables {
		if _, moved := p.groups[t.GroupID]; !moved || t.Partitioned || ddl.Branches(t.Shards) > 0 {
			continue
		}
		views, err := q.ListViewsOnKeys(ctx, t.Router)
		if err != nil {
			return fmt.Errorf("list the views on the keys of %s: %w", t.Name, err)
		}
		for _, view := range views {
			if !view.Plain {
				p.Problems = append(p.Problems, verdict.Problemf("dependent",
					"Materialized view %s groups by the primary key of %s. Create it again with every column in its GROUP BY.", view.Name, t.Name))
			}
		}
	}
	return nil
}

func (p *Plan) summarizeWorkers(inventory transfer.Inventory) {
	for _, node := range inventory.Nodes.Workers() {
		w := WorkerPlan{Name: node.Name}
		for _, placement := range inventory.Placements {
			if placement.Node == node.ID {
				w.Before = Holding{w.Before.Shards + 1, w.Before.Bytes + placement.Bytes}
			}
		}
		w.After = w.Before
		for _, m := range p.Moves {
			if m.From == node.ID {
				w.After = Holding{w.After.Shards - 1, w.After.Bytes - m.Bytes}
			} else if m.To == node.ID {
				w.After = Holding{w.After.Shards + 1, w.After.Bytes + m.Bytes}
			}
		}
		p.Workers = append(p.Workers, w)
	}
}

func (s movesSpec) needs(nodes cluster.Nodes) map[topology.NodeID]capacity.Need {
	needs := map[topology.NodeID]capacity.Need{}
	for _, m := range s.Moves {
		needs[topology.CoordinatorID] = capacity.Need{Connections: 2, Prepared: 1}
		needs[m.To] = capacity.Need{Connections: 2, Prepared: 1}
	}
	for _, m := range s.Moves {
		needs[m.From] = transfer.SourceNeed(nodes.Get(m.From), len(s.Tables), s.Verify)
	}
	return needs
}
