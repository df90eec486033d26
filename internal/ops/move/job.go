package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// moves is one job that makes some moves, one after another, each with its own cutover.
type moves struct {
	run   *jobs.Run
	spec  movesSpec
	saved movesCheckpoint
	// current is the move under way, once it has been opened.
	current *move
}

type movesCheckpoint struct {
	// Checked says that the plan was still valid when the job began.
	Checked bool `json:"checked"`
	// Done counts the moves that are over, clean-up included.
	Done int `json:"done"`
	// Copied is what the finished moves have copied.
	Copied jobs.CopyProgress `json:"copied"`
	// State is that of the move under way.
	transfer.State
}

// openMove runs a single move, whose phases are the job's phases.
func openMove(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	j, work, err := openMoves(ctx, run)
	work.Phases = transfer.JobPhases(j.check, j.runPhase, j.finishCurrent)
	return work, err
}

func openRebalance(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	j, work, err := openMoves(ctx, run)
	work.Phases = []jobs.Phase{{Name: "check", Run: j.check}, {Name: "move", Run: j.moveAll}, {Name: "finish", Run: j.finishRebalance, Final: true}}
	return work, err
}

// finishRebalance fails a drain that has not emptied its worker. A job that began before the drain may have put shards there.
func (j *moves) finishRebalance(ctx context.Context) error {
	if err := j.finishCurrent(ctx); err != nil || j.spec.Drains == 0 {
		return err
	}
	left, err := j.run.Cluster.Queries.ListTablesOnWorker(ctx, int32(j.spec.Drains))
	if err != nil || len(left) == 0 {
		return err
	}
	return &jobs.PermanentError{Err: fmt.Errorf("all moves were made, but another job has meanwhile given %s a shard of %s. Drain it again",
		j.run.Nodes.Get(j.spec.Drains), sqltext.Name{Schema: left[0].SchemaName, Name: left[0].Name})}
}

func openMoves(ctx context.Context, run *jobs.Run) (*moves, jobs.Work, error) {
	j := &moves{run: run}
	var specErr, savedErr error
	j.spec, specErr = jobs.Spec[movesSpec](run)
	j.saved, savedErr = jobs.Checkpoint[movesCheckpoint](run)
	// Prepared transactions that an earlier owner left hold locks on what is read next, so they are resolved first.
	_, recoveryErr := j.committed(ctx)
	work := jobs.Work{Committed: j.committed, Undo: j.undo, Close: j.close}
	return j, work, errors.Join(specErr, savedErr, recoveryErr)
}

func (j *moves) committed(ctx context.Context) (bool, error) {
	return fanout.Committed(ctx, j.run, cutoverStep(len(j.spec.Moves)-1))
}

func (j *moves) save(ctx context.Context) error { return jobs.Save(ctx, j.run, j.saved) }

func (j *moves) close() {
	if j.current != nil {
		j.current.pipeline.Close()
		j.current = nil
	}
}

// check refuses the plan if jobs that ran before this one have changed its tables or placements.
func (j *moves) check(ctx context.Context) error {
	q := j.run.Cluster.Queries
	tables, err := topology.LoadTables(ctx, q)
	if err != nil {
		return err
	}
	stale := verdict.Problemf("stale_plan", "Tables or shards have changed since this was planned. Plan it again.").Err()
	final, present := map[int32]topology.Group{}, map[int32][]topology.NodeID{}
	for _, m := range j.spec.Moves {
		if _, known := final[m.Group]; !known {
			if final[m.Group], err = topology.LoadGroup(ctx, q, m.Group); pgerr.IsNoRows(err) {
				return stale
			} else if err != nil {
				return err
			}
			present[m.Group] = slices.Clone(final[m.Group].Placements)
		}
		if final[m.Group].Placements[m.Shard] != m.From || !slices.Contains(j.run.Nodes.IDs(), m.To) {
			return stale
		}
		if err := refuseDraining(j.run.Nodes.Get(m.To)); err != nil {
			return err
		}
		final[m.Group].Placements[m.Shard] = m.To
	}
	for _, t := range tables {
		_, moved := final[t.GroupID]
		if moved && (!t.Active() || !slices.Contains(j.spec.Tables, t.Name)) {
			return stale
		}
		if moved && !t.Partitioned {
			j.showProgress(t, present[t.GroupID])
		}
	}
	var report transfer.CapacityReport
	report.Measure(ctx, j.run.Cluster, j.run.Nodes, j.spec.needs(j.run.Nodes))
	if err := report.Err(); err != nil {
		return err
	}
	if err := checkMoves(ctx, j.run.Cluster, j.run.Nodes, tables, j.spec.Moves); err != nil {
		return err
	}
	j.saved.Checked = true
	return j.save(ctx)
}

