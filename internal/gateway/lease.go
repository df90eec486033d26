package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/link"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	renewInterval = time.Second
	// lease is how long a gateway counts as running after it has last said so.
	lease = 5 * time.Second
	// leaseMargin is how much sooner the gateway itself takes it to end, since the two clocks may differ in speed.
	leaseMargin = 500 * time.Millisecond
)

// Activity returns what the gateway is doing, without rates.
func (g *Gateway) Activity() topology.GatewayActivity {
	direct, routed := g.clients.Shapes.Totals()
	return topology.GatewayActivity{
		Clients: len(g.clients.Sessions()), Draining: g.clients.Draining.Err() != nil,
		PoolSize: g.options.PoolSize, Queued: g.workers.Pools.Queued(), Pools: g.workers.Pools.Usage(), LinkRevision: g.workers.Maps.Current().LinkRevision,
		Totals: topology.GatewayCounts{
			Statements: float64(g.clients.Statements.Load()), Errors: float64(g.clients.Errors.Load()),
			OneWorkerCommits: float64(g.workers.OneWorkerCommits.Load()), TwoPhaseCommits: float64(g.workers.TwoPhaseCommits.Load()),
			Deadlocks: float64(g.endedDeadlocks.Load()), Direct: float64(direct), Routed: float64(routed),
		},
	}
}

func (g *Gateway) keepLease(ctx context.Context) {
	earlier, then := topology.GatewayCounts{}, g.startedAt
	g.repeat(ctx, "renew the lease", renewInterval, func(ctx context.Context) error {
		activity, now := g.Activity(), time.Now()
		activity.PerSecond = activity.Totals.RatesSince(earlier, now.Sub(then))
		earlier, then = activity.Totals, now
		return g.renew(ctx, activity)
	})
}

func (g *Gateway) renew(ctx context.Context, activity topology.GatewayActivity) error {
	began := time.Now()
	encoded, err := json.Marshal(activity)
	if err == nil {
		err = g.cluster.Queries.RenewGateway(ctx, queries.RenewGatewayParams{
			ID: g.id, Address: g.options.Clients.Addr().String(), LinkAddress: g.options.Advertise, Certificate: link.Fingerprint(g.options.TLS),
			StartedAt: g.startedAt, LeaseSeconds: lease.Seconds(), Activity: encoded,
		})
	}
	if err != nil {
		return g.cluster.Coordinator().Wrap(fmt.Errorf("register the gateway: %w", err))
	}
	g.workers.Maps.HoldLease(began.Add(lease - leaseMargin))
	return nil
}

// keepReporting publishes the statements that have taken the most time.
func (g *Gateway) keepReporting(ctx context.Context) {
	var reported int64
	g.repeat(ctx, "report the statements", renewInterval, func(ctx context.Context) error {
		direct, routed := g.clients.Shapes.Totals()
		if direct+routed == reported {
			return nil
		}
		encoded, err := json.Marshal(g.clients.Shapes.Report())
		if err == nil {
			err = g.cluster.Queries.SetGatewayStatements(ctx, queries.SetGatewayStatementsParams{GatewayID: g.id, Statements: encoded})
		}
		if err == nil {
			reported = direct + routed
		}
		return err
	})
}

// unregister also clears away the last commit records, which nobody may be left to do.
func (g *Gateway) unregister(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease)
	defer cancel()
	_ = g.cluster.Queries.DeleteGateway(ctx, g.id) // the lease runs out anyway
	_ = g.settle(ctx)
}
