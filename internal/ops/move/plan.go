package move

import (
	"context"
	"fmt"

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
	// Drains is the worker that the moves empty, or 0.
	Drains topology.NodeID `json:"drains,omitempty"`
}

func (s *Service) plan(ctx context.Context, request Request, choose chooser) (Plan, error) {
	p := Plan{CapacityReport: transfer.CapacityReport{Verdict: verdict.New()}, Moves: []PlannedMove{}, spec: movesSpec{Options: request.Options}}
	inventory, err := p.TakeInventory(ctx, s.cluster)
	var moves []Move
	if err == nil {
		moves, err = choose(inventory)
	}
	if err != nil {
		err = p.Absorb(err)
		return p, err
	}
	p.spec.Moves, p.groups = moves, map[int32]topology.Group{}
	if request.Drain != "" {
		if p.spec.Drains, err = findWorker(inventory, request.Drain, "drain"); err != nil {
			err = p.Absorb(err)
			return p, err
		}
	}
	for _, m := range moves {
		planned := PlannedMove{Move: m, FromName: inventory.Nodes.Get(m.From).Name, ToName: inventory.Nodes.Get(m.To).Name}
		_, seen := p.groups[m.Group]
		for _, t := range inventory.Tables.Where(func(t topology.Table) bool { return t.GroupID == m.Group }) {
			if t.ParentID == 0 {
				planned.Tables = append(planned.Tables, t.Name.String())
			}
			p.Effects.Addf("Shard %d of %s moves from %s to %s.", m.Shard, t.Name, planned.FromName, planned.ToName)
			if !seen {
				p.spec.Tables = append(p.spec.Tables, t.Name)
			}
		}
		p.groups[m.Group], p.Moves, p.Bytes = inventory.Groups[m.Group], append(p.Moves, planned), p.Bytes+m.Bytes
	}
	p.summarizeWorkers(inventory)
	if request.Kind() == RebalanceKind {
		for _, w := range p.Workers {
			p.Effects.Addf("The number of shards on %s becomes %d.", w.Name, w.After.Shards)
		}
	}
	p.Measure(ctx, s.cluster, inventory.Nodes, p.spec.needs(inventory.Nodes))
	if len(p.Problems) == 0 {
		if err := p.Absorb(checkMoves(ctx, s.cluster, inventory.Nodes, inventory.Tables, moves)); err != nil {
			return p, err
		}
	}
	err = p.checkViews(ctx, s.cluster.Queries, inventory.Tables)
	return p, err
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
