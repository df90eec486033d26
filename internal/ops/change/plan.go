package change

import (
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// maxShownSQLBytes bounds the SQL of one statement in a plan.
const maxShownSQLBytes = 4 << 10

// Plan is what a script would do.
type Plan struct {
	verdict.Verdict
	Steps  []Step           `json:"steps"`
	Checks []capacity.Check `json:"checks"`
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
	// File names its file, in a plan that has several.
	File string `json:"file,omitempty"`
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
