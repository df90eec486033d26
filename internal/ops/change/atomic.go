package change

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/queries"
)

// runAtomic runs a step as one transaction. The coordinator runs all of it
// first, so that a statement that it rejects has touched no worker.
func (j *job) runAtomic(ctx context.Context, index int, r resources) error {
	st := j.saved.Steps[index]
	return j.transact(ctx, stepName(index), st.From, r, func(ctx context.Context, txn *fanout.Txn, s *session) error {
		s.routed = st.Kind == Routed
		routers, err := j.newRoutingWorkers(ctx, txn, s)
		if err != nil {
			return err
		}
		work, err := j.onCoordinator(ctx, s, st)
		if err != nil {
			return err
		}
		if err := routers.apply(ctx, work.ordered, func() error { return j.onWorkers(ctx, txn, s, work, r) }); err != nil {
			return err
		}
		if err := j.saveResults(ctx, work.results); err != nil {
			return err
		}
		return j.recordFile(ctx, s, index)
	})
}

// transact runs body on all nodes atomically. Its session first repeats the settings that the script made before the statement at index
// from.
func (j *job) transact(ctx context.Context, name string, from int, r resources, body func(context.Context, *fanout.Txn, *session) error) error {
	step := fanout.Step{
		Name: name, Locks: j.spec.Locks, Lanes: r.lanes, Prepared: r.prepared, Session: cluster.Session{AsApplication: true}, Done: jobs.CellDone,
	}
	return fanout.Atomically(ctx, j.run, step, func(ctx context.Context, txn *fanout.Txn) error {
		if err := txn.LockContested(ctx); err != nil {
			return err
		}
		s, err := openSession(ctx, j.run.Cluster, txn.Coordinator, j.nodes, j.origin(), false)
		if err != nil {
			return err
		}
		s.watchLinks = func() { txn.Attempt.AddLinks(txn.Coordinator, j.nodes.Workers()) }
		if err := s.replay(ctx, j.file, from); err != nil {
			return err
		}
		return body(ctx, txn, s)
	})
}

func (j *job) onCoordinator(ctx context.Context, s *session, st step) (backlog, error) {
	work := backlog{condense: len(j.file.Text) > condenseAbove}
	for i := st.From; i < st.To; i++ {
		statement, err := s.statement(ctx, j.file.script, i)
		if err != nil {
			return backlog{}, err
		}
		e, err := s.apply(ctx, statement)
		if err != nil {
			return backlog{}, err
		}
		if err := j.checkAgainstPlan(ctx, st, e); err != nil {
			return backlog{}, err
		}
		if s.withKeepAlive(ctx, statement.String(), func() { work.add(e) }); s.client != nil {
			work.results = append(work.results, pendingResult{i, e.result, statement.Tag(), e.rows})
		}
	}
	if len(work.tasks) == 0 || !s.opaque {
		return work, nil
	}
	// A link in use holds locks on workers for which the step's lanes would wait, and it keeps the coordinator from preparing.
	linked, err := s.q.LinkUsed(ctx)
	if err == nil && linked {
		err = refusef("link_in_step", "A function, trigger or DO block reached a distributed table in a step that also changes the workers. "+
			"Put COMMIT before and after the statement that does, to make it a step of its own.")
	}
	return work, err
}

// pendingResult is the result of the statement at an index. A backfill's is known only once the workers have run it.
type pendingResult struct {
	index int
	Result
	verb string
	rows *atomic.Int64
}

// saveResults comes before the step's commit, so that a job that is taken over after that still has them.
func (j *job) saveResults(ctx context.Context, pending []pendingResult) error {
	if len(pending) == 0 {
		return nil
	}
	if j.saved.Results == nil {
		j.saved.Results = map[int]Result{}
	}
	for _, p := range pending {
		if p.rows != nil {
			p.Tag = fmt.Sprint(p.verb, " ", p.rows.Load())
		}
		if p.Tag != "" {
			j.saved.Results[p.index] = p.Result
		}
	}
	return jobs.Save(ctx, j.run, j.saved)
}

// recordFile lists the file as applied, in the transaction of its last step.
func (j *job) recordFile(ctx context.Context, s *session, index int) error {
	if !j.spec.Record || index < len(j.saved.Steps)-1 && j.saved.Steps[index+1].File == j.saved.Steps[index].File {
		return nil
	}
	return s.q.RecordAppliedFile(ctx, queries.RecordAppliedFileParams{Name: j.file.Name, Checksum: j.file.Checksum, JobID: j.run.ID})
}
