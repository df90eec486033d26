package distribute

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/preflight"
)

const (
	// steadyConnections per worker are one to replay changes, and one to verify or cut over.
	steadyConnections = 2
	// indexLanes is the most connections per worker that build indexes.
	indexLanes = 4
)

// room is a job's share of the connection budget.
type room struct {
	run   *jobs.Run
	nodes func() []cluster.NodeID
	// ceilings is what each worker was measured to have room for.
	ceilings cluster.Counts
	giveBack func()
}

// hold returns a phase that first reserves the job's connections, unless it has them.
func (r *room) hold(phase func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if r.giveBack == nil {
			if err := r.reserve(ctx); err != nil {
				return err
			}
		}
		return phase(ctx)
	}
}

func (r *room) reserve(ctx context.Context) (err error) {
	if r.ceilings == nil {
		var needs []preflight.Need
		for _, id := range r.nodes() {
			needs = append(needs, preflight.Need{Node: r.run.Nodes.Get(id)})
		}
		report := preflight.Measure(ctx, r.run.Cluster, needs)
		if report.Unreachable != nil {
			return report.Unreachable
		}
		r.ceilings = report.Connections
	}
	_, r.giveBack, err = r.run.Reserve(ctx, r.run.Cluster.Connections, r.demands(steadyConnections, steadyConnections))
	return err
}

// widen returns as many lanes as can be had without waiting.
func (r *room) widen(ctx context.Context) (lanes cluster.Counts, release func(), err error) {
	extra, release, err := r.run.Reserve(ctx, r.run.Cluster.Connections, r.demands(0, indexLanes-steadyConnections))
	lanes = cluster.Counts{}
	for id, n := range extra {
		lanes[id] = steadyConnections + n
	}
	return lanes, release, err
}

func (r *room) demands(least, most int) map[cluster.NodeID]cluster.Demand {
	demands := map[cluster.NodeID]cluster.Demand{}
	for _, id := range r.nodes() {
		if id != cluster.CoordinatorID {
			demands[id] = cluster.Demand{Min: least, Max: most, Ceiling: r.ceilings[id]}
		}
	}
	return demands
}

func (r *room) release() {
	if r.giveBack != nil {
		r.giveBack()
	}
}
