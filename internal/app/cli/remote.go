package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/client"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// errWaiting ends a command whose job goes on only when the operator says so.
var errWaiting = errors.New("waits for the operator to cut over")

// remote is what the commands that are clients of a console share.
type remote struct {
	*client.Client
	env    Env
	dryRun bool
	accept []string
}

// asClient gives a command the clients' flags, and makes it run work against the console.
func asClient(env Env, cmd *cobra.Command, work func(ctx context.Context, r *remote, args []string) error) *cobra.Command {
	r := &remote{env: env}
	base := cmd.Flags().String("url", "http://"+defaultAddress, "`URL` of the console")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().StringSliceVar(&r.accept, "accept", nil, "accept hazards by `code`, or all of them with \"all\"")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if r.Client, err = client.New(*base, env.Getenv(tokenVariable)); err != nil {
			return err
		}
		defer r.Close()
		return r.explain(work(cmd.Context(), r, args))
	}
	return cmd
}

// fieldFlag is a flag that is sent to the console as the form field of the same name. The console checks its value, and
// knows its default.
type fieldFlag struct{ name, usage string }

// addFieldFlags adds flags to a command, and returns a function that reads those that were given as form fields.
func addFieldFlags(cmd *cobra.Command, flags []fieldFlag) func() url.Values {
	for _, flag := range flags {
		cmd.Flags().String(flag.name, "", flag.usage)
	}
	return func() url.Values {
		fields := url.Values{}
		for _, flag := range flags {
			if value := cmd.Flag(flag.name).Value.String(); value != "" {
				fields.Set(strings.ReplaceAll(flag.name, "-", "_"), value)
			}
		}
		return fields
	}
}

// explain prints the details of a refusal, and returns what to do about it.
func (r *remote) explain(err error) error {
	failure, ok := errors.AsType[*client.Error](err)
	switch {
	case !ok:
		return err
	case failure.Status == http.StatusUnauthorized:
		return errors.New("not signed in: set " + tokenVariable + " to an API token, or to the console's own")
	case len(failure.Problems) > 0:
		printVerdict(r.env.Stderr, failure.Verdict)
		return errors.New("refused, for the reasons above")
	case len(failure.Hazards) > 0:
		printVerdict(r.env.Stderr, failure.Verdict)
		return errors.New("to go on, add --accept " + strings.Join(verdict.Codes(failure.Hazards), ","))
	}
	return err
}

// showVerdict prints a plan's verdict, and returns an error if it has problems.
func (r *remote) showVerdict(v verdict.Verdict) error {
	printVerdict(r.env.Stdout, v)
	if len(v.Problems) > 0 {
		return errors.New("the plan has problems")
	}
	return nil
}

// run starts a job with the accepted hazards, and follows it.
func (r *remote) run(ctx context.Context, path string, form client.Form) error {
	form.Fields["accept"] = slices.Clone(r.accept)
	job, err := client.Post[jobs.Job](ctx, r.Client, path, form)
	if err != nil {
		return err
	}
	return r.follow(ctx, job.ID)
}

// follow shows a job's progress, and fails unless the job succeeds.
func (r *remote) follow(ctx context.Context, id int64) error {
	page := r.URL(views.JobPath(id))
	fmt.Fprintf(r.env.Stdout, "Job %d: %s\n", id, page)
	display := newProgress(r.env.Stdout)
	job, err := r.Follow(ctx, id, display.show)
	display.end()
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("job %d goes on; follow or cancel it at %s", id, page)
	case err != nil:
		return err
	case job.State == jobs.Waiting:
		return fmt.Errorf("job %d %w, at %s", id, errWaiting, page)
	case job.State == jobs.Failed && job.Phase != "":
		return fmt.Errorf("job %d failed: %s (in phase %q)", id, job.Error, job.Phase)
	case job.State == jobs.Failed:
		return fmt.Errorf("job %d failed: %s", id, job.Error)
	case job.State == jobs.Canceled:
		return fmt.Errorf("job %d was canceled", id)
	}
	return nil
}

func printVerdict(w io.Writer, v verdict.Verdict) {
	entry := func(kind, code, message, label, sql string) {
		fmt.Fprintf(w, "%s %s: %s\n", kind, code, printable(message))
		if sql != "" {
			fmt.Fprintf(w, "  %s:\n    %s\n", label, strings.ReplaceAll(printable(sql), "\n", "\n    "))
		}
	}
	for _, p := range v.Problems {
		if p.Fails != "" {
			p.Message += " The fix would fail now. " + p.Fails
		}
		entry("Problem", p.Code, p.Message, "Fix", p.Fix)
	}
	for _, h := range v.Hazards {
		if h.SQL != "" {
			entry("Hazard", h.Code, h.Message, "It runs", h.SQL)
		} else {
			entry("Hazard", h.Code, h.Message, "Safer", h.Safer)
		}
	}
}
