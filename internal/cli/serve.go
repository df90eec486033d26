package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/cluster"
)

// serveLinkLifetime is short because a server's output usually ends up in a log.
const serveLinkLifetime = 15 * time.Minute

func serveCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --coordinator URL",
		Short: "Run the console",
		Long: "Run the console, after creating or migrating its metadata in the coordinator.\n" +
			tokenVariable + ", if set, is an operator's token. Without it, a sign-in link is printed.",
		Args: noArguments,
	}
	url := coordinatorFlag(cmd)
	settings := consoleFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		listener, err := settings.listen(ctx)
		if err != nil {
			return err
		}
		defer listener.Close()
		return withCluster(ctx, *url, settings.maxConnections, func(c *cluster.Cluster) error {
			console := newConsole(env, settings, c, listener)
			return console.run(ctx, func(ctx context.Context) error {
				if env.Getenv(tokenVariable) == "" {
					if err := console.printLink(ctx, serveLinkLifetime); err != nil {
						return err
					}
				}
				console.printReady()
				return nil
			})
		})
	}
	return cmd
}
