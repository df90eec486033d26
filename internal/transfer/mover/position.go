package mover

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

// Two rules let a stream notice a node that has lost commits:
//
//  1. The slot is confirmed only up to a position that every target has recorded.
//     So a target that is behind the slot has lost changes, which the slot cannot send again.
//  2. A target that is ahead of the slot is sent its last transaction again. If no
//     transaction ends there, or one of another time does, the source has lost it.

// ErrWentBack says that a node lacks commits that it had confirmed.
var ErrWentBack = errors.New("it has gone back in time, as after a failover to a standby that lags")

var (
	errTargetWentBack = fmt.Errorf("%w, and lacks rows that were copied to it. Start the job again", ErrWentBack)
	errSourceWentBack = fmt.Errorf("%w, and lacks changes that were copied from it. Start the job again", ErrWentBack)
)

// position is the end of one of a source's transactions, or the point at which its stream begins.
type position struct {
	lsn pglogrepl.LSN
	// commitTime is in microseconds, and 0 if it is not known.
	commitTime int64
}

// matches reports whether a transaction that the source sends is the one that a target has recorded.
func (p position) matches(sent position) bool {
	return p.lsn == sent.lsn && (p.commitTime == 0 || p.commitTime == sent.commitTime)
}

// readPosition returns how far a target has applied the stream, whose slot is at confirmed.
func (s *stream) readPosition(ctx context.Context, target *cluster.Conn, confirmed pglogrepl.LSN) (position, error) {
	applied, err := target.Q.AwaitStream(ctx, s.name)
	if pgerr.IsNoRows(err) {
		return position{}, errTargetWentBack
	}
	if err != nil {
		return position{}, err
	}
	p := position{lsn: pglogrepl.LSN(applied)}
	p.commitTime, err = target.Q.GetStreamCommit(ctx, queries.GetStreamCommitParams{Name: s.name, Applied: applied})
	switch {
	case pgerr.IsNoRows(err):
		// Format 1 recorded no commit, and let the slot pass a target that had nothing to apply.
		adopted := position{lsn: max(p.lsn, confirmed)}
		return adopted, s.writePosition(ctx, target, p, adopted)
	case err == nil && p.lsn < confirmed:
		return position{}, errTargetWentBack
	}
	return p, err
}

// checkTarget returns an error if a target is behind a position that it is known to have committed.
func (s *stream) checkTarget(ctx context.Context, target *cluster.Conn) error {
	s.mu.Lock()
	recorded := s.recorded[target.Node.ID]
	s.mu.Unlock()
	applied, err := target.Q.AwaitStream(ctx, s.name)
	if pgerr.IsNoRows(err) || err == nil && pglogrepl.LSN(applied) < recorded {
		return errTargetWentBack
	}
	return err
}

// writePosition compares and sets, since a commit that was given up for lost may have gone through after all.
func (s *stream) writePosition(ctx context.Context, target *cluster.Conn, from, to position) error {
	advanced, err := target.Q.AdvanceStream(ctx, queries.AdvanceStreamParams{
		Name: s.name, OldPosition: int64(from.lsn), NewPosition: int64(to.lsn), CommitTime: to.commitTime,
	})
	if err == nil && advanced != 1 {
		return errAppliedElsewhere
	}
	return err
}
