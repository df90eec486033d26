package change

import (
	"context"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/preflight"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// longestShown bounds the SQL of one statement in a plan.
const longestShown = 4 << 10

// Plan is what a script would do.
type Plan struct {
	verdict.Verdict
	Steps  []Step            `json:"steps"`
	Checks []preflight.Check `json:"checks"`
}

// StepKind says how a step commits.
type StepKind string

// The kinds of step.
const (
	// Atomic steps commit on every node or on none.
	Atomic StepKind = "atomic"
	// Routed steps are one transaction on the coordinator that goes through routers, as an application's does.
	Routed StepKind = "routed"
	// Concurrent steps are one statement that runs shard by shard, outside any transaction.
	Concurrent StepKind = "concurrent"
)

// Step is statements that commit together.
type Step struct {
	Kind       StepKind    `json:"kind"`
	Statements []Statement `json:"statements"`
}

// Place is where a statement runs.
type Place string

// The places.
const (
	// Nowhere is for BEGIN and COMMIT, which only mark steps, and for what has no effect.
	Nowhere       Place = "nowhere"
	OnCoordinator Place = "coordinator"
	// OnWorkers is the coordinator and then each worker, for a shared object.
	OnWorkers      Place = "workers"
	OnShards       Place = "shards"
	ThroughRouters Place = "routers"
)

// Statement is the plan for one statement.
type Statement struct {
	Line  int    `json:"line"`
	SQL   string `json:"sql"`
	Place Place  `json:"where"`
	// Tables names the distributed and reference tables that it changes.
	Tables     []string `json:"tables,omitempty"`
	Placements int      `json:"placements"`
	// ShardSQL is what the first placement, or the first worker, gets.
	ShardSQL string `json:"shard_sql,omitempty"`
	// Lock is the level held on the tables until the step commits, and Blocks what has to wait for it.
	Lock     string `json:"lock,omitempty"`
	Blocks   string `json:"blocks,omitempty"`
	Rewrites bool   `json:"rewrites"`
	Scans    bool   `json:"scans"`
	// Bytes is the size of the placements that it rewrites or scans.
	Bytes int64 `json:"bytes"`
	// Rehearsed says that PostgreSQL has run it, on the templates if it is distributed.
	Rehearsed bool   `json:"rehearsed"`
	Note      string `json:"note,omitempty"`
}

// describe turns a draft into what the operator reads.
func (d *draft) describe(ctx context.Context, c *cluster.Cluster) Plan {
	plan := Plan{Verdict: d.Verdict, Steps: []Step{}, Checks: d.room.Checks}
	var heavy []int32
	for _, st := range d.steps {
		heavy = append(heavy, st.Heavy...)
	}
	sizes := measure(ctx, c, d.nodes, withIDs(d.tables, heavy))
	for _, st := range d.steps {
		step := Step{Kind: st.Kind, Statements: []Statement{}}
		for i := st.From; i < st.To; i++ {
			statement := d.effects[i].describe(sizes)
			statement.Line, statement.SQL = d.script.Statements[i].Line(), excerpt(d.script.Statements[i].String(), longestShown)
			step.Statements = append(step.Statements, statement)
		}
		plan.Steps = append(plan.Steps, step)
	}
	return plan
}

func (e effect) describe(sizes sizes) Statement {
	st := Statement{
		Place: e.place, Lock: e.lock.String(), Blocks: e.lock.Blocks(), Rewrites: e.rewrites, Scans: e.scans && !e.rewrites,
		Rehearsed: e.rehearsed, Note: e.note,
	}
	for _, t := range e.tables {
		st.Tables = append(st.Tables, t.Name.String())
		if e.heavy() {
			st.Bytes += sizes.ofTable(t.ID)
		}
	}
	var sample []string
	counted := map[int32]bool{}
	for _, t := range e.tasks {
		sample = append(sample, t.sql(0)...)
		if t.table.ID != 0 && !counted[t.table.ID] {
			counted[t.table.ID] = true
			st.Placements += len(t.nodes)
		}
	}
	if len(sample) > 0 {
		st.ShardSQL = excerpt(strings.Join(sample, ";\n")+";", longestShown)
	}
	return st
}
