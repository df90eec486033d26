package distribute

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// The kinds of job that move shards.
const (
	MoveKind      = "move"
	RebalanceKind = "rebalance"
)

// Options are those of a move, a rebalance or an undistribution.
type Options struct {
	Care
	Verify bool `json:"verify"`
	// Manual waits for the operator before each cutover.
	Manual bool `json:"manual"`
}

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

// MovePlan is the plan of a move or a rebalance.
type MovePlan struct {
	Outlook
	Moves   []PlannedMove `json:"moves"`
	Bytes   int64         `json:"bytes"`
	Workers []WorkerPlan  `json:"workers"`

	spec   movesSpec
	groups map[int32]topology.Group
}

type movesSpec struct {
	Options
	Moves []Move `json:"moves"`
	// Tables are all that the moved groups had, which is what the job claims.
	Tables []sqltext.Name `json:"tables"`
}

// landscape is where every shard is, and how large.
type landscape struct {
	nodes  cluster.Nodes
	tables topology.Tables
	groups map[int32]topology.Group
	loads  []load
	// sizes holds the bytes of each table's shards together, by its ID.
	sizes       map[int32]int64
	unreachable error
}

func (s *Service) survey(ctx context.Context) (l landscape, err error) {
	if l.nodes, err = s.cluster.Nodes(ctx); err != nil {
		return l, err
	}
	if l.tables, err = topology.LoadTables(ctx, s.cluster.Queries); err != nil {
		return l, err
	}
	bytes, ids := map[load]int64{}, map[sqltext.Name]int32{}
	for _, t := range l.tables {
		ids[ddl.Template(t)] = t.ID
	}
	l.sizes = map[int32]int64{}
	for _, node := range l.nodes.Workers() {
		rows, err := cluster.Ask(ctx, s.cluster, node, func(q *queries.Queries) ([]queries.MeasureShardsRow, error) {
			return q.MeasureShards(ctx, queries.MeasureShardsParams{Prefix: "shardhelm_shard_", Names: []string{}})
		})
		if err != nil {
			l.unreachable = err
			return l, verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err)).Err()
		}
		for _, row := range rows {
			group, index, schema, _ := ddl.ParseShardSchema(row.Schema)
			l.sizes[ids[sqltext.Name{Schema: ddl.TemplateSchema(schema), Name: row.Name}]] += row.Bytes
			bytes[load{group: group, index: index, node: node.ID}] += row.Bytes
		}
	}
	l.groups = map[int32]topology.Group{}
	for _, t := range l.tables {
		if _, known := l.groups[t.GroupID]; known || t.Reference() {
			continue
		}
		if l.groups[t.GroupID], err = topology.LoadGroup(ctx, s.cluster.Queries, t.GroupID); err != nil {
			return l, err
		}
		for index, node := range l.groups[t.GroupID].Placements {
			l.loads = append(l.loads, load{t.GroupID, index, node, bytes[load{group: t.GroupID, index: index, node: node}]})
		}
	}
	return l, nil
}

func (l landscape) worker(name, field string) (topology.NodeID, error) {
	i := slices.IndexFunc(l.nodes.Workers(), func(n cluster.Node) bool { return n.Name == name })
	if i < 0 {
		return 0, verdict.Problemf("unknown_node", "There is no worker named %q.", name).At(field).Err()
	}
	return l.nodes.Workers()[i].ID, nil
}

// PlanMove plans to move one shard of a table, with those of its group.
func (s *Service) PlanMove(ctx context.Context, table sqltext.Name, shard int, node string, options Options) (MovePlan, error) {
	return s.plan(ctx, options, func(l landscape) ([]Move, error) {
		t, found := l.tables.Find(table)
		if !found || t.Reference() {
			return nil, verdict.Problemf("not_distributed", "%s is not a distributed table.", table).At("table").Err()
		}
		i := slices.IndexFunc(l.loads, func(l load) bool { return l.group == t.GroupID && l.index == shard })
		if i < 0 {
			return nil, verdict.Problemf("unknown_shard", "%s has the shards 0 to %d.", table, t.Shards-1).At("shard").Err()
		}
		to, err := l.worker(node, "node")
		if err == nil && to == l.loads[i].node {
			err = verdict.Problemf("already_there", "Shard %d of %s is on %s already.", shard, table, node).At("node").Err()
		}
		return []Move{{Group: t.GroupID, Shard: shard, From: l.loads[i].node, To: to, Bytes: l.loads[i].bytes}}, err
	})
}

