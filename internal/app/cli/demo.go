package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/app/demo"
	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/gateway"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
)

// demoSettings are the demo's flags.
type demoSettings struct {
	*consoleSettings
	dir, binDir string
	workers     int
}

func demoCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start a local cluster with sample data, a gateway and the console",
		Args:  noArguments,
	}
	s := demoSettings{consoleSettings: consoleFlags(cmd)}
	cmd.Flags().StringVar(&s.dir, "dir", "", "`folder` that keeps the servers' data (default: shardhelm/demo in the user's cache folder)")
	cmd.Flags().StringVar(&s.binDir, "pg-bin", "", "`folder` of PostgreSQL's server programs (default: PG_BIN, or found by itself)")
	cmd.Flags().IntVar(&s.workers, "workers", 3, "how many workers to start")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		if err := s.complete(); err != nil {
			return err
		}
		listener, err := s.listen(ctx)
		if err != nil && !cmd.Flags().Changed("listen") {
			s.address = "127.0.0.1:0" // nobody asked for the port that is taken
			listener, err = s.listen(ctx)
		}
		if err != nil {
			return err
		}
		defer listener.Close()
		if err := runDemo(ctx, env, s, listener); ctx.Err() == nil {
			return err
		}
		fmt.Fprintln(env.Stdout, "Stopped. The data is kept in", s.dir)
		return nil
	}
	return cmd
}

func (s *demoSettings) complete() (err error) {
	if s.workers < 1 || s.workers > demo.MaxWorkers {
		return fmt.Errorf("--workers must be from 1 to %d", demo.MaxWorkers)
	}
	if s.dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return fmt.Errorf("%w; name a folder with --dir", err)
		}
		s.dir = filepath.Join(cache, "shardhelm", "demo")
	}
	s.binDir, err = localpg.Find(s.binDir)
	return err
}

func runDemo(ctx context.Context, env Env, s demoSettings, listener net.Listener) error {
	fmt.Fprintln(env.Stdout, "Starting PostgreSQL in", s.dir)
	servers, err := demo.Start(ctx, s.binDir, s.dir, s.workers)
	if err != nil {
		return err
	}
	defer servers.Stop()
	return withCluster(ctx, servers.CoordinatorURL(), s.maxConnections, func(c *cluster.Cluster) error {
		missing, err := readdress(ctx, c, servers.Workers())
		if err != nil {
			return err
		}
		g, closeListeners, err := listenAsDemoGateway(ctx, env, s.logSettings)
		defer closeListeners()
		if err != nil {
			return err
		}
		return g.run(ctx, c, func(ctx context.Context, _ *gateway.Gateway) error {
			load, stopLoad, err := demo.StartLoad(ctx, servers.URLThrough(g.Clients.Addr().String()))
			if err != nil {
				return err
			}
			defer stopLoad()
			console := newConsole(env, s.consoleSettings, c, listener)
			console.Load = load
			return console.run(ctx, func(ctx context.Context) error {
				if err := console.addWorkers(ctx, missing); err != nil {
					return err
				}
				fmt.Fprintln(env.Stdout, "Coordinator:", servers.CoordinatorURL())
				fmt.Fprintf(env.Stdout, "Gateway:     postgres://%s@%s/%s (with the same password)\n", c.Coordinator().Role(), g.Clients.Addr(), c.Coordinator().Database())
				return console.announceDemo(ctx)
			})
		})
	})
}

// listenAsDemoGateway binds a gateway's usual address, or a free one if that is taken. The gateway switches itself on.
func listenAsDemoGateway(ctx context.Context, env Env, log logSettings) (g *gatewaySettings, closeListeners func(), err error) {
	const anyPort = "127.0.0.1:0"
	g = &gatewaySettings{logSettings: log, address: defaultGatewayAddress, linkAddress: anyPort, Options: gateway.Options{
		PoolSize: gateway.DefaultPoolSize, PoolTimeout: gateway.DefaultPoolTimeout, DrainTimeout: time.Second,
	}}
	if closeListeners, err = g.listen(ctx, env); err != nil {
		g.address = anyPort
		closeListeners, err = g.listen(ctx, env)
	}
	g.switchOn = g.Advertise
	return g, closeListeners, err
}

func (c *console) announceDemo(ctx context.Context) error {
	if err := printRoutingWorkers(ctx, c.env, c.Cluster); err != nil {
		return err
	}
	admin, err := c.Auth.EnsureAdmin(ctx)
	if err != nil {
		return err
	}
	if err := c.env.printLink(ctx, c.Auth, signInLink{base: c.url(), account: admin, lifetime: auth.SignInLifetime}); err != nil {
		return err
	}
	c.printReady()
	return nil
}

func printRoutingWorkers(ctx context.Context, env Env, c *cluster.Cluster) error {
	nodes, err := c.Nodes(ctx)
	for _, node := range nodes.Routing() {
		fmt.Fprintf(env.Stdout, "Routing:     postgres://%s@%s (%s, with the same password)\n", node.Role(), node.Address(), node)
	}
	return err
}

// readdress records the new URL of each worker that has had to change its port, and returns the workers that are not in the
// cluster yet.
func readdress(ctx context.Context, c *cluster.Cluster, started []demo.Worker) (missing []workers.Request, err error) {
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return nil, err
	}
	for _, worker := range started {
		i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.Name == worker.Name })
		if i < 0 {
			missing = append(missing, workers.Request{Name: worker.Name, URL: worker.URL, Routing: worker.Routing})
			continue
		}
		moved, err := nodes[i].At(worker.URL, "")
		if err == nil && !moved.HasURLOf(nodes[i]) {
			err = c.Transact(ctx, func(tx pgx.Tx) error { return routing.Readdress(ctx, tx, moved) })
		}
		if err != nil {
			return nil, err
		}
	}
	return missing, nil
}
