package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
)

func recoverCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover --coordinator URL",
		Short: "Settle in-doubt transactions without a running console",
		Args:  noArguments,
	}
	url := coordinatorFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withCluster(cmd.Context(), *url, cluster.DefaultMaxConnections, func(c *cluster.Cluster) error {
			report, err := twophase.Recover(cmd.Context(), c)
			if err != nil {
				return err
			}
			for _, found := range report.Found {
				fmt.Fprintf(env.Stdout, "%s: %s: %s\n", found.Node, found.GID, outcome(found))
			}
			if len(report.Unreached) > 0 {
				errs := []error{errors.New("not every node could be settled; run this again when they answer")}
				for _, id := range slices.Sorted(maps.Keys(report.Unreached)) {
					errs = append(errs, report.Unreached[id])
				}
				return errors.Join(errs...)
			}
			if len(report.Found) == 0 {
				fmt.Fprintln(env.Stdout, "No transaction is in doubt.")
			}
			return nil
		})
	}
	return cmd
}

func outcome(found twophase.InDoubt) string {
	switch {
	case found.Decision == twophase.Undecided:
		return "left alone, since a console or a gateway is working on it"
	case !found.Settled:
		return "could not " + string(found.Decision)
	case found.Decision == twophase.Committed:
		return "committed"
	}
	return "rolled back"
}
