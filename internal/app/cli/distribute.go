package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/client"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

var distributeFlags = []fieldFlag{
	{"key", "`column` to distribute by"},
	{"shards", "`number` of shards (default 32)"},
	{"colocate-with", "default, none, or a `table` whose group to join"},
	{"verify", "compare every shard with the source before cutover: `on` or off"},
	{"cutover", "`auto`, or manual to keep streaming until the operator cuts over"},
	{"open-links", "open the application's links just before cutover: `on` or off"},
	{"rate-limit", "most `rows` to copy per second"},
	{"max-wal-mb", "`megabytes` of retained WAL at which the job gives up"},
	{"lock-timeout", "longest `time` that queries queue behind one attempt to cut over"},
	{"retry-for", "`time` after which a cutover that keeps failing waits for the operator"},
}

func distributeCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "distribute TABLE --key COLUMN",
		Short: "Distribute a table through a running console",
		Args:  cobra.ExactArgs(1),
	}
	readFields := addFieldFlags(cmd, distributeFlags)
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return asClient(env, cmd, func(ctx context.Context, r *remote, args []string) error {
		fields := readFields()
		fields["table"] = args
		if r.dryRun {
			return planDistribution(ctx, r, fields)
		}
		err := r.run(ctx, "/distributions", client.Form{Fields: fields})
		if errors.Is(err, errWaiting) && fields.Get("cutover") == "manual" {
			fmt.Fprintln(env.Stdout, "As asked,", err)
			return nil
		}
		return err
	})
}

func planDistribution(ctx context.Context, r *remote, fields url.Values) error {
	plan, err := client.Post[verdict.Verdict](ctx, r.Client, "/distributions/plan", client.Form{Fields: fields})
	if err != nil {
		return err
	}
	if err := r.showVerdict(plan); err != nil {
		return err
	}
	fmt.Fprintf(r.env.Stdout, "%s can be distributed by %s. Nothing was changed.\n", fields.Get("table"), fields.Get("key"))
	return nil
}