// showProgress adds a table to the job's progress with its shards where they are. Each is shown on its new worker once it has moved.
func (j *moves) showProgress(t topology.Table, placements []topology.NodeID) {
	shown := j.run.ShowTable(t.Name.String(), placements)
	j.run.Update(func(p *jobs.Progress) {
		for index := range placements {
			p.Set(jobs.CellUntouched, jobs.Cell{Table: shown, Shard: index})
		}
		for _, m := range j.spec.Moves {
			if m.Group == t.GroupID {
				p.Set(jobs.CellQueued, jobs.Cell{Table: shown, Shard: m.Shard})
			}
		}
	})
}

// showMoved is called once a move has cut over.
func (j *moves) showMoved(m *move) {
	j.run.Update(func(p *jobs.Progress) {
		for i, table := range p.Tables {
			if slices.ContainsFunc(m.members, func(member ddl.Member) bool { return member.Name.String() == table.Name }) {
				p.Place(jobs.Cell{Table: i, Shard: m.Shard}, j.run.Nodes.Get(m.To).Name)
			}
		}
		p.Stayed = fmt.Sprintf("Moves that were made, and stay: %d of %d.", m.number+1, len(j.spec.Moves))
	})
}

// open returns the move under way, or nil if all are over.
func (j *moves) open(ctx context.Context) (_ *move, err error) {
	if j.current == nil && j.saved.Checked && j.saved.Done < len(j.spec.Moves) {
		j.current, err = newMove(ctx, j)
	}
	return j.current, err
}

// series tells the mover how much the earlier moves have copied and the later ones will, so that progress covers the whole job.
func (j *moves) series() mover.Series {
	series := mover.Series{Rows: j.saved.Copied.Rows, Bytes: j.saved.Copied.Bytes}
	if current := j.spec.Moves[j.saved.Done]; current.Bytes > 0 {
		for _, later := range j.spec.Moves[j.saved.Done+1:] {
			series.Later += float64(later.Bytes) / float64(current.Bytes)
		}
	}
	return series
}

func (j *moves) runPhase(ctx context.Context, phase transfer.Phase) error {
	m, err := j.open(ctx)
	if err != nil {
		return err
	}
	return m.pipeline.RunPhase(ctx, phase)
}

// moveAll leaves the last move's clean-up to the phase after it, which cannot be canceled.
func (j *moves) moveAll(ctx context.Context) error {
	for j.saved.Done < len(j.spec.Moves) {
		next := j.spec.Moves[j.saved.Done]
		j.run.Note("Move %d of %d: shard %d of group %d, from %s to %s",
			j.saved.Done+1, len(j.spec.Moves), next.Shard, next.Group, j.run.Nodes.Get(next.From), j.run.Nodes.Get(next.To))
		m, err := j.open(ctx)
		if err != nil {
			return err
		}
		if err := m.pipeline.RunAll(ctx); err != nil {
			return err
		}
		if j.saved.Done == len(j.spec.Moves)-1 {
			break
		}
		if err := j.finishCurrent(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *moves) finishCurrent(ctx context.Context) error {
	m, err := j.open(ctx)
	if err != nil || m == nil {
		return err
	}
	j.showMoved(m)
	if err := m.finish(ctx); err != nil {
		return err
	}
	j.close()
	if err := j.run.WithdrawCutover(ctx); err != nil {
		return err
	}
	next := movesCheckpoint{Checked: true, Done: j.saved.Done + 1}
	j.run.Update(func(p *jobs.Progress) { next.Copied = p.Copy })
	if err := jobs.Save(ctx, j.run, next); err != nil {
		return err
	}
	j.saved = next
	return nil
}

// undo keeps the moves that have been made.
func (j *moves) undo(ctx context.Context) error {
	m, err := j.open(ctx)
	if err != nil || m == nil {
		return err
	}
	committed, err := m.pipeline.Committed(ctx)
	if err != nil {
		return err
	}
	if committed {
		return j.finishCurrent(ctx)
	}
	return m.undo(ctx)
}
