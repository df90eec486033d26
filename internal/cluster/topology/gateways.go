package topology

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/queries"
)

// Gateway is a running gateway, as it last reported itself.
type Gateway struct {
	ID int32 `json:"-"`
	// Address is where clients connect, and LinkAddress where other gateways reach its link listener.
	Address     string    `json:"address"`
	LinkAddress string    `json:"link_address"`
	TLS         bool      `json:"tls"`
	StartedAt   time.Time `json:"started_at"`
	// ExpiresAt is when its lease ends, unless it reports again.
	ExpiresAt time.Time `json:"-"`
	GatewayActivity
}

// GatewayActivity is what a gateway is doing.
type GatewayActivity struct {
	Clients int `json:"clients"`
	// Draining says that it has been asked to stop, and waits for open transactions.
	Draining bool `json:"draining"`
	PoolSize int  `json:"pool_size"`
	// Queued counts the transactions that wait for their first connection to any worker.
	Queued int           `json:"queued"`
	Pools  []GatewayPool `json:"pools"`
	Totals GatewayCounts `json:"totals"`
	// PerSecond holds the rates since the report before.
	PerSecond GatewayCounts `json:"per_second"`
	// LinkRevision counts the changes of links that it has read.
	LinkRevision int64 `json:"link_revision"`
}

// GatewayPool is a gateway's connections to one worker.
type GatewayPool struct {
	Node    string `json:"node"`
	InUse   int    `json:"in_use"`
	Idle    int    `json:"idle"`
	Waiting int    `json:"waiting"`
}

// GatewayCounts counts what a gateway's clients do.
type GatewayCounts struct {
	Statements float64 `json:"statements"`
	Errors     float64 `json:"errors"`
	// OneWorkerCommits have written on a single worker and nowhere else. TwoPhaseCommits have written on more nodes.
	OneWorkerCommits float64 `json:"one_worker_commits"`
	TwoPhaseCommits  float64 `json:"two_phase_commits"`
	Deadlocks        float64 `json:"deadlocks"`
	// Direct and Routed count the statements on rows that have succeeded, by their path.
	Direct float64 `json:"direct"`
	Routed float64 `json:"routed"`
}

// RatesSince returns by how much each count has grown in a second, on average, since an earlier reading.
func (c GatewayCounts) RatesSince(earlier GatewayCounts, elapsed time.Duration) GatewayCounts {
	rate := func(now, then float64) float64 { return (now - then) / elapsed.Seconds() }
	return GatewayCounts{
		Statements: rate(c.Statements, earlier.Statements), Errors: rate(c.Errors, earlier.Errors),
		OneWorkerCommits: rate(c.OneWorkerCommits, earlier.OneWorkerCommits), TwoPhaseCommits: rate(c.TwoPhaseCommits, earlier.TwoPhaseCommits),
		Deadlocks: rate(c.Deadlocks, earlier.Deadlocks), Direct: rate(c.Direct, earlier.Direct), Routed: rate(c.Routed, earlier.Routed),
	}
}

// Gateways is the state of the switch, and the gateways whose lease is valid.
type Gateways struct {
	// LinkAddress is where the coordinator's links go. It is empty while they go straight to the workers.
	LinkAddress string    `json:"link_address"`
	Running     []Gateway `json:"gateways"`
}

// On reports whether links go to a gateway.
func (g Gateways) On() bool { return g.LinkAddress != "" }

// Clients counts the clients of all gateways.
func (g Gateways) Clients() (clients int) {
	for _, gateway := range g.Running {
		clients += gateway.Clients
	}
	return clients
}

// DirectShare returns which part of the running gateways' statements has gone direct since they started, if they have had any.
func (g Gateways) DirectShare() (share float64, known bool) {
	var direct, all float64
	for _, gateway := range g.Running {
		direct, all = direct+gateway.Totals.Direct, all+gateway.Totals.Direct+gateway.Totals.Routed
	}
	return direct / max(all, 1), all > 0
}

// LoadGateways reads the switch and the gateways.
func LoadGateways(ctx context.Context, q *queries.Queries) (Gateways, error) {
	address, err := q.GetGatewayLinkAddress(ctx)
	if err != nil {
		return Gateways{}, fmt.Errorf("read the gateway's switch: %w", err)
	}
	rows, err := q.ListGateways(ctx)
	if err != nil {
		return Gateways{}, fmt.Errorf("list the gateways: %w", err)
	}
	gateways := Gateways{LinkAddress: address, Running: make([]Gateway, len(rows))}
	for i, row := range rows {
		gateways.Running[i] = Gateway{
			ID: row.ID, Address: row.Address, LinkAddress: row.LinkAddress, TLS: len(row.Certificate) > 0, StartedAt: row.StartedAt, ExpiresAt: row.ExpiresAt,
		}
		if err := json.Unmarshal(row.Activity, &gateways.Running[i].GatewayActivity); err != nil {
			return Gateways{}, fmt.Errorf("read the activity of the gateway at %s: %w", row.Address, err)
		}
	}
	return gateways, nil
}
