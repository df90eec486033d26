// Package gateways switches the coordinator's links to the gateways and back. That is one transaction, and no job.
package gateways

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Field is the form field that holds the link address.
const Field = "link_address"

const (
	// Upserts queue behind the switch's lock, so it asks for that only briefly, again and again.
	lockTimeout = 200 * time.Millisecond
	lockTries   = 25
	reportPoll  = 100 * time.Millisecond
	// probeLimit bounds the reading through all links.
	probeLimit = 30 * time.Second
)

// Request asks for the coordinator's links to go to an address, or with an empty one straight to the workers.
type Request struct {
	LinkAddress string
	// Accepted holds the codes of hazards.
	Accepted []string
	By       string
}

// Switch returns once the links go where the request says. A transaction that is open keeps the links that it has.
func Switch(ctx context.Context, c *cluster.Cluster, r Request) error {
	if err := checkAddress(r.LinkAddress); err != nil {
		return err
	}
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return err
	}
	v, err := judge(ctx, c, nodes, r.LinkAddress)
	if err == nil {
		err = v.Permit(r.Accepted)
	}
	if err == nil && r.LinkAddress != "" {
		err = probe(ctx, c, r.LinkAddress)
	}
	if err != nil {
		return err
	}
	for range lockTries {
		if err := commit(ctx, c, r); !pgerr.HasCode(err, pgerrcode.LockNotAvailable) {
			return c.Coordinator().Wrap(err)
		}
		if err := cluster.Sleep(ctx, lockTimeout); err != nil {
			return err
		}
	}
	return verdict.Problemf("table_locked", "A transaction that has run an upsert or a direct statement through a gateway, or a backup of the coordinator, "+
		"has stayed open for %s. Try again when it has ended.", 2*lockTries*lockTimeout).Err()
}

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 16) // 0 is refused as well
	// libpq would read a comma as a list of hosts, and a slash or an @ as a socket.
	if address != "" && (err != nil || host == "" || number == 0 || strconv.FormatUint(number, 10) != port || strings.ContainsAny(host, ",/@ \t")) {
		return verdict.Problemf("bad_field", "The link address must be host:port, such as gateway.internal:6433.").At(Field).Err()
	}
	return nil
}

func judge(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, address string) (verdict.Verdict, error) {
	v := verdict.New()
	state, err := topology.LoadGateways(ctx, c.Queries)
	if err == nil && address == "" && state.On() {
		state, err = awaitReports(ctx, c, state)
	}
	switch {
	case err != nil:
		return v, err
	case address == "" && state.On() && state.Clients() > 0:
		v.Hazards = append(v.Hazards, verdict.Hazard{Code: "gateway_clients", Message: fmt.Sprintf(
			"Clients connected to the gateways: %d. They stay connected, but their upserts will be refused, their commits across workers "+
				"will no longer be atomic, and of two that change one row at once the second will get SQLSTATE 40001.", state.Clients())})
	case address != "" && len(state.Running) == 0:
		v.Problems = append(v.Problems, verdict.Problemf("no_gateway", `No gateway is running. Start one with "shardhelm gateway --coordinator URL".`).At(Field))
	case address != "" && !state.On() && slices.ContainsFunc(nodes.Workers(), cluster.Node.VerifiesCertificate):
		v.Hazards = append(v.Hazards, verdict.Hazard{Code: "link_certificate", Message: "The links now verify the workers' certificates. " +
			"To the gateway they will use TLS and SCRAM, but will not verify its certificate. The gateway verifies the workers' as the console does."})
	}
	return v, nil
}

// awaitReports returns the gateways once each has reported anew or lost its lease, so that a client who has just connected is counted.
func awaitReports(ctx context.Context, c *cluster.Cluster, before topology.Gateways) (topology.Gateways, error) {
	for {
		now, err := topology.LoadGateways(ctx, c.Queries)
		if err != nil || !slices.ContainsFunc(now.Running, func(g topology.Gateway) bool {
			return slices.ContainsFunc(before.Running, func(old topology.Gateway) bool { return old.ID == g.ID && old.ExpiresAt.Equal(g.ExpiresAt) })
		}) {
			return now, err
		}
		if err := cluster.Sleep(ctx, reportPoll); err != nil {
			return now, err
		}
	}
}

// probe reads each worker's identity through its link as that would be, and keeps nothing.
func probe(ctx context.Context, c *cluster.Cluster, address string) error {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	conn, err := c.Coordinator().Connect(ctx, cluster.Session{Name: "shardhelm gateway probe"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if err := conn.Run(ctx, "BEGIN"); err != nil {
		return err
	}
	if err := routing.AimLinks(ctx, conn, address, nodes.Workers()); err != nil {
		return err
	}
	for _, worker := range nodes.Workers() {
		var reached cluster.Identity
		err := conn.QueryRow(ctx, "SELECT cluster_id, node_id FROM "+topology.LinkProbe(worker.ID).String()).Scan(&reached.Cluster, &reached.Node)
		if err != nil {
			return verdict.Problemf("gateway_probe", "The coordinator's server cannot reach %s through %s. That must lead to a gateway's --link-listen, "+
				"with --tls-cert if the links use TLS, and the worker must admit the link's role from the gateway. The error was: %s.",
				worker, address, pgerr.Describe(err)).At(Field).Err()
		}
		if reached != (cluster.Identity{Cluster: c.ID, Node: worker.ID}) {
			return verdict.Problemf("gateway_probe", "Through %s, the link to %s leads to another database.", address, worker).At(Field).Err()
		}
	}
	return nil
}

func commit(ctx context.Context, c *cluster.Cluster, r Request) error {
	conn, err := c.Connect(ctx, c.Coordinator(), cluster.Session{Name: "shardhelm gateway switch"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	// An upsert has read the switch, so it cannot change between that and the upsert's rows.
	if err := conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(lockTimeout), "LOCK TABLE shardhelm.gateway_switch"); err != nil {
		return err
	}
	former, err := conn.Q.GetGatewayLinkAddress(ctx)
	if err != nil || former == r.LinkAddress {
		return err
	}
	// A worker that is being added reads the switch once its link is made, so none is missed.
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return err
	}
	if err := routing.AimLinks(ctx, conn, r.LinkAddress, nodes.Workers()); err != nil {
		return err
	}
	if err := conn.Q.SetGatewayLinkAddress(ctx, r.LinkAddress); err != nil {
		return err
	}
	event := audit.Event{Kind: audit.Gateway, By: r.By, Message: "Switched the gateway on, with links to " + r.LinkAddress + "."}
	if r.LinkAddress == "" {
		event.Message = "Switched the gateway off."
	}
	if err := audit.Record(ctx, conn.Q, event); err != nil {
		return err
	}
	return conn.Run(ctx, "COMMIT")
}
