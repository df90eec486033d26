package cli

import (
	"context"
	"fmt"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/client"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func jobsCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs [ID]",
		Short: "List a console's newest jobs, or follow one to its end",
		Args:  cobra.MaximumNArgs(1),
	}
	return asClient(env, cmd, func(ctx context.Context, r *remote, args []string) error {
		if len(args) == 0 {
			return listJobs(ctx, r)
		}
		id, err := strconv.ParseInt(args[0], 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a job's number", args[0])
		}
		return r.follow(ctx, id)
	})
}

func listJobs(ctx context.Context, r *remote) error {
	list, err := client.Get[struct{ Jobs []jobs.Job }](ctx, r.Client, "/jobs")
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(r.env.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSTATE\tPHASE\tPLACEMENTS\tSTARTED\tWHAT")
	for _, job := range list.Jobs {
		fmt.Fprintf(table, "%d\t%s\t%s\t%d/%d\t%s\t%s\n", job.ID, job.State, job.Phase,
			job.Placements.Done, job.Placements.Total, job.CreatedAt.UTC().Format(time.RFC3339), oneLine(job.Title))
	}
	return table.Flush()
}
