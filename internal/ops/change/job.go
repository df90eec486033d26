package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// maxStepSQLBytes bounds the SQL that a job's progress shows of one step.
const maxStepSQLBytes = 400

// job is one run of a script.
type job struct {
	run   *jobs.Run
	spec  spec
	files files
	// file is that of the step that is running.
	file file
	// nodes leaves out the workers that are being added.
	nodes cluster.Nodes
	saved checkpoint
	// unapproved says that any hazard stops the job.
	unapproved bool
}

func (j *job) origin() origin { return origin{job: j.run.ID, client: j.spec.Client} }

// checkpoint is what a job must know when it goes on after a crash or a failure.
type checkpoint struct {
	Steps []step `json:"steps"`
	// Leftovers are the indexes that the step called LeftoverStep may have left. They are kept here until they have been looked for.
	Leftovers    []leftover `json:"strays"`
	LeftoverStep string     `json:"stray_step"`
	// Results is kept for a gateway's client. See Service.Results.
	Results map[int]Result `json:"results,omitempty"`
}

func (s *Service) openJob(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	j := &job{run: run}
	var err error
	if j.spec, err = jobs.Spec[spec](run); err != nil {
		return jobs.Work{}, err
	}
	if j.unapproved = s.RequiresApproval && j.spec.Client != nil; j.unapproved {
		j.spec.Strict, j.spec.Accept = true, nil
	}
	if j.saved, err = jobs.Checkpoint[checkpoint](run); err != nil {
		return jobs.Work{}, err
	}
	if j.nodes, err = run.Cluster.Nodes(ctx); err != nil {
		return jobs.Work{}, err
	}
	if j.files, err = j.spec.files(); err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{
		Phases: []jobs.Phase{
			{Name: "check", Run: j.check},
			{Name: "apply", Run: func(ctx context.Context) error { return withDriftHint(j.apply(ctx)) }},
			{Name: "finish", Run: j.dropLeftovers, Final: true},
		},
		Committed: j.committed,
		Undo:      j.undo,
	}, nil
}

func stepName(index int) string { return strconv.Itoa(index + 1) }

// check plans again, now that the job has its claims: the jobs before it may have
// changed its tables. Once a step has committed, the steps stay as they are.
func (j *job) check(ctx context.Context) error {
	if len(j.saved.Steps) > 0 {
		if begun, err := fanout.Committed(ctx, j.run, stepName(0)); err != nil || begun {
			return err
		}
	}
	for _, f := range j.files {
		if !j.spec.Record {
			break
		}
		if err := refuseApplied(ctx, j.run.Cluster.Queries, f); err != nil {
			return err
		}
	}
	from := j.origin()
	from.strict = j.spec.Strict
	d, err := buildPlan(ctx, j.run.Cluster, j.files, from)
	if err != nil {
		return err
	}
	permit := jobs.Requester{Accept: j.spec.Accept, Unapproved: j.unapproved}.Permit
	if err := cmp.Or(verdict.Refuse(d.Problems...), j.run.CheckEffects(ctx, d.Effects), permit(d.Verdict)); err != nil {
		return j.stopped(0, err)
	}
	j.saved.Steps = d.steps
	shown := make([]jobs.StepProgress, len(j.saved.Steps))
	for i, st := range j.saved.Steps {
		shown[i].SQL = summary(j.files[st.File].script, st.From, st.To, maxStepSQLBytes)
		if len(j.files) > 1 {
			shown[i].File = j.files[st.File].Name
		}
	}
	j.run.Update(func(p *jobs.Progress) { p.Steps, p.Tables = shown, nil })
	return jobs.Save(ctx, j.run, j.saved)
}

func (j *job) apply(ctx context.Context) error {
	j.run.Update((*jobs.Progress).ForgetFailures)
	for i := range j.saved.Steps {
		committed, err := fanout.Committed(ctx, j.run, stepName(i))
		if err == nil && !committed {
			j.run.SetActivity("Running step %d of %d.", i+1, len(j.saved.Steps))
			j.file = j.files[j.saved.Steps[i].File]
			if err = j.runStep(ctx, i); err != nil && len(j.files) > 1 {
				err = fmt.Errorf("in %s: %w", j.file.Name, err)
			}
		}
		if err != nil {
			return j.stopped(i, err)
		}
		j.showCommitted(i)
		if j.saved.LeftoverStep == stepName(i) {
			if err := j.dropLeftovers(ctx); err != nil {
				return j.stopped(i+1, err)
			}
		}
	}
	return nil
}

func (j *job) showCommitted(index int) {
	j.run.Update(func(p *jobs.Progress) {
		if index < len(p.Steps) {
			p.Steps[index].Committed = true
		}
	})
}

