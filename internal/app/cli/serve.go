package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
)

func serveCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --coordinator URL",
		Short: "Run the console",
		Long: "Run the console, after creating or migrating its metadata in the coordinator.\n" +
			tokenVariable + ", if set, is an operator's token. Until an admin has a password, a link is\n" +
			"printed at which to choose one, unless " + passwordVariable + " gives it.",
		Args: noArguments,
	}
	url := coordinatorFlag(cmd)
	settings := consoleFlags(cmd)
	named := cmd.Flags().StringArray("worker", nil, "add a worker, as `name=URL`, or give one that is away this URL; several may be separated by spaces")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		requests, err := parseWorkers(*named)
		if err != nil {
			return err
		}
		listener, err := settings.listen(ctx)
		if err != nil {
			return err
		}
		defer listener.Close()
		return withCluster(ctx, *url, settings.maxConnections, func(c *cluster.Cluster) error {
			console := newConsole(env, settings, c, listener)
			return console.run(ctx, func(ctx context.Context) error {
				if err := console.addWorkers(ctx, requests); err != nil {
					return err
				}
				if err := console.setUpFirstAdmin(ctx); err != nil {
					return err
				}
				console.printReady()
				return nil
			})
		})
	}
	return cmd
}

func parseWorkers(values []string) (requests []workers.Request, err error) {
	for entry := range strings.FieldsSeq(strings.Join(values, " ")) {
		name, url, _ := strings.Cut(entry, "=")
		if url == "" || strings.Contains(name, ":") {
			return nil, errors.New("--worker must be name=URL") // not quoted: it may hold a password
		}
		requests = append(requests, workers.Request{Name: name, URL: url})
	}
	return requests, nil
}

// addWorkers adds each requested worker, unless a node already has its name.
func (c *console) addWorkers(ctx context.Context, requests []workers.Request) error {
	nodes, err := c.Cluster.AllNodes(ctx)
	if err != nil {
		return err
	}
	for _, worker := range requests {
		if node, err := nodes.Named(worker.Name); err == nil {
			c.readdress(ctx, node, worker.URL)
			continue
		}
		id, err := c.Workers.Start(ctx, worker, jobs.Requester{Name: auth.ConsoleName})
		if err == nil {
			err = c.Workers.Finish(ctx, id)
		}
		if err != nil {
			return fmt.Errorf("add %s: %w", worker.Name, err)
		}
	}
	return nil
}

// readdress follows a flag that has another URL than its worker, unless the worker answers where it is: the flag may be older than a failover.
func (c *console) readdress(ctx context.Context, node cluster.Node, url string) {
	if moved, err := node.At(url, ""); err == nil && moved.HasURLOf(node) {
		return
	}
	conn, err := node.Connect(ctx, cluster.Session{})
	if err == nil {
		conn.Release(ctx)
		err = errors.New("the worker answers at the URL that it has")
	} else {
		_, err = links.Readdress(ctx, c.Cluster, links.Change{Requests: []links.Request{{Name: node.Name, URL: url}}, By: auth.ConsoleName})
	}
	if err != nil {
		c.Log.Warn("--worker has another URL than its worker, and is ignored; change the URL on the worker's page", "node", node, "reason", pgerr.Describe(err))
	}
}
