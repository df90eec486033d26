package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/client"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

var applyFlags = []fieldFlag{
	{"lock-timeout", "longest `time` that the application may queue behind one attempt (default 500ms)"},
	{"retry-for", "how long a `time` to keep trying for the locks (default 5m)"},
	{"lanes", "`number` of connections per worker, at most (default 4)"},
}

func applyCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE...",
		Short: "Apply migration files through a running console, each once",
		Long: "Apply runs each file as a schema change, in the order given, and records its name and checksum.\n" +
			"It skips a file that is recorded, and refuses to start if one has changed since.\n" +
			"Flyway's files run in the order of their versions, and its undo files are skipped.",
		Args: cobra.MinimumNArgs(1),
	}
	readFields := addFieldFlags(cmd, applyFlags)
	return asClient(env, cmd, func(ctx context.Context, r *remote, paths []string) error {
		fields := readFields()
		fields.Set("record", "on")
		pending, err := pendingFiles(ctx, r, paths)
		if err != nil {
			return err
		}
		if r.dryRun {
			return planFiles(ctx, r, pending, fields)
		}
		for _, file := range pending {
			fmt.Fprintf(env.Stdout, "Applying %s\n", printable(file.name))
			if err := r.run(ctx, "/changes", file.form(fields)); err != nil {
				return fmt.Errorf("%s: %w", file.name, r.explain(err))
			}
		}
		fmt.Fprintf(env.Stdout, "Applied %s, skipped %d.\n", views.Plural(len(pending), "file"), len(paths)-len(pending))
		return nil
	})
}

// migrationFile is a file that has been read and checked.
type migrationFile struct{ name, text string }

// form returns the request for the file. The name is sent as a field, because an upload's file name loses its folder.
func (f migrationFile) form(fields url.Values) client.Form {
	fields.Set("name", f.name)
	return client.Form{Fields: fields, Files: []client.File{{Name: filepath.Base(f.name), Content: []byte(f.text)}}}
}

// pendingFiles reads all files before any is applied, so that one bad file stops them all.
func pendingFiles(ctx context.Context, r *remote, paths []string) ([]migrationFile, error) {
	history, err := client.Get[change.History](ctx, r.Client, "/migrations")
	if err != nil {
		return nil, err
	}
	var pending []migrationFile
	var names []string
	for _, path := range change.InOrder(paths) {
		name := migrationName(path)
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("two files are called %s, and files are recorded by name", name)
		}
		names = append(names, name)
		parsed, err := readScript(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		switch i := slices.IndexFunc(history.Migrations, func(m change.Migration) bool { return m.Name == name }); {
		case i < 0:
			pending = append(pending, migrationFile{name, parsed.Text})
		case history.Migrations[i].Checksum != script.Checksum(parsed.Text):
			return nil, fmt.Errorf("%s has changed since job %d applied it; restore it, and put the change in a new file", path, history.Migrations[i].JobID)
		}
	}
	return pending, nil
}

// migrationName is a file's own name. Prisma and Diesel give every file the same one, so theirs keep their folder.
func migrationName(path string) string {
	name := filepath.Base(path)
	if absolute, err := filepath.Abs(path); err == nil && change.NeedsFolder(name) {
		return filepath.Base(filepath.Dir(absolute)) + "/" + name
	}
	return name
}

func readScript(path string) (script.Script, error) {
	file, err := os.Open(path)
	if err != nil {
		return script.Script{}, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, script.MaxBytes+1))
	if err != nil {
		return script.Script{}, errors.Unwrap(err)
	}
	return script.Parse(content)
}

func planFiles(ctx context.Context, r *remote, pending []migrationFile, fields url.Values) error {
	out := r.env.Stdout
	var failure error
	for i, file := range pending {
		plan, err := client.Post[change.Plan](ctx, r.Client, "/changes/plan", file.form(fields))
		if err != nil {
			return fmt.Errorf("%s: %w", file.name, r.explain(err))
		}
		fmt.Fprintf(out, "%s\n", printable(file.name))
		for n, step := range plan.Steps {
			fmt.Fprintf(out, "  Step %d (%s)\n", n+1, step.Kind)
			for _, st := range step.Statements {
				fmt.Fprintf(out, "    Line %d: %s\n      %s. %s\n", st.Line, oneLine(st.SQL), printable(views.WhereItRuns(st)), views.Cost(st))
			}
		}
		// PostgreSQL may reject a statement only because it needs an object that an earlier pending file would create.
		certain := slices.ContainsFunc(plan.Problems, func(p verdict.Problem) bool { return p.Code != change.CodeRejected })
		if err := r.showVerdict(plan.Verdict); err != nil && i > 0 && !certain {
			fmt.Fprintln(out, "This file was planned against the database as it is now, without the files before it.")
		} else if err != nil {
			failure = fmt.Errorf("%s: %w", file.name, err)
		}
	}
	fmt.Fprintf(out, "%s to apply. Nothing was changed.\n", views.Plural(len(pending), "file"))
	return failure
}
