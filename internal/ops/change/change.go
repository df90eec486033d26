// Package change plans and runs schema changes: scripts whose statements must
// reach the templates, routers and shards of distributed tables.
//
// Planning and running go through the same code. An operation takes one
// statement, runs the coordinator's part of it and returns the rest as an
// effect. A plan does that with the templates only, and rolls it back.
package change

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Kind is the name of this kind of job.
const Kind = "change"

// DefaultLanes is the most connections per worker that a request uses unless it says otherwise.
const DefaultLanes = 4

// LargeBytes is the size above which scripts run one at a time, since each may need much of the console's memory.
const LargeBytes = 128 << 10

// largeClaim is held by the job of a script over LargeBytes.
const largeClaim = "a large script"

// CodeRejected is the problem of a statement that PostgreSQL would not take.
const CodeRejected = "rejected"

// The hazards that a change can have.
const (
	HazardRewrite       = "rewrite"
	HazardBlockingIndex = "blocking_index"
	HazardDataLoss      = "data_loss"
	HazardNotAtomic     = "not_atomic"
	HazardCatalog       = "reads_catalog"
	HazardOwnership     = "ownership"
)

const (
	// scriptField is the form field that holds the script.
	scriptField  = "sql"
	maxNameBytes = 500
)

// Request asks for a script to be run.
type Request struct {
	// Script is the file as it was saved, or the text as it was typed.
	Script []byte
	// Name is the file's, if it has one.
	Name string
	// Record lists the file as applied when the last step commits, and refuses a file that already is.
	Record bool
	Locks  lockwait.Policy
	// Lanes is the most connections per worker.
	Lanes  int
	Accept []string
	By     string
}

// spec is a request as its job keeps it.
type spec struct {
	Text     string          `json:"text"`
	Name     string          `json:"name"`
	Checksum string          `json:"checksum"`
	Record   bool            `json:"record"`
	Locks    lockwait.Policy `json:"locks"`
	Lanes    int             `json:"lanes"`
	Accept   []string        `json:"accept"`
}

// Service plans and starts schema changes.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kind of job with the runner.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	runner.Register(jobs.Kind{Name: Kind, Open: openJob, Resumable: true})
	return &Service{cluster: c, runner: runner}
}

// Plan says what a request would do. It changes nothing, and waits for no table of the application.
func (s *Service) Plan(ctx context.Context, request Request) (Outline, error) {
	parsed, sp, err := parseRequest(request)
	if err == nil {
		err = refuseApplied(ctx, s.cluster.Queries, sp)
	}
	if err != nil {
		plan := Outline{Verdict: verdict.New()}
		err = plan.Absorb(err)
		return plan, err
	}
	d, err := buildPlan(ctx, s.cluster, parsed)
	if err != nil {
		return Outline{}, err
	}
	return d.outline(ctx, s.cluster), nil
}

// Start queues the job for a request, unless its plan has a problem or a hazard that is not accepted.
// A recorded file that once stopped between two steps goes on from there.
func (s *Service) Start(ctx context.Context, request Request) (int64, error) {
	parsed, sp, err := parseRequest(request)
	if err != nil {
		return 0, err
	}
	if err := refuseApplied(ctx, s.cluster.Queries, sp); err != nil {
		return 0, err
	}
	if id, err := s.resumeStopped(ctx, sp, request.By); err != nil || id != 0 {
		return id, err
	}
	d, err := buildPlan(ctx, s.cluster, parsed)
	if err != nil {
		return 0, err
	}
	if err := d.Permit(request.Accept); err != nil {
		return 0, err
	}
	exclusive, shared := d.claims()
	if sp.Record {
		exclusive = append(exclusive, fileClaim(sp.Name))
	}
	if len(sp.Text) > LargeBytes {
		exclusive = append(exclusive, largeClaim)
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: Kind, Title: title(sp.Name, parsed), By: request.By, Spec: sp, Exclusive: exclusive, Shared: shared,
	})
}

func parseRequest(request Request) (script.Script, spec, error) {
	parsed, err := script.Parse(request.Script)
	bad, unreadable := errors.AsType[*script.Error](err)
	switch {
	case unreadable && bad.Code == script.CodeTooLarge:
		err = fmt.Errorf("%w: a script may have 10 MB; split it, and load bulk data with psql", verdict.ErrTooLarge)
	case unreadable:
		err = verdict.Problemf(bad.Code, "%s", bad).At(scriptField).Err()
	case request.Record && request.Name == "":
		err = verdict.Problemf("bad_field", "Only an uploaded file can be recorded as applied.").At("file").Err()
	case len(request.Name) > maxNameBytes:
		err = verdict.Problemf("bad_field", "A file's name may have %d bytes.", maxNameBytes).At("file").Err()
	case request.Name == "" && strings.TrimSpace(parsed.Text) == "":
		err = verdict.Problemf("empty", "Type some SQL, or choose a file.").At(scriptField).Err()
	}
	return parsed, spec{
		Text: parsed.Text, Name: request.Name, Checksum: script.Checksum(parsed.Text), Record: request.Record,
		Locks: request.Locks, Lanes: max(1, request.Lanes), Accept: request.Accept,
	}, err
}

func title(name string, parsed script.Script) string {
	const longest = 100
	switch {
	case name != "":
		return "Apply " + excerpt(name, longest)
	case parsed.Len() == 0:
		return "An empty script"
	}
	return strings.Join(strings.Fields(summary(parsed, 0, parsed.Len(), longest)), " ")
}

// summary returns the beginning of the statements from one index up to another.
func summary(parsed script.Script, from, to, longest int) string {
	var text strings.Builder
	for i := from; i < to && text.Len() <= longest; i++ {
		text.WriteString(excerpt(parsed.SQL(i), longest) + ";\n")
	}
	return excerpt(strings.TrimSuffix(text.String(), "\n"), longest)
}

// excerpt cuts a text to at most a number of bytes, and marks the cut with an ellipsis.
func excerpt(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
