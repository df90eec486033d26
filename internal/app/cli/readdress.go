package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/ops/links"
)

func readdressCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "readdress --coordinator URL --worker name=URL...",
		Short: "Point a restored coordinator at its restored workers, without a running console",
		Long: "Give workers new URLs, all at once. It never connects to their former addresses, where the cluster that was backed up may still run.\n" +
			"For the same reason it switches the gateway off.",
		Args: noArguments,
	}
	url := coordinatorFlag(cmd)
	named := cmd.Flags().StringArray("worker", nil, "a worker and its new URL, as `name=URL`; several may be separated by spaces")
	accept := cmd.Flags().StringSlice("accept", nil, "accept the hazards with these `codes`, or all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		workers, err := parseWorkers(*named)
		if err != nil || len(workers) == 0 {
			return cmp.Or(err, errors.New("give each worker that has moved as --worker name=URL"))
		}
		change := links.Change{Accepted: *accept, By: auth.ConsoleName, LeaveFormer: true}
		for _, worker := range workers {
			change.Requests = append(change.Requests, links.Request{Name: worker.Name, URL: worker.URL})
		}
		return withCluster(cmd.Context(), *url, cluster.DefaultMaxConnections, func(c *cluster.Cluster) error {
			outcome, err := links.Readdress(cmd.Context(), c, change)
			if err != nil {
				return err
			}
			for _, router := range outcome.Pending {
				fmt.Fprintf(env.Stdout, "%s keeps its links until a console reaches it.\n", router)
			}
			fmt.Fprintln(env.Stdout, "The coordinator's links go straight to the new addresses. Switch the gateway on again if you use one.")
			return nil
		})
	}
	return cmd
}
