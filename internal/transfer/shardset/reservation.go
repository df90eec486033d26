package shardset

import (
	"context"
	"maps"

	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
)

const (
	// steadyConnections per worker are one to replay changes, and one to verify or cut over.
	steadyConnections = 2
	// indexLanes is the most connections per worker that build indexes.
	indexLanes = 4
	// extraReaders is the most connections per node that copy or verify beside the first.
	extraReaders = 2
)

// Reservation is a job's share of the connection budget.
type Reservation struct {
	Run *jobs.Run
	// Nodes returns those that the job works on.
	Nodes func() []topology.NodeID
	// Ceilings is how many connections each worker was measured to have free.
	Ceilings topology.Counts
	// Streams is how many nodes send rows to each worker, if more than one does. Each has a connection of its own there.
	Streams int
	release func()
}

// SteadyConnections returns how many connections a job holds on a worker to which some other workers stream.
func SteadyConnections(streams int) int { return steadyConnections + streams }

// Reserve waits for the job's connections, unless it has them.
func (r *Reservation) Reserve(ctx context.Context) (err error) {
	if r.release != nil {
		return nil
	}
	if r.Ceilings == nil {
		var needs []capacity.Need
		for _, id := range r.Nodes() {
			needs = append(needs, capacity.Need{Node: r.Run.Nodes.Get(id)})
		}
		report := capacity.Measure(ctx, r.Run.Cluster, needs)
		if report.Unreachable != nil {
			return report.Unreachable
		}
		r.Ceilings = report.Connections
	}
	steady := SteadyConnections(r.Streams)
	_, r.release, err = r.Run.Reserve(ctx, r.Run.Cluster.Connections, r.demands(steady, steady))
	return err
}

// reserveIndexLanes returns as many lanes as can be had without waiting.
func (r *Reservation) reserveIndexLanes(ctx context.Context) (lanes topology.Counts, release func(), err error) {
	extra, release, err := r.Run.Reserve(ctx, r.Run.Cluster.Connections, r.demands(0, indexLanes-steadyConnections))
	lanes = topology.Counts{}
	for id, n := range extra {
		lanes[id] = steadyConnections + n
	}
	return lanes, release, err
}

// ReserveReaders returns as many further connections to each node as can be had without waiting.
func (r *Reservation) ReserveReaders(ctx context.Context) (extra topology.Counts, release func(), err error) {
	granted, release, err := r.Run.Reserve(ctx, r.Run.Cluster.Connections, r.demands(0, extraReaders))
	extra = topology.Counts{topology.CoordinatorID: extraReaders}
	maps.Copy(extra, granted)
	return extra, release, err
}

func (r *Reservation) demands(least, most int) map[topology.NodeID]budget.Demand {
	demands := map[topology.NodeID]budget.Demand{}
	for _, id := range r.Nodes() {
		if id != topology.CoordinatorID {
			demands[id] = budget.Demand{Min: least, Max: most, Ceiling: r.Ceilings[id]}
		}
	}
	return demands
}

// Release gives the connections back.
func (r *Reservation) Release() {
	if r.release != nil {
		r.release()
	}
}
