package change

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const (
	// rehearsalLockTimeout is long enough to wait for another plan's lock on a template, but not for a running job's.
	rehearsalLockTimeout = 300 * time.Millisecond
	// maxFindings bounds the problems, and the hazards of one code, in a plan.
	maxFindings = 20
	// maxSteps bounds what a job keeps, and saves, of its steps.
	maxSteps = 250_000
)

// draft is a script that has been rehearsed and cut into steps.
type draft struct {
	verdict.Verdict
	files files
	// statements holds the plan of each statement, file after file.
	statements []statementPlan
	// exclusive says of each claim whether the job must hold it exclusively.
	exclusive map[string]bool
	// changed holds the tables that are among the effects.
	changed map[int32]bool
	// hazardCounts counts the hazards of each code, of which maxHazards are listed.
	hazardCounts map[string]int
	maxHazards   int
	// contended says that a statement could not be rehearsed because another job holds a lock.
	contended bool
	split     routedBackfills
	steps     []step
	report    capacity.Report
	// nodes and tables are as they were before the script.
	nodes  cluster.Nodes
	tables topology.Tables
}

var refusedEffect = effect{place: Nowhere, note: "This statement is refused."}

// buildPlan rehearses a script and checks that the nodes have the capacity for it.
func buildPlan(ctx context.Context, c *cluster.Cluster, all files, from origin) (*draft, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	d := newDraft(all, nodes)
	err = d.rehearse(ctx, c, from, nil)
	if routed := d.split.found; err == nil && len(routed) > 0 {
		d = newDraft(all, nodes)
		err = d.rehearse(ctx, c, from, routed)
	}
	if err != nil {
		return nil, c.Coordinator().Wrap(err)
	}
	d.report = capacity.Measure(ctx, c, capacityNeeds(nodes, d.steps...))
	d.Problems = append(d.Problems, d.report.Problems...)
	return d, nil
}

func newDraft(all files, nodes cluster.Nodes) *draft {
	return &draft{
		Verdict: verdict.New(), files: all, nodes: nodes, statements: make([]statementPlan, 0, all.statements()),
		// With this claim, no other job changes a shared object or the set of workers under this one.
		exclusive:    map[string]bool{jobs.SharedObjectsClaim: false},
		changed:      map[int32]bool{},
		hazardCounts: map[string]int{},
		maxHazards:   maxFindings,
		split:        routedBackfills{found: map[int]bool{}},
	}
}

// rehearsalSettings are those of a plan's transaction. Checking a function's body would lock the tables that it names.
var rehearsalSettings = []string{sqltext.SetLockTimeout(rehearsalLockTimeout), "SET LOCAL check_function_bodies = off"}

// rehearse runs the files on the templates and cuts them into steps. The statements at the indexes in routed go through routers if they
// can.
func (d *draft) rehearse(ctx context.Context, c *cluster.Cluster, from origin, routed map[int]bool) error {
	conn, err := c.Connect(ctx, c.Coordinator(), cluster.Session{Name: "shardhelm plan", AsApplication: true})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if err := conn.Run(ctx, append([]string{"BEGIN"}, rehearsalSettings...)...); err != nil {
		return err
	}
	s, err := openSession(ctx, c, conn, d.nodes, from, true)
	if err != nil {
		return d.Absorb(err)
	}
	if d.tables = s.tables; from.strict {
		d.maxHazards = maxStrictHazards
	}
	for number, f := range d.files {
		if number > 0 {
			if err := s.forgetSettings(ctx); err != nil {
				return err
			}
		}
		earlier := len(d.Problems)
		if err := d.rehearseFile(ctx, s, number, routed); err != nil {
			return err
		}
		for i := earlier; i < len(d.Problems); i++ {
			d.Problems[i].Message = f.label + d.Problems[i].Message
		}
		if len(d.statements) < d.files[:number+1].statements() {
			d.steps, d.statements = nil, nil
			return nil
		}
	}
	d.addHazards(s.owners.hazards())
	if len(d.steps) > 1 {
		d.addHazards([]verdict.Hazard{{Code: HazardNotAtomic, Message: fmt.Sprintf(
			"The script runs as %d steps, each committed by itself. If one fails, those before it stay, and the job can be resumed.", len(d.steps))}})
	}
	d.noteUnlistedHazards()
	return nil
}

