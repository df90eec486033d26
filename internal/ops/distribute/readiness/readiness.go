// Package readiness says whether tables can be distributed: what prevents it and the SQL that fixes that, what will change for the
// application, and whether the nodes have the capacity. It changes nothing.
package readiness

import (
	"context"
	"net/url"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Kind is the kind of the job that a request becomes.
const Kind = "distribution"

// The default and the limits of a request.
const (
	DefaultShards = 32
	MaxShards     = 10_000
	MaxMembers    = 200
)

// The values of Request.ColocateWith that name no table.
const (
	ColocateDefault = "default"
	ColocateNone    = "none"
)

// Member is one table of a request.
type Member struct {
	Name sqltext.Name `json:"name"`
	// Key is empty for a reference table.
	Key string `json:"key"`
}

// Reference reports whether the table is to be copied whole to every worker.
func (m Member) Reference() bool { return m.Key == "" }

// field names the form field in which the table is named.
func (m Member) field() string {
	if m.Reference() {
		return "reference"
	}
	return "table"
}

// SetMembers puts tables in the fields of a distribution's form, in the place of those that it names.
func SetMembers(fields url.Values, members []Member) {
	for _, field := range []string{"table", "key", "reference"} {
		fields.Del(field)
	}
	for _, m := range members {
		if fields.Add(m.field(), m.Name.String()); !m.Reference() {
			fields.Add("key", sqltext.Ident(m.Key))
		}
	}
}

// Request asks for tables to be distributed together.
type Request struct {
	Members []Member `json:"members"`
	// Shards is 0 for DefaultShards, or for as many as the table in ColocateWith has.
	Shards int `json:"shards"`
	// ColocateWith is ColocateDefault (or empty), ColocateNone or a table.
	ColocateWith string `json:"colocate_with"`
	OpenLinks    bool   `json:"open_links"`
	transfer.Options
	// Job is set when the job checks again as it starts, so that its own claims and metadata do not count as another job's.
	Job int64 `json:"job,omitempty"`
}

// Report is the plan of a distribution.
type Report struct {
	verdict.Verdict
	// Fixes joins the problems' fixes into one schema change. It leaves out those that need an administrator, and those that would fail.
	Fixes string `json:"fixes"`
	// Unrehearsed says why Advise could not rehearse the fixes.
	Unrehearsed string `json:"unrehearsed,omitempty"`
	// GivenUp holds the losses of the fixes that have run since a saved plan was made.
	GivenUp []verdict.Problem `json:"given_up,omitempty"`
	// Group is the group to join, or, without an ID, the one to create. It is
	// zero if all members are reference tables.
	Group  topology.Group `json:"-"`
	Shards int            `json:"shards"`
	// Joins is the ID of the group to join, or 0.
	Joins int32 `json:"joins_group,omitempty"`
	// Tables holds the members and their partitions with the definitions that were checked. Nothing is recorded yet, so
	// their negative IDs only tell the tables apart, and their GroupID only tells sharded tables from reference tables.
	Tables ddl.Family `json:"-"`
	// Empty says that no table has rows, so the job copies nothing and needs no replication slot.
	Empty     bool            `json:"empty"`
	Resources capacity.Report `json:"-"`
	// Capacity is what the job needs, and Links what the application's sessions will need afterwards.
	Capacity []capacity.Check `json:"capacity"`
	Links    []capacity.Check `json:"links"`

	// Only Advise sets the remaining fields, and only if it has found something. Keys is for the first member.
	Keys     []Candidate `json:"keys,omitempty"`
	Skew     *Skew       `json:"skew,omitempty"`
	Usage    *Usage      `json:"statements,omitempty"`
	Proposal *Proposal   `json:"proposal,omitempty"`
}

// A step adds its findings to the survey's report. It returns an error only if it could not read what it needs.
type step func(*survey, context.Context) error

// checks are in order: a later one may use what an earlier one has read, and fixes are listed as they should run.
var checks = []step{
	(*survey).readMembers,
	(*survey).checkQueuedJobs,
	(*survey).chooseGroup,
	(*survey).checkEmpty,
	(*survey).checkTableKinds,
	(*survey).checkOwnership,
	(*survey).checkRowSecurity,
	(*survey).checkTriggers,
	(*survey).checkGeneratedColumns,
	(*survey).checkObjectIdentifiers,
	(*survey).checkDependents,
	(*survey).checkPublications,
	(*survey).readForeignKeys,
	(*survey).checkUniqueness,
	(*survey).checkForeignKeys,
	(*survey).checkDeferred,
	(*survey).checkViews,
	(*survey).warnOfRouters,
	(*survey).warnOfPartitions,
	(*survey).warnOfChecks,
	(*survey).warnOfTriggerBodies,
	(*survey).warnOfReferences,
	(*survey).warnOfJob,
	(*survey).warnOfTriggers,
	(*survey).warnOfFunctions,
	(*survey).checkCapacity,
	(*survey).checkWorkers,
	(*survey).warnOfExtensions,
	(*survey).checkRoutingWorkers,
	(*survey).rehearse,
	(*survey).listEffects,
}

var advice = []step{
	(*survey).rankKeys,
	(*survey).estimateSkew,
	(*survey).findStatements,
	(*survey).propose,
	(*survey).probeForeignKeys,
	(*survey).probeFunctions,
	(*survey).rehearseFixes,
}

// listEffects says which rows go where. It leaves out the workers, since a group's shards may be moved at any time.
func (s *survey) listEffects(context.Context) error {
	s.report.Joins = s.report.Group.ID
	for _, m := range s.report.Tables {
		if m.Reference() {
			s.report.Effects.Addf("%s is copied to every worker.", m.Name)
		} else {
			s.report.Effects.Addf("The rows of %s move to %d shards, by %s.", m.Name, s.report.Shards, sqltext.Ident(m.Key))
		}
	}
	return nil
}

// Check finds a request's problems and hazards, and measures the nodes' capacity for it. A refusal is in the report; an error means that the
// coordinator failed.
func Check(ctx context.Context, c *cluster.Cluster, r Request) (Report, error) {
	return runSteps(ctx, c, r, checks)
}

// Advise is Check with advice for an operator: candidate keys, the expected skew, affected statements and related tables.
func Advise(ctx context.Context, c *cluster.Cluster, r Request) (Report, error) {
	return runSteps(ctx, c, r, slices.Concat(checks, advice))
}

// SuggestKeys ranks a table's columns as keys. A table that cannot be distributed, or read just now, has none.
func SuggestKeys(ctx context.Context, c *cluster.Cluster, table sqltext.Name) ([]Candidate, error) {
	shortenLockTimeout := func(s *survey, ctx context.Context) error { return s.conn.Run(ctx, "SET lock_timeout = '100ms'") }
	report, err := runSteps(ctx, c, Request{Members: []Member{{Name: table}}}, []step{shortenLockTimeout, (*survey).readMembers, (*survey).suggestKeys})
	return report.Keys, err
}
