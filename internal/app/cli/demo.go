package cli

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/app/demo"
	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/cluster"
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
		Short: "Start a local cluster with sample data, and the console",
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
	load, err := servers.NewLoad(ctx)
	if err != nil {
		return err
	}
	defer load.Close()
	var loading sync.WaitGroup
	defer loading.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loading.Go(func() { load.Run(ctx) })

	return withCluster(ctx, servers.CoordinatorURL(), s.maxConnections, func(c *cluster.Cluster) error {
		missing, err := readdress(ctx, c, servers.Workers())
		if err != nil {
			return err
		}
		console := newConsole(env, s.consoleSettings, c, listener)
		console.Load = load
		return console.run(ctx, func(ctx context.Context) error {
			if err := console.addWorkers(ctx, missing); err != nil {
				return err
			}
			fmt.Fprintln(env.Stdout, "Coordinator:", servers.CoordinatorURL())
			if err := printRoutingWorkers(ctx, env, c); err != nil {
				return err
			}
			admin, err := console.Auth.EnsureAdmin(ctx)
			if err != nil {
				return err
			}
			if err := env.printLink(ctx, console.Auth, signInLink{base: console.url(), account: admin, lifetime: auth.SignInLifetime}); err != nil {
				return err
			}
			console.printReady()
			return nil
		})
	})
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
		} else if err := routing.Readdress(ctx, c, nodes[i], worker.URL); err != nil {
			return nil, err
		}
	}
	return missing, nil
}