// PlanRebalance plans to even out the workers' bytes or, if one is named, to empty it.
func (s *Service) PlanRebalance(ctx context.Context, drain string, options Options) (MovePlan, error) {
	return s.plan(ctx, options, func(l landscape) ([]Move, error) {
		workers := l.nodes.Workers().IDs()
		if drain == "" && len(l.loads) == 0 {
			return nil, nil
		}
		if drain == "" {
			return balance(l.loads, workers), nil
		}
		leaving, err := l.worker(drain, "drain")
		if err != nil || !slices.ContainsFunc(l.loads, func(l load) bool { return l.node == leaving }) {
			return nil, err
		}
		if len(workers) == 1 {
			return nil, verdict.Problemf("no_workers", "%s is the only worker. Add another, or undistribute its tables.", drain).At("drain").Err()
		}
		return balance(l.loads, slices.DeleteFunc(workers, func(id topology.NodeID) bool { return id == leaving })), nil
	})
}

func (s *Service) plan(ctx context.Context, options Options, choose func(landscape) ([]Move, error)) (MovePlan, error) {
	p := MovePlan{Outlook: Outlook{Verdict: verdict.New()}, Moves: []PlannedMove{}, spec: movesSpec{Options: options}}
	l, err := s.survey(ctx)
	var moves []Move
	if err == nil {
		moves, err = choose(l)
	}
	if err != nil {
		return p, p.Absorb(err)
	}
	p.spec.Moves, p.groups = moves, map[int32]topology.Group{}
	for _, m := range moves {
		planned := PlannedMove{Move: m, FromName: l.nodes.Get(m.From).Name, ToName: l.nodes.Get(m.To).Name}
		_, seen := p.groups[m.Group]
		for _, t := range l.tables.Where(func(t topology.Table) bool { return t.GroupID == m.Group }) {
			if t.ParentID == 0 {
				planned.Tables = append(planned.Tables, t.Name.String())
			}
			if !seen {
				p.spec.Tables = append(p.spec.Tables, t.Name)
			}
		}
		p.groups[m.Group], p.Moves, p.Bytes = l.groups[m.Group], append(p.Moves, planned), p.Bytes+m.Bytes
	}
	p.picture(l)
	p.measure(ctx, s.cluster, l.nodes, p.spec.needs(l.nodes))
	if len(p.Problems) == 0 {
		if err := p.Absorb(checkMoves(ctx, s.cluster, l.nodes, l.tables, moves)); err != nil {
			return p, err
		}
	}
	return p, p.checkViews(ctx, s.cluster.Queries, l.tables)
}

// checkViews refuses a materialized view that keeps a router's key from stepping aside at the cutover.
func (p *MovePlan) checkViews(ctx context.Context, q *queries.Queries, tables topology.Tables) error {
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

func (p *MovePlan) picture(l landscape) {
	for _, node := range l.nodes.Workers() {
		w := WorkerPlan{Name: node.Name}
		for _, one := range l.loads {
			if one.node == node.ID {
				w.Before = Holding{w.Before.Shards + 1, w.Before.Bytes + one.bytes}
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
		needs[m.From] = sourceNeed(nodes.Get(m.From), len(s.Tables), s.Verify)
	}
	return needs
}

// StartMoves queues the job of a plan, as the given kind.
func (s *Service) StartMoves(ctx context.Context, kind string, plan MovePlan, origin Origin) (int64, error) {
	if err := plan.Permit(origin.Accept); err != nil {
		return 0, err
	}
	submission := jobs.Submission[movesSpec]{
		Kind: kind, Title: fmt.Sprintf("Rebalance with %d moves", len(plan.Moves)), By: origin.By, Spec: plan.spec, Sole: kind == RebalanceKind,
		Shared: []string{jobs.RoutingClaim, jobs.CopiesClaim},
	}
	if kind == MoveKind {
		submission.Title = fmt.Sprintf("Move shard %d of %s to %s", plan.Moves[0].Shard, listNames(plan.spec.Tables), plan.Moves[0].ToName)
	}
	for _, name := range plan.spec.Tables {
		submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(name))
	}
	for _, group := range plan.groups {
		submission.Exclusive = append(submission.Exclusive, placementsClaim(group))
	}
	return jobs.Submit(ctx, s.runner, submission)
}
