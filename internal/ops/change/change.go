// Package change plans and runs schema changes: scripts whose statements must
// reach the templates, routers and shards of distributed tables.
//
// Planning and running go through the same code. An operation takes one
// statement, runs the coordinator's part of it and returns the rest as an
// effect. A plan does that with the templates only, and rolls it back.
package change

import (
	"context"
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
	// These come with statements that run otherwise than they are written.
	HazardJoinsFamily    = "joins_family"
	HazardWidenedKey     = "widened_key"
	HazardLostUniqueness = "lost_uniqueness"
	// Only a strict request has these.
	HazardUndoFile     = "undo_file"
	HazardRepeatedFile = "repeated_file"
)

const (
	// scriptField is the form field that holds the script.
	scriptField  = "sql"
	maxNameBytes = 500
)

// Request asks for a script to be run, or for several files in one job.
type Request struct {
	Scripts []Source `json:"scripts"`
	// Record lists each file as applied when its last step commits, and refuses a file that already is.
	Record bool            `json:"record"`
	Locks  lockwait.Policy `json:"locks"`
	// Lanes is the most connections per worker.
	Lanes int `json:"lanes"`
	// Strict adds hazards that a request in one call lacks, unless its console requires approval: scripts rely on not having to
	// accept them.
	Strict bool `json:"strict"`
	// Saved says that the request is a saved plan's, which may neither be empty nor resume another job.
	Saved bool `json:"saved"`
	// Client is set if the one script is a query string that a gateway has been sent.
	Client *Client `json:"-"`
}

// Source is a file as it was saved, or, without a name, a text as it was typed.
type Source struct {
	Name    string `json:"name"`
	Content []byte `json:"content"`
}

// spec is a request as its job keeps it.
type spec struct {
	storedFile
	Further []storedFile    `json:"further,omitempty"`
	Record  bool            `json:"record"`
	Locks   lockwait.Policy `json:"locks"`
	Lanes   int             `json:"lanes"`
	Accept  []string        `json:"accept"`
	Strict  bool            `json:"strict,omitempty"`
	Client  *Client         `json:"client,omitempty"`
}

func newSpec(request Request, all files, by jobs.Requester) spec {
	sp := spec{storedFile: all[0].storedFile, Record: request.Record, Locks: request.Locks, Lanes: max(1, request.Lanes), Strict: request.Strict, Client: request.Client}
	for _, f := range all[1:] {
		sp.Further = append(sp.Further, f.storedFile)
	}
	// Otherwise a hazard that comes up while the job is queued would need no approval.
	if !by.Unapproved {
		sp.Accept = by.Accept
	}
	return sp
}

// Service plans and starts schema changes.
type Service struct {
	// RequiresApproval makes this console refuse to run a gateway's job that has hazards, since nobody has approved those.
	RequiresApproval bool

	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kind of job with the runner.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	s := &Service{cluster: c, runner: runner}
	runner.Register(jobs.Kind{Name: Kind, Open: s.openJob, Resumable: true})
	return s
}

// Plan says what a request would do. It changes nothing, and waits for no table of the application.
func (s *Service) Plan(ctx context.Context, request Request) (Outline, error) {
	chosen, err := s.choose(ctx, request)
	if err != nil {
		plan := Outline{Verdict: verdict.New(), Title: title(request.Scripts)}
		err = plan.Absorb(err)
		return plan, err
	}
	d, err := chosen.buildPlan(ctx, s.cluster, request)
	if err != nil {
		return Outline{}, err
	}
	plan := d.outline(ctx, s.cluster)
	plan.Title, plan.skipped = chosen.title(), chosen.skipped
	return plan, nil
}

// Start queues the job for a request, unless its plan has a problem or a hazard that is not accepted.
// A recorded file that once stopped between two steps goes on from there.
func (s *Service) Start(ctx context.Context, request Request, by jobs.Requester) (int64, error) {
	id, _, err := s.StartWithHazards(ctx, request, by)
	return id, err
}

// StartWithHazards is Start that also returns the hazards of the job's plan.
func (s *Service) StartWithHazards(ctx context.Context, request Request, by jobs.Requester) (int64, []verdict.Hazard, error) {
	chosen, err := s.choose(ctx, request)
	if err != nil {
		return 0, nil, err
	}
	if request.Record && !request.Saved {
		if id, err := s.resumeStopped(ctx, chosen.files[0], by.Name); err != nil || id != 0 {
			return id, nil, err
		}
	}
	d, err := chosen.buildPlan(ctx, s.cluster, request)
	if err != nil {
		return 0, nil, err
	}
	if err := by.Permit(d.Verdict); err != nil {
		return 0, nil, err
	}
	exclusive, shared := d.claims()
	for _, f := range chosen.files {
		if request.Record {
			exclusive = append(exclusive, fileClaim(f.Name))
		}
	}
	if chosen.bytes() > LargeBytes {
		exclusive = append(exclusive, largeClaim)
	}
	id, err := jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: Kind, Title: chosen.title(), By: by, Spec: newSpec(request, chosen.files, by), SQL: chosen.shownSQL(), Exclusive: exclusive, Shared: shared,
	})
	return id, d.Hazards, err
}

// summary returns the beginning of the statements from one index up to another.
func summary(parsed script.Script, from, to, longest int) string {
	var text strings.Builder
	for i := from; i < to && text.Len() <= longest; i++ {
		text.WriteString(shownExcerpt(parsed.SQL(i), longest) + ";\n")
	}
	return excerpt(strings.TrimSuffix(text.String(), "\n"), longest)
}

// shownExcerpt is excerpt for SQL, whose passwords it masks.
func shownExcerpt(sql string, longest int) string {
	// What lies far beyond the cut cannot matter, and a statement may have megabytes.
	masked := script.MaskPasswords(excerpt(sql, 2*longest))
	return excerpt(masked, longest)
}

// excerpt cuts a text to at most a number of bytes, and marks the cut with an ellipsis.
func excerpt(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
