package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/client"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/views"
)

func reshardCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reshard TABLE --shards N",
		Short: "Change the shard count of a table's group, or some tables' key, through a running console",
		Long:  "With --key, only the named tables move, of which there may then be several.",
		Args:  cobra.MinimumNArgs(1),
	}
	own := []fieldFlag{{"shards", "the new `number` of shards"}, {"key", "the `column` to distribute the named tables by"}, {"colocate-with", "a `table` whose group to join"}}
	readFields := addFieldFlags(cmd, append(own, transferFlags...))
	return asClient(env, cmd, func(ctx context.Context, r *remote, args []string) error {
		fields := readFields()
		if fields["table"] = args; fields.Has("key") {
			fields["key"] = slices.Repeat(fields["key"], len(args))
		}
		if !r.dryRun {
			return r.runTransfer(ctx, "/reshards", fields)
		}
		plan, err := client.Post[reshard.Plan](ctx, r.Client, "/reshards/plan", client.Form{Fields: fields})
		if err != nil {
			return err
		}
		for _, w := range plan.Workers {
			fmt.Fprintf(env.Stdout, "%s: from %d shards to %d, with room for %s more\n", w.Name, w.FormerShards, w.Shards, views.Bytes(w.Bytes+w.WALBytes))
		}
		if printVerdict(env.Stdout, plan.Verdict); len(plan.Problems) > 0 {
			return errors.New("the plan has problems")
		}
		fmt.Fprintln(env.Stdout, "It can be resharded. Nothing was changed.")
		return nil
	})
}
