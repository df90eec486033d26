package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/client"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

var distributeFlags = append([]fieldFlag{
	{"key", "`column` to distribute by"},
	{"shards", "`number` of shards (default 32)"},
	{"colocate-with", "default, none, or a `table` whose group to join"},
	{"open-links", "open the application's links just before cutover: `on` or off"},
}, transferFlags...)

var transferFlags = []fieldFlag{
	{"verify", "compare every shard with the source before cutover: `on` or off"},
	{"cutover", "`auto`, or manual to keep streaming until the operator cuts over"},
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
	withFamily := cmd.Flags().Bool("family", false, "take along the tables that the readiness report proposes")
	printsFixes := cmd.Flags().Bool("print-fixes", false, "print the SQL that fixes the report's problems, and change nothing")
	cobra.CheckErr(cmd.MarkFlagRequired("key"))
	return asClient(env, cmd, func(ctx context.Context, r *remote, args []string) error {
		fields, out := readFields(), env.Stdout
		if fields["table"] = args; *printsFixes {
			out = env.Stderr // the script is to stand alone
		}
		if *withFamily {
			if err := addFamily(ctx, r, fields, out); err != nil {
				return err
			}
		}
		if r.dryRun || *printsFixes {
			return planDistribution(ctx, r, fields, out, *printsFixes)
		}
		return r.runTransfer(ctx, "/distributions", fields)
	})
}

// runTransfer counts a job that waits for its cutover as a success, if that was asked for.
func (r *remote) runTransfer(ctx context.Context, path string, fields url.Values) error {
	err := r.run(ctx, path, client.Form{Fields: fields})
	if errors.Is(err, errWaiting) && fields.Get("cutover") == "manual" {
		fmt.Fprintln(r.env.Stdout, "As asked,", err)
		return nil
	}
	return err
}

func readReport(ctx context.Context, r *remote, fields url.Values) (readiness.Report, error) {
	return client.Post[readiness.Report](ctx, r.Client, "/distributions/plan", client.Form{Fields: fields})
}

// addFamily puts the proposed tables in the place of the one that is named.
func addFamily(ctx context.Context, r *remote, fields url.Values, out io.Writer) error {
	report, err := readReport(ctx, r, fields)
	if err != nil || report.Proposal == nil {
		return err
	}
	for _, t := range report.Proposal.Tables {
		line := t.Name.String() + " stays on the coordinator"
		switch {
		case t.Role == readiness.Sharded:
			line = t.Name.String() + " by " + sqltext.Ident(t.Key)
		case len(t.Keeps) > 0:
			line = t.Name.String() + " as a reference table, which keeps " + sqltext.Idents(t.Keeps)
		case t.Role == readiness.Reference:
			line = t.Name.String() + " as a reference table"
		}
		fmt.Fprintln(out, "Family:", printable(line))
	}
	readiness.SetMembers(fields, report.Proposal.Members())
	return nil
}

func planDistribution(ctx context.Context, r *remote, fields url.Values, out io.Writer, printsFixes bool) error {
	report, err := readReport(ctx, r, fields)
	if err != nil {
		return err
	}
	printKinds(out, report.Problems, printsFixes)
	if printsFixes {
		return printFixes(r.env, report)
	}
	printVerdict(out, verdict.Verdict{Hazards: report.Hazards})
	if report.Proposal != nil && report.Proposal.Adds() {
		fmt.Fprintf(out, "The report proposes a family of %d tables. Add --family to take it.\n", len(report.Proposal.Members()))
	}
	if len(report.Problems) > 0 {
		return errors.New("the plan has problems")
	}
	if tables := len(fields["table"]) + len(fields["reference"]); tables > 1 {
		fmt.Fprintf(out, "These %d tables can be distributed. Nothing was changed.\n", tables)
	} else {
		fmt.Fprintf(out, "%s can be distributed by %s. Nothing was changed.\n", fields.Get("table"), fields.Get("key"))
	}
	return nil
}

// printKinds prints problems with the losses first. Brief leaves out their fixes, and only counts the routine ones.
func printKinds(out io.Writer, problems []verdict.Problem, brief bool) {
	for _, kind := range readiness.ByKind(problems) {
		if fmt.Fprintf(out, "== %s (%d)\n", kind.Title(), len(kind.Problems)); brief && kind.Effort == readiness.Routine {
			continue
		}
		for _, p := range kind.Problems {
			if brief && !p.ByAdmin {
				p.Fix = ""
			}
			printVerdict(out, verdict.Verdict{Problems: []verdict.Problem{p}})
		}
	}
}

func printFixes(env Env, report readiness.Report) error {
	if report.Unrehearsed != "" {
		fmt.Fprintln(env.Stderr, "The fixes could not be rehearsed:", printable(report.Unrehearsed))
	}
	switch {
	case report.Fixes != "":
		fmt.Fprintln(env.Stdout, report.Fixes)
	case len(report.Problems) > 0:
		return errors.New("no fix that a schema change can run is left for these problems")
	default:
		fmt.Fprintln(env.Stderr, "There is nothing to fix.")
	}
	return nil
}
