package cutover

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Every node records a cutover in the cutover's own transaction, and is asked for that record before anything is dropped.
// The commit itself proves nothing: a prepared transaction that a failover has lost looks like one that has committed.
func records(marker string, nodes []topology.NodeID) []fanout.Piece {
	pieces := make([]fanout.Piece, len(nodes))
	for i, node := range nodes {
		pieces[i] = fanout.Piece{Name: recordName(marker), Unit: fanout.UnitOn(node)}
	}
	return pieces
}

func recordName(marker string) string { return "cutover " + marker }

func nodesOf(pieces []fanout.Piece) []topology.NodeID {
	nodes := make([]topology.NodeID, len(pieces))
	for i, piece := range pieces {
		nodes[i] = piece.Node
	}
	return nodes
}

// CommittedOn returns those of some workers that have committed a cutover, whatever the coordinator says.
func CommittedOn(ctx context.Context, run *jobs.Run, marker string, workers []topology.NodeID) ([]topology.NodeID, error) {
	committed, _, err := fanout.CheckPieces(ctx, run, records(marker, workers))
	return nodesOf(committed), err
}

// LostOn returns those of some workers that lack a cutover which the coordinator has committed. Abandoned ones are not asked.
func LostOn(ctx context.Context, run *jobs.Run, marker string, workers []topology.NodeID) ([]topology.NodeID, error) {
	_, missing, err := fanout.CheckPieces(ctx, run, records(marker, append(slices.Clone(workers), topology.CoordinatorID)))
	lost := nodesOf(missing)
	// The coordinator has no record once the clean-up is past this check, and none of a cutover from format 1.
	if err != nil || slices.Contains(lost, topology.CoordinatorID) {
		return nil, err
	}
	return slices.DeleteFunc(lost, run.Abandoned), nil
}

// ActivateTarget returns what a target runs in its cutover, to record it and to have its guards admit every snapshot that sees it.
func ActivateTarget(run *jobs.Run, marker string) []string {
	return []string{fanout.RecordPiece(run, recordName(marker)), "INSERT INTO shardhelm.markers VALUES (" + sqltext.Literal(marker) + ")"}
}

const routersSuffix = " routers"

// RecordOnRouters returns the statement with which a routing worker records that its routers were switched.
func RecordOnRouters(run *jobs.Run, marker string) string {
	return fanout.RecordPiece(run, recordName(marker+routersSuffix))
}

// LostOnRouters is LostOn for the switch of routing workers' routers.
func LostOnRouters(ctx context.Context, run *jobs.Run, marker string, workers []topology.NodeID) ([]topology.NodeID, error) {
	return LostOn(ctx, run, marker+routersSuffix, workers)
}
