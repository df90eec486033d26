package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/app/hub"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/janitor"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/backup"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/distribute"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
	"github.com/shardhelm/shardhelm/web"
)

// consoleSettings are the flags of every command that runs a console.
type consoleSettings struct {
	endpoint
	logSettings
	sso             ssoSettings
	requireApproval bool
	maxConnections  int
	linkAddress     string
	analyzeEvery    time.Duration
}

func consoleFlags(cmd *cobra.Command) *consoleSettings {
	var s consoleSettings
	flags := cmd.Flags()
	s.endpoint.addFlags(flags)
	s.logSettings.addFlags(flags)
	s.sso.addFlags(flags)
	flags.BoolVar(&s.requireApproval, "require-approval", false, "let a job that has hazards start only from a plan that another operator has approved")
	flags.IntVar(&s.maxConnections, "max-connections", cluster.DefaultMaxConnections, "most connections that all jobs together hold on one worker")
	flags.StringVar(&s.linkAddress, "coordinator-link-address", "", "`host:port` at which routing workers reach the coordinator, if not the one in its URL")
	flags.DurationVar(&s.analyzeEvery, "analyze-every", 10*time.Minute, "how often to analyze routers whose row count has changed; 0 analyzes none, not even new ones")
	return &s
}

// listen checks the settings and binds the address. It runs first, so that a mistake is reported before anything is changed.
func (s *consoleSettings) listen(ctx context.Context) (net.Listener, error) {
	if s.maxConnections < 1 {
		return nil, errors.New("--max-connections must be at least 1")
	}
	if _, _, err := cluster.SplitLinkAddress(s.linkAddress); err != nil && s.linkAddress != "" {
		return nil, errors.New("--coordinator-link-address must be host:port")
	}
	if err := s.sso.check(); err != nil {
		return nil, err
	}
	return s.open(ctx)
}

// console is the whole product, wired together.
type console struct {
	*handlers.Console
	env      Env
	listener net.Listener
	secure   bool
	monitor  *monitor.Monitor
	janitor  *janitor.Janitor
}

func newConsole(env Env, settings *consoleSettings, c *cluster.Cluster, listener net.Listener) *console {
	log := settings.logger(env)
	c.SetCoordinatorLinkAddress(settings.linkAddress)
	runner := jobs.NewRunner(c, log)
	samples := monitor.New(c, runner)
	drifts := drift.New(c, runner, samples.IsDown)
	h := &handlers.Console{
		PublicURL: settings.publicURL,
		Log:       log,
		Cluster:   c,
		Runner:    runner,
		Auth:      auth.New(c, env.Getenv(tokenVariable)),
		SSO:       settings.sso.provider(env),
		Status:    status.New(c, runner, samples, drifts),
		Hub:       hub.New(runner.Changes.Next, log),
	}
	h.Workers, h.Changes, h.Drift = workers.New(c, runner), change.New(c, runner), drifts
	h.Changes.RequiresApproval = settings.requireApproval
	h.Plans = plans.New(c, plans.Planners{
		Changes: h.Changes, Distribute: distribute.New(c, runner), Move: move.New(c, runner), Undistribute: undistribute.New(c, runner),
		Reshard: reshard.New(c, runner), Drift: h.Drift, Workers: h.Workers, Backup: backup.New(c, runner),
	}, settings.requireApproval)
	return &console{Console: h, env: env, listener: listener, secure: settings.certFile != "", monitor: samples, janitor: janitor.New(c, h.Status, log, settings.analyzeEvery)}
}

// run starts the services, calls ready, and serves until ctx ends.
func (c *console) run(ctx context.Context, ready func(context.Context) error) error {
	limitMemory(c.env)
	if err := c.janitor.MigrateWorkers(ctx); err != nil {
		return err
	}
	if err := c.Changes.RecordEarlierJobs(ctx); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { c.Runner.Run(ctx) })
	running.Go(func() { c.monitor.Run(ctx) })
	running.Go(func() { c.Auth.Run(ctx) })
	running.Go(func() { c.janitor.Run(ctx) })
	running.Go(func() { c.Drift.Watch(ctx, c.Log) })
	if err := ready(ctx); err != nil {
		return err
	}
	return web.Serve(ctx, c.listener, c.Console)
}

// url returns where a browser finds the console.
func (c *console) url() string {
	return cmp.Or(c.PublicURL, localURL(c.listener.Addr().String(), c.secure))
}

// printReady is the last line of a start, which scripts can wait for.
func (c *console) printReady() {
	fmt.Fprintf(c.env.Stdout, "Ready at %s\n", localURL(c.listener.Addr().String(), c.secure))
}
