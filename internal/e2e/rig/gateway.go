package rig

import (
	"context"
	"net/http"
	"strings"
	"syscall"

	"github.com/shardhelm/shardhelm/internal/fault"
)

// GatewayOptions changes how a gateway is started.
type GatewayOptions struct {
	// Process runs it in a process of its own. Program, if set, is a build to run there; it has no fault points.
	Process bool
	Program string
	Flags   []string
}

// Gateway is "shardhelm gateway".
type Gateway struct {
	// Address and LinkAddress stay the same when it is started again.
	Address, LinkAddress string
	// Command is its latest run.
	Command *Command

	cluster *Cluster
	options GatewayOptions
	traps   traps
}

// NewGateway starts a gateway, and does not switch it on.
func (c *Cluster) NewGateway(options GatewayOptions) *Gateway {
	c.t.Helper()
	g := &Gateway{Address: "127.0.0.1:0", LinkAddress: "127.0.0.1:0", cluster: c, options: options}
	g.Start()
	return g
}

// UseGateways starts two gateways, and switches the links to the first. So those of the second one's clients are passed on.
func (c *Cluster) UseGateways(options GatewayOptions) (first, second *Gateway) {
	c.t.Helper()
	first, second = c.NewGateway(options), c.NewGateway(options)
	first.SwitchOn()
	return first, second
}

// Start starts the gateway again after it has ended.
func (g *Gateway) Start() {
	t := g.cluster.t
	t.Helper()
	running, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	hook := func(ctx context.Context, point fault.Point) { g.traps.spring(ctx, point, running.Done()) }
	args := append([]string{
		"gateway", "--coordinator", g.cluster.Coordinator.unproxiedURL(), "--listen", g.Address, "--link-listen", g.LinkAddress, "--drain-timeout", "0",
	}, g.options.Flags...)
	switch {
	case g.options.Program != "":
		g.Command = LaunchProgram(t, g.options.Program, nil, args...)
	case g.options.Process:
		g.Command = launchChild(t, hook, args...)
	default:
		g.Command = Launch(fault.WithHook(running, hook), t, nil, args...)
		g.Command.interrupt = stop
	}
	command := g.Command
	t.Cleanup(func() {
		if log := command.Stderr.String(); strings.Contains(log, "level=ERROR") {
			t.Errorf("the gateway has logged an error:\n%s", log)
		}
	})
	g.Address, g.LinkAddress = g.Command.Expect(`Ready at (\S+)\n`), g.Command.Expect(`Links at (\S+)\n`)
}

// Kill ends the gateway's process with SIGKILL.
func (g *Gateway) Kill() {
	g.Command.Signal(syscall.SIGKILL)
	g.Command.Wait()
}

// SwitchOn points the coordinator's links at the gateway.
func (g *Gateway) SwitchOn() {
	g.cluster.t.Helper()
	g.cluster.Post("/gateway", Form("link_address", g.LinkAddress)).Want(http.StatusOK)
}

// Trap holds the next commit of this gateway that reaches a point, once.
func (g *Gateway) Trap(point fault.Point) *Trap { return g.traps.set(g.cluster.t, point) }

// URLFor returns the URL with which a role signs in through the gateway.
func (g *Gateway) URLFor(role string) string {
	coordinator := g.cluster.Coordinator
	return strings.Replace(coordinator.URLFor(role), coordinator.Server.Address(), g.Address, 1)
}

// As returns the database as a role sees it through the gateway.
func (g *Gateway) As(role string) *DB { return Open(g.cluster.t, g.URLFor(role)) }

// KeysByWorker returns, for each worker, the integers from 1 to 100 whose rows a table keeps there.
func (c *Cluster) KeysByWorker(table string) [][]string {
	c.t.Helper()
	keys, placements := make([][]string, len(c.Workers)), c.Placements(table)
	for i, worker := range c.Workers {
		for _, p := range placements {
			if p.Node == worker {
				keys[i] = append(keys[i], c.Coordinator.Rows(
					"SELECT k FROM generate_series(1, 100) k WHERE satisfies_hash_partition($1::regclass, $2::int, $3::int, k)", table, len(placements), p.Index)...)
			}
		}
	}
	return keys
}
