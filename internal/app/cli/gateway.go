package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/gateway"
	"github.com/shardhelm/shardhelm/internal/ops/gateways"
)

const (
	defaultGatewayAddress = "127.0.0.1:6432"
	defaultLinkAddress    = "127.0.0.1:6433"
	// largestPool is the most connections that PostgreSQL can have.
	largestPool = 262_143
)

// gatewaySettings are the flags of "shardhelm gateway".
type gatewaySettings struct {
	gateway.Options
	certificate
	logSettings
	address, linkAddress, metricsAddress string
	switchOn                             string
}

func gatewayCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gateway --coordinator URL",
		Short: "Run a gateway, through which distributed tables behave like plain ones",
		Long: "Run a gateway. Applications connect to it as they would to the coordinator, with their own roles and passwords.\n" +
			"Switch it on, on the console's Gateway page. On SIGTERM it lets open transactions finish.",
		Args: noArguments,
	}
	url := coordinatorFlag(cmd)
	var s gatewaySettings
	flags := cmd.Flags()
	flags.StringVar(&s.address, "listen", defaultGatewayAddress, "`address` that applications connect to")
	flags.StringVar(&s.linkAddress, "link-listen", defaultLinkAddress, "`address` that the coordinator's links connect to")
	flags.StringVar(&s.Advertise, "advertise", "", "`host:port` at which other gateways reach --link-listen (default: that address, or this machine's name)")
	flags.IntVar(&s.PoolSize, "pool-size", gateway.DefaultPoolSize, "most connections that this gateway's clients hold on one worker")
	flags.DurationVar(&s.PoolTimeout, "pool-timeout", gateway.DefaultPoolTimeout, "how long a transaction waits for one of those connections")
	flags.DurationVar(&s.DrainTimeout, "drain-timeout", gateway.DefaultDrainTimeout, "how long open transactions have to finish after SIGTERM")
	flags.BoolVar(&s.RoutesAll, "route-all", false, "send every statement to the coordinator, and none straight to a shard")
	flags.StringArrayVar(&s.MigrationRoles, "migration-role", nil, "`role` whose DDL on distributed tables runs as a job; may be repeated")
	flags.StringVar(&s.metricsAddress, "metrics-listen", "", "`address` to serve /metrics and /readyz on, with no sign-in")
	flags.StringVar(&s.switchOn, "switch-on", "", "switch the gateway on as it starts, with links to this `host:port`")
	s.certificate.addFlags(flags, "offer TLS to applications and links")
	s.logSettings.addFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		closeListeners, err := s.listen(ctx, env)
		defer closeListeners()
		if err != nil {
			return err
		}
		limitMemory(env)
		return withCluster(ctx, *url, cluster.DefaultMaxConnections, func(c *cluster.Cluster) error {
			return s.run(ctx, c, func(ctx context.Context, g *gateway.Gateway) error {
				stopMetrics, err := s.serveMetrics(ctx, env, g)
				if err != nil {
					return err
				}
				defer stopMetrics()
				fmt.Fprintf(env.Stdout, "Links at %s\nReady at %s\n", s.Links.Addr(), s.Clients.Addr())
				<-ctx.Done()
				return nil
			})
		})
	}
	return cmd
}

// listen checks the settings and binds the addresses. It runs first, so that a mistake is reported before anything is changed.
func (s *gatewaySettings) listen(ctx context.Context, env Env) (closeAll func(), err error) {
	var listeners []net.Listener
	closeAll = func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
	if err := s.check(); err != nil {
		return closeAll, err
	}
	if s.TLS, err = s.tlsConfig(); err != nil {
		return closeAll, err
	} else if s.TLS != nil {
		s.TLS.NextProtos = []string{"postgresql"}
	}
	for _, flag := range [][2]string{{"--listen", s.address}, {"--link-listen", s.linkAddress}} {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", flag[1])
		if err != nil {
			return closeAll, fmt.Errorf("%w; choose another address with %s", err, flag[0])
		}
		listeners = append(listeners, listener)
	}
	s.Clients, s.Links, s.Log = listeners[0], listeners[1], s.logger(env)
	if s.Advertise == "" {
		s.Advertise, err = reachableAddress(s.Links.Addr().String())
	}
	return closeAll, err
}

func (s *gatewaySettings) check() error {
	host, _, err := net.SplitHostPort(s.Advertise)
	switch {
	case s.PoolSize < 1 || s.PoolSize > largestPool:
		return fmt.Errorf("--pool-size must be from 1 to %d", largestPool)
	case s.PoolTimeout <= 0:
		return errors.New("--pool-timeout must be longer than 0")
	case s.DrainTimeout < 0:
		return errors.New("--drain-timeout must not be negative")
	case s.Advertise != "" && (err != nil || host == ""):
		return errors.New("--advertise must be host:port")
	}
	return nil
}

// reachableAddress puts the machine's name in the place of an address that stands for all its interfaces.
func reachableAddress(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil && net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}

// run runs a gateway for the length of some work, and then lets its clients finish.
func (s *gatewaySettings) run(ctx context.Context, c *cluster.Cluster, work func(context.Context, *gateway.Gateway) error) error {
	g, err := gateway.Open(ctx, c, s.Options)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { g.Run(ctx) })
	if s.switchOn != "" {
		if err := gateways.Switch(ctx, c, gateways.Request{LinkAddress: s.switchOn, By: auth.ConsoleName}); err != nil {
			return fmt.Errorf("switch the gateway on: %w", err)
		}
	}
	return work(ctx, g)
}

func (s *gatewaySettings) serveMetrics(ctx context.Context, env Env, g *gateway.Gateway) (stop func(), err error) {
	if s.metricsAddress == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.metricsAddress)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --metrics-listen", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(g, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // it ends only when it is closed
	fmt.Fprintf(env.Stdout, "Metrics at http://%s/metrics\n", listener.Addr())
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}
