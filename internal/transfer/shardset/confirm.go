package shardset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

func (s *Set) workers() []topology.NodeID {
	var workers []topology.NodeID
	for _, p := range s.parts {
		workers = append(workers, p.node)
	}
	return slices.Compact(slices.Sorted(slices.Values(workers)))
}

// inUse returns the workers on which the set's cutover has committed.
func (s *Set) inUse(ctx context.Context) ([]topology.NodeID, error) {
	return cutover.CommittedOn(ctx, s.run, s.marker, s.workers())
}

// CheckUnused returns an error unless the tables are those that Create has made, and no cutover has put them in use.
func (s *Set) CheckUnused(ctx context.Context) error {
	inUse, err := s.inUse(ctx)
	if err != nil {
		return err
	}
	if len(inUse) > 0 {
		return s.run.Cluster.Coordinator().Wrap(fmt.Errorf("%w, and has lost the cutover that %s has committed", mover.ErrWentBack, s.run.Nodes.Get(inUse[0])))
	}
	return fanout.Pieces{}.Run(ctx, s.run, fanout.RequirePieces(s.run, s.creations()))
}

// RefillSource is where a set's rows came from, as it is after the cutover.
type RefillSource struct {
	// Stream is the number of the mover that copied them.
	Stream int
	// Source returns a reference table itself, or the read-only table that shards have replaced.
	Source func(topology.Table) mover.Origin
}

// Confirm returns once every worker has the cutover that the coordinator has committed. A worker
// that has lost it in a failover gets its rows again. Its guards have kept the application out meanwhile.
func (s *Set) Confirm(ctx context.Context, connections *Reservation, all topology.Tables, origin RefillSource, policy lockwait.Policy) error {
	for {
		lost, err := cutover.LostOn(ctx, s.run, s.marker, s.workers())
		if err != nil || len(lost) == 0 {
			return err
		}
		for _, id := range lost {
			s.run.Note("%s: %s, and has lost the cutover. Its rows are copied again", s.run.Nodes.Get(id), mover.ErrWentBack)
		}
		refilled, err := s.refill(ctx, connections, origin, lost, policy)
		if err == nil {
			err = s.cutOverAgain(ctx, all, lost, refilled, policy)
		}
		if _, refused := errors.AsType[*pgconn.PgError](err); refused && !lockwait.IsRetryable(err) && ctx.Err() == nil {
			return &jobs.PermanentError{Err: fmt.Errorf("%s has lost the cutover in a failover, and cannot be given its rows again, "+
				"so the tables that they were copied from are kept. The error was on %w", s.run.Nodes.Get(lost[0]), err)}
		}
		if err != nil {
			return err
		}
	}
}

// refill returns the names of the pieces which show that a worker has been given its rows again.
func (s *Set) refill(ctx context.Context, connections *Reservation, origin RefillSource, workers []topology.NodeID, policy lockwait.Policy) (refilled []string, _ error) {
	if err := s.Create(ctx); err != nil {
		return nil, err
	}
	// Reference tables are copied apart from the shards, since writes to them wait while they are copied.
	for i, part := range []ddl.Family{s.members.References(), s.members.Sharded()} {
		m := mover.New(s.run, origin.Stream, s.moverTables(part, origin.Source), mover.Limits{})
		pieces, err := m.Refill(ctx, policy, workers, fmt.Sprintf("refill %s %d", s.marker, i))
		if m.Close(); err != nil {
			return nil, err
		}
		refilled = append(refilled, pieces...)
	}
	return refilled, s.Complete(ctx, connections)
}

// cutOverAgain repeats some workers' part of the cutover.
func (s *Set) cutOverAgain(ctx context.Context, all topology.Tables, workers []topology.NodeID, refilled []string, policy lockwait.Policy) error {
	built := s.Built()
	for _, name := range refilled {
		for _, id := range workers {
			built = append(built, fanout.Piece{Name: name, Unit: fanout.UnitOn(id)})
		}
	}
	units := append(fanout.RequirePieces(s.run, built), s.ForeignKeys(all)...)
	for _, id := range workers {
		statements := cutover.ActivateTarget(s.run, s.marker)
		for _, unit := range units {
			for _, statement := range unit.Statements {
				if unit.Node == id {
					statements = append(statements, statement.SQL)
				}
			}
		}
		if err := lockwait.InTransaction(ctx, s.run, s.run.Nodes.Get(id), policy, lockwait.Statements(statements...)); err != nil {
			return err
		}
	}
	return nil
}
