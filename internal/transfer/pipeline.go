package transfer

import (
	"context"
	"errors"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
)

// CutoverStep names the commit of a job's only cutover.
const CutoverStep = "cut over"

// ErrNotEmpty is what a cutover's Lock returns if it finds rows in sources that were taken to be empty.
var ErrNotEmpty = errors.New("a table is no longer empty")

// State is the part of a job's checkpoint that belongs to the pipeline.
type State struct {
	// Publication is the version of the publications when they had just been created.
	Publication string `json:"publication"`
	// Empty says that the sources had no rows and have not been seen to have any since, so nothing is published or copied.
	Empty bool `json:"empty,omitempty"`
	// Late says that rows turned up only at the cutover, which therefore copies them first.
	Late bool `json:"late,omitempty"`
}

// Targets are the tables that a transfer fills.
type Targets interface {
	// CheckUnused returns an error unless the tables may be emptied, as each copy first does.
	CheckUnused(context.Context) error
	// Complete gives the filled tables their checks and indexes.
	Complete(context.Context, *shardset.Reservation) error
	// Built returns the work that has made the tables. Their nodes must still have it at the cutover.
	Built() []fanout.Piece
}

// Pipeline is one transfer. Each of its phases can be run again after a crash.
type Pipeline struct {
	Options
	Run *jobs.Run
	// Step names the cutover's commit, and Marker the row that the targets' guards wait for. Both are unique within the job.
	Step, Marker string
	// State is part of the job's checkpoint, which Save stores.
	State *State
	Save  func(context.Context) error
	// Connections is reserved before the first phase that runs, and held until Close.
	Connections *shardset.Reservation

	// Prepare creates the empty targets. It must have called Use by the time that it returns.
	Prepare func(context.Context) error
	// Cutover returns the nodes that take part in the cutover, and how to lock and switch. The pipeline fills in the rest.
	Cutover func() cutover.Plan
	// Reroute repeats the cutover's work on a routing worker that has lost it. It is nil if the cutover switches no routers.
	Reroute func(context.Context, *cluster.Conn) error

	// Mover and targets are nil until Use has been called.
	Mover   *mover.Mover
	targets Targets
}

// Phase is one of the pipeline's phases.
type Phase struct {
	Name string
	run  func(*Pipeline, context.Context) error
}

// Phases are in the order in which they run.
var Phases = []Phase{
	{"prepare", (*Pipeline).prepare},
	{"copy", (*Pipeline).copySnapshot},
	{"index", (*Pipeline).buildIndexes},
	{"catch up", (*Pipeline).catchUp},
	{"verify", (*Pipeline).verify},
	{"cut over", (*Pipeline).cutOver},
}

// JobPhases returns the phases of a job that is one transfer: its own check, the pipeline's phases, and its own clean-up.
func JobPhases(check func(context.Context) error, run func(context.Context, Phase) error, finish func(context.Context) error) []jobs.Phase {
	phases := []jobs.Phase{{Name: "check", Run: check}}
	for _, phase := range Phases {
		phases = append(phases, jobs.Phase{Name: phase.Name, Run: func(ctx context.Context) error { return run(ctx, phase) }})
	}
	return append(phases, jobs.Phase{Name: "finish", Run: finish, Final: true})
}

// Marker returns the marker of a job's only transfer.
func Marker(run *jobs.Run) string { return fmt.Sprintf("j%d", run.ID) }

// Use says which rows go where. number tells a job's transfers apart.
func (p *Pipeline) Use(number int, targets Targets, tables []*mover.Table) {
	if p.Mover != nil {
		p.Mover.Close()
	}
	p.targets, p.Mover = targets, mover.New(p.Run, number, tables, p.Limits)
	p.Mover.Lanes = p.Connections.ReserveReaders
}

// Close stops the mover and gives the connections back.
func (p *Pipeline) Close() {
	if p.Mover != nil {
		p.Mover.Close()
	}
	p.Connections.Release()
}

// Committed reports whether the cutover has committed. It first settles any
// transaction that an earlier owner of the job left in doubt, since that still holds its locks.
func (p *Pipeline) Committed(ctx context.Context) (bool, error) {
	return fanout.Committed(ctx, p.Run, p.Step)
}

// RunPhase does nothing once the cutover has committed.
func (p *Pipeline) RunPhase(ctx context.Context, phase Phase) error {
	if committed, err := p.Committed(ctx); err != nil || committed {
		return err
	}
	if err := p.Connections.Reserve(ctx); err != nil {
		return err
	}
	return phase.run(p, ctx)
}

// RunAll runs every phase, for a job in which the transfer is only a part of one phase.
func (p *Pipeline) RunAll(ctx context.Context) error {
	for _, phase := range Phases {
		if err := p.Run.WaitWhilePaused(ctx); err != nil {
			return err
		}
		if err := p.RunPhase(ctx, phase); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) prepare(ctx context.Context) error {
	if err := p.Prepare(ctx); err != nil {
		return err
	}
	return p.publish(ctx)
}

func (p *Pipeline) publish(ctx context.Context) (err error) {
	if p.State.Empty || p.State.Publication != "" {
		return nil
	}
	if p.State.Publication, err = p.Mover.Publish(ctx, p.DDLLocks()); err != nil {
		return err
	}
	return p.Save(ctx)
}

func (p *Pipeline) copySnapshot(ctx context.Context) error {
	if p.State.Empty {
		return nil
	}
	if err := p.targets.CheckUnused(ctx); err != nil {
		return err
	}
	return p.Mover.Copy(ctx)
}

func (p *Pipeline) buildIndexes(ctx context.Context) error {
	return p.targets.Complete(ctx, p.Connections)
}

func (p *Pipeline) catchUp(ctx context.Context) error {
	if p.State.Empty {
		return nil
	}
	return p.Mover.CatchUp(ctx)
}

func (p *Pipeline) verify(ctx context.Context) error {
	if p.State.Empty || !p.Verify {
		return nil
	}
	return p.Mover.Verify(ctx)
}

func (p *Pipeline) cutOver(ctx context.Context) error {
	if p.State.Empty {
		if err := p.cutoverPlan().Run(ctx, p.Run); !errors.Is(err, ErrNotEmpty) {
			return err
		}
		p.Run.Note("Rows have arrived meanwhile, so they are copied and streamed after all")
		p.State.Empty, p.State.Late = false, true
		if err := p.Save(ctx); err != nil {
			return err
		}
	}
	if p.State.Late {
		for _, skipped := range []func(context.Context) error{p.publish, p.copySnapshot, p.verify} {
			if err := skipped(ctx); err != nil {
				return err
			}
		}
	}
	return p.cutoverPlan().Run(ctx, p.Run)
}

func (p *Pipeline) cutoverPlan() cutover.Plan {
	plan := p.Cutover()
	plan.Step, plan.Marker, plan.Manual, plan.Locks, plan.Built = p.Step, p.Marker, p.Manual, p.Locks, p.targets.Built()
	if plan.Routers = p.routers(); !p.State.Empty {
		plan.Mover, plan.Publication = p.Mover, p.State.Publication
	}
	return plan
}