// rehearseFile stops early, with a problem, if there are too many steps.
func (d *draft) rehearseFile(ctx context.Context, s *session, number int, routed map[int]bool) error {
	f, known := d.files[number], sharedPlans{}
	cut := cutter{session: s, file: number, autocommit: f.script.Autocommit, temporary: map[string]int{}}
	s.label, s.routed, d.split = f.label, false, routedBackfills{found: d.split.found}
	for i := range f.script.Len() {
		st, err := s.statement(ctx, f.script, i)
		if err != nil {
			return err
		}
		s.routed = s.routed || routed[len(d.statements)]
		earlier := len(d.Problems)
		e, err := d.rehearseStatement(ctx, s, st)
		if err != nil {
			return err
		}
		if len(d.Problems) > earlier && script.OddSpace(st.String()) >= 0 {
			d.Problems[earlier].Message += " The statement " + script.OddSpaceHint
		}
		if err := d.absorb(cut.add(st, &e)); err != nil {
			return err
		}
		if len(d.steps)+len(cut.steps) > maxSteps {
			return d.Absorb(atStatement(st, refusef("too_long", "the script has more than 250,000 steps. Split it, or commit less often.")))
		}
		d.split.add(len(d.statements), st, e)
		d.statements = append(d.statements, known.outline(e))
		d.claim(e)
		d.addHazards(e.hazards)
		d.addEffects(e)
	}
	steps, err := cut.finish()
	s.earlierLocks = s.heldLocks
	d.steps = append(d.steps, steps...)
	return d.absorb(err)
}

// rehearseStatement rehearses one statement. An error from PostgreSQL counts as a problem only if the rehearsal has skipped nothing that the statement
// could depend on.
func (d *draft) rehearseStatement(ctx context.Context, s *session, st script.Statement) (effect, error) {
	e, err := s.apply(ctx, st)
	if pgerr.Code(err) == "" || pgerr.IsUnreachable(err) {
		if err != nil {
			s.skipped, e = skippedAnything, refusedEffect
		}
		switch st.Command.(type) {
		case script.Rename, script.RenameSchema, script.SetSchema, script.CreateTable:
			if e.txnKind == preparedTxn {
				s.skipped = max(s.skipped, skippedRenames)
			}
		}
		return e, d.absorb(err)
	}
	sure := s.skipped == skippedNothing || s.skipped < skippedAnything && e.place == OnShards ||
		s.skipped == skippedRouterChanges && pgerr.HasCode(err, pgerrcode.UndefinedTable)
	e.rehearsed, s.skipped = false, skippedAnything
	switch {
	case pgerr.HasCode(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected):
		d.contended, e.note = true, "Another job is changing this now, so it is checked when its turn comes."
		return e, s.conn.Run(ctx, sqltext.SetLockTimeout(time.Millisecond))
	case sure && !pgerr.HasCode(err, pgerrcode.UnsafeNewEnumValueUsage):
		return refusedEffect, d.absorb(rejection(err, err.Error()).At(scriptField).Err())
	}
	e.note = "It depends on statements that a plan does not run, so it is checked when it runs."
	// After a lock, the job's own check will be able to tell.
	if !d.contended {
		e.hazards = append(e.hazards, e.possibleHazards...)
	}
	return e, nil
}

func (d *draft) absorb(err error) error {
	if _, refused := errors.AsType[*verdict.RefusedError](err); refused && len(d.Problems) >= maxFindings {
		return nil
	}
	return d.Absorb(err)
}

func (d *draft) claim(e effect) {
	for _, claim := range e.shared {
		if _, known := d.exclusive[claim]; !known {
			d.exclusive[claim] = false
		}
	}
	for _, claim := range e.exclusive {
		d.exclusive[claim] = true
	}
}

// claims returns what the job must have to itself, and what it may share.
func (d *draft) claims() (exclusive, shared []string) {
	for _, claim := range slices.Sorted(maps.Keys(d.exclusive)) {
		if d.exclusive[claim] {
			exclusive = append(exclusive, claim)
		} else {
			shared = append(shared, claim)
		}
	}
	return exclusive, shared
}