// undo leaves the steps that have committed. The job may have been stopped just as one did, so it asks the coordinator which.
func (j *job) undo(ctx context.Context) error {
	var next int
	j.run.Update(func(p *jobs.Progress) {
		next = slices.IndexFunc(p.Steps, func(st jobs.StepProgress) bool { return !st.Committed })
	})
	for i := max(0, next); i < len(j.saved.Steps); i++ {
		committed, err := fanout.Committed(ctx, j.run, stepName(i))
		if err != nil {
			return err
		}
		if !committed {
			break
		}
		j.showCommitted(i)
	}
	return j.dropLeftovers(ctx)
}

func (j *job) committed(ctx context.Context) (bool, error) {
	if len(j.saved.Steps) == 0 {
		return false, nil
	}
	return fanout.Committed(ctx, j.run, stepName(len(j.saved.Steps)-1))
}

// resources is the lanes and prepared transactions that a step may use, with the sizes of its tables.
type resources struct {
	lanes, prepared topology.Counts
	sizes           sizes
}

// runStep checks the nodes' capacity and reserves connections, before any lock is taken.
func (j *job) runStep(ctx context.Context, index int) error {
	st, c := j.saved.Steps[index], j.run.Cluster
	free := capacity.Measure(ctx, c, capacityNeeds(j.nodes, st))
	if err := free.Err(); err != nil {
		return err
	}
	// Work on catalogs and empty shards spends its time on round trips, so one pipelined lane per worker is fastest.
	most, r := 1, resources{prepared: free.Prepared}
	for _, worker := range j.nodes.Routing() {
		if r.prepared[worker.ID] > 1 {
			r.prepared[worker.ID]-- // for its routers' lane
		}
	}
	if len(st.Heavy) > 0 {
		tables, err := topology.LoadTables(ctx, c.Queries)
		if err != nil {
			return fmt.Errorf("read the distributed tables: %w", err)
		}
		heavy := withIDs(tables, st.Heavy)
		if r.sizes = measureSizes(ctx, c, j.nodes, heavy); st.Kind == Concurrent || !r.sizes.empty(heavy) {
			most = j.spec.Lanes
		}
	}
	demands := map[topology.NodeID]budget.Demand{
		topology.CoordinatorID: {Min: coordinatorConnections, Max: coordinatorConnections, Ceiling: free.Connections[topology.CoordinatorID]},
	}
	for _, worker := range st.workers() {
		demands[worker] = budget.Demand{Min: 1, Max: min(most, st.Locks[worker]), Ceiling: free.Connections[worker]}
	}
	granted, release, err := j.run.Reserve(ctx, c.Connections, demands)
	if err != nil {
		return err
	}
	defer release()
	r.lanes = topology.Counts{}
	for _, worker := range st.workers() {
		r.lanes[worker] = granted[worker]
	}
	if st.Kind == Concurrent {
		return j.runConcurrent(ctx, index, r)
	}
	return j.runAtomic(ctx, index, r)
}

// catalogHazards depend on the tables' definitions. The other hazards follow from the text alone, which the plan has seen.
var catalogHazards = []string{HazardRewrite, HazardBlockingIndex, HazardJoinsFamily, HazardWidenedKey, HazardLostUniqueness}

// checkAgainstPlan stops a statement that does more than its plan said. A plan can
// misjudge one that depends on another that it does not run.
func (j *job) checkAgainstPlan(ctx context.Context, st step, e effect) error {
	if (e.txnKind == noTxn) != (st.Kind == Concurrent) {
		return refusef("unforeseen", "A statement's table is not the kind that the plan took it for. Run the rest of the script as a new change.")
	}
	found := slices.DeleteFunc(slices.Clone(e.hazards), func(h verdict.Hazard) bool { return !slices.Contains(catalogHazards, h.Code) })
	var effects verdict.Effects
	effects.AddHazards(found...)
	return cmp.Or(verdict.Verdict{Hazards: found}.Permit(j.spec.Accept), j.run.CheckEffects(ctx, effects))
}

// stoppedError says where a script stopped, and what stays.
type stoppedError struct {
	err       error
	committed int
}

func (j *job) stopped(committed int, err error) error {
	if pgerr.IsUnreachable(err) {
		return err // the job waits, and goes on
	}
	if j.spec.Client != nil {
		j.run.Update(func(p *jobs.Progress) { p.Cause = CauseOf(err, j.files[0].script.Text) })
	}
	return &stoppedError{err: err, committed: committed}
}

func (e *stoppedError) Unwrap() error { return e.err }

func (e *stoppedError) Error() string {
	text := strings.TrimSuffix(script.MaskPasswords(pgerr.Describe(e.err)), ".") + "."
	if open, ok := errors.AsType[*verdict.UnacceptedError](e.err); ok {
		text = "The script turned out to have a hazard that was not accepted, " + open.Hazards[0].Code + ": " + open.Hazards[0].Message
	}
	switch e.committed {
	case 0:
		return text + " Nothing was changed."
	case 1:
		return text + " Step 1 is committed; resume the job to go on from step 2."
	}
	return fmt.Sprintf("%s Steps 1 to %d are committed; resume the job to go on from step %d.", text, e.committed, e.committed+1)
}
