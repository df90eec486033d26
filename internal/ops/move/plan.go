package move

import (
	"context"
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

// Holding is what one worker has.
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
	// Tables are all that the moved groups had, which is what the job claims.
	Tables []sqltext.Name `json:"tables"`
}

func findWorker(l transfer.Inventory, name, field string) (topology.NodeID, error) {
	i := slices.IndexFunc(l.Nodes.Workers(), func(n cluster.Node) bool { return n.Name == name })
	if i < 0 {
		return 0, verdict.Problemf("unknown_node", "There is no worker named %q.", name).At(field).Err()
	}
	return l.Nodes.Workers()[i].ID, nil
}

// PlanMove plans to move one shard of a table, with those of its group.
func (s *Service) PlanMove(ctx context.Context, table sqltext.Name, shard int, node string, options transfer.Options) (Plan, error) {
	return s.plan(ctx, options, func(l transfer.Inventory) ([]Move, error) {
		t, found := l.Tables.Find(table)
		if !found || t.Reference() {
			return nil, verdict.Problemf("not_distributed", "%s is not a distributed table.", table).At("table").Err()
		}
		i := slices.IndexFunc(l.Placements, func(l transfer.Placement) bool { return l.Group == t.GroupID && l.Index == shard })
		if i < 0 {
			return nil, verdict.Problemf("unknown_shard", "%s has the shards 0 to %d.", table, t.Shards-1).At("shard").Err()
		}
		to, err := findWorker(l, node, "node")
		if err == nil && to == l.Placements[i].Node {
			err = verdict.Problemf("already_there", "Shard %d of %s is on %s already.", shard, table, node).At("node").Err()
		}
		return []Move{{Group: t.GroupID, Shard: shard, From: l.Placements[i].Node, To: to, Bytes: l.Placements[i].Bytes}}, err
	})
}

// PlanRebalance plans to even out the workers' bytes or, if one is named, to empty it.
func (s *Service) PlanRebalance(ctx context.Context, drain string, options transfer.Options) (Plan, error) {
	return s.plan(ctx, options, func(l transfer.Inventory) ([]Move, error) {
		workers := l.Nodes.Workers().IDs()
		if drain == "" && len(l.Placements) == 0 {
			return nil, nil
		}
		if drain == "" {
			return balance(l.Placements, workers), nil
		}
		leaving, err := findWorker(l, drain, "drain")
		if err != nil || !slices.ContainsFunc(l.Placements, func(l transfer.Placement) bool { return l.Node == leaving }) {
			return nil, err
		}
		if len(workers) == 1 {
			return nil, verdict.Problemf("no_workers", "%s is the only worker. Add another, or undistribute its tables.", drain).At("drain").Err()
		}
		return balance(l.Placements, slices.DeleteFunc(workers, func(id topology.NodeID) bool { return id == leaving })), nil
	})
}

func (s *Service) plan(ctx context.Context, options transfer.Options, choose func(transfer.Inventory) ([]Move, error)) (Plan, error) {
	p := Plan{CapacityReport: transfer.CapacityReport{Verdict: verdict.New()}, Moves: []PlannedMove{}, spec: movesSpec{Options: options}}
	l, err := p.TakeInventory(ctx, s.cluster)
	var moves []Move
	if err == nil {
		moves, err = choose(l)
	}
	if err != nil {
		return p, p.Absorb(err)
	}
	p.spec.Moves, p.groups = moves, map[int32]topology.Group{}
	for _, m := range moves {
		planned := PlannedMove{Move: m, FromName: l.Nodes.Get(m.From).Name, ToName: l.Nodes.Get(m.To).Name}
		_, seen := p.groups[m.Group]
		for _, t := range l.Tables.Where(func(t topology.Table) bool { return t.GroupID == m.Group }) {
			if t.ParentID == 0 {
				planned.Tables = append(planned.Tables, t.Name.String())
			}
			if !seen {
				p.spec.Tables = append(p.spec.Tables, t.Name)
			}
		}
		p.groups[m.Group], p.Moves, p.Bytes = l.Groups[m.Group], append(p.Moves, planned), p.Bytes+m.Bytes
	}
	p.picture(l)
	p.Measure(ctx, s.cluster, l.Nodes, p.spec.needs(l.Nodes))
	if len(p.Problems) == 0 {
		if err := p.Absorb(checkMoves(ctx, s.cluster, l.Nodes, l.Tables, moves)); err != nil {
			return p, err
		}
	}
	return p, p.checkViews(ctx, s.cluster.Queries, l.Tables)
}

// checkViews refuses a materialized view that keeps a router's key from stepping aside at the cutover.
func (p *Plan) checkViews(ctx context.Context, q *queries.Queries, tables topology.Tables) error {
	for _, t := range tables {
		if _, moved := p.groups[t.GroupID]; !moved || t.Partitioned || ddl.Branches(t.Shards) > 0 {
			continue
		}
		views, err := q.ListViewsOnKeys(ctx, t.Router)
		if err != nil {
			return err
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

func (p *Plan) picture(l transfer.Inventory) {
	for _, node := range l.Nodes.Workers() {
		w := WorkerPlan{Name: node.Name}
		for _, one := range l.Placements {
			if one.Node == node.ID {
				w.Before = Holding{w.Before.Shards + 1, w.Before.Bytes + one.Bytes}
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
