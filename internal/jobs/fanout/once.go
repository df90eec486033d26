package fanout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Piece is a unit whose node records, in the same transaction, that it has committed.
type Piece struct {
	// Name is unique within the job and the node.
	Name string
	Unit
}

// RunOnce is like Run, for work that is not safe to repeat: it skips the pieces that have already committed.
func (p Pieces) RunOnce(ctx context.Context, run *jobs.Run, pieces []Piece) error {
	_, missing, err := CheckPieces(ctx, run, pieces)
	if err != nil {
		return err
	}
	units := make([]Unit, len(missing))
	for i, piece := range missing {
		units[i] = piece.Unit
		units[i].Statements = append([]Statement{{SQL: RecordPiece(run, piece.Name)}}, piece.Statements...)
	}
	return p.Run(ctx, run, units)
}

// RecordPiece returns the statement with which a transaction records a piece as committed on its node.
func RecordPiece(run *jobs.Run, name string) string {
	return fmt.Sprintf("INSERT INTO shardhelm.pieces VALUES (%d, %s)", run.ID, sqltext.Literal(name))
}

// RequirePieces returns work that fails on a node which has lost one of some pieces that it had committed.
func RequirePieces(run *jobs.Run, pieces []Piece) []Unit {
	names := map[topology.NodeID][]string{}
	for _, piece := range pieces {
		names[piece.Node] = append(names[piece.Node], sqltext.Literal(piece.Name))
	}
	var units []Unit
	for node, list := range names {
		units = append(units, UnitOn(node, fmt.Sprintf("SELECT shardhelm.require_pieces(%d, ARRAY[%s])", run.ID, strings.Join(list, ", "))))
	}
	return units
}

// CheckPieces splits pieces into those that their nodes have recorded as committed and those that they have not.
func CheckPieces(ctx context.Context, run *jobs.Run, pieces []Piece) (committed, missing []Piece, err error) {
	var nodes []topology.NodeID
	for _, piece := range pieces {
		if !slices.Contains(nodes, piece.Node) {
			nodes = append(nodes, piece.Node)
		}
	}
	recorded := make([][]string, len(nodes))
	// Opening the job's own connections ends its former sessions, so none of those can commit a piece after this check.
	err = run.OnEach(ctx, nodes, func(conn *cluster.Conn) error {
		names, err := conn.Q.ListPieces(ctx, run.ID)
		slices.Sort(names)
		recorded[slices.Index(nodes, conn.Node.ID)] = names
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("list the pieces that have committed: %w", err)
	}
	for _, piece := range pieces {
		if _, found := slices.BinarySearch(recorded[slices.Index(nodes, piece.Node)], piece.Name); found {
			committed = append(committed, piece)
		} else {
			missing = append(missing, piece)
		}
	}
	return committed, missing, nil
}

// ForgetPieces removes a job's records of pieces from the coordinator, and then from some workers.
// In the other order, a worker that has forgotten a cutover would look as if it had lost it.
func ForgetPieces(ctx context.Context, run *jobs.Run, workers []topology.NodeID) error {
	forget := func(conn *cluster.Conn) error { return conn.Q.DeletePieces(ctx, run.ID) }
	if err := run.On(ctx, run.Cluster.Coordinator(), forget); err != nil {
		return err
	}
	return run.OnEach(ctx, workers, forget)
}
