package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/backup"
	"github.com/shardhelm/shardhelm/internal/ops/backup/export"
)

func exportCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --coordinator URL --file FILE",
		Short: "Write the whole database, as of one moment, as SQL for one ordinary PostgreSQL",
		Long:  "Write SQL that \"psql -f\" loads into an empty database. The application goes on meanwhile, and no console needs to run.",
		Args:  noArguments,
	}
	url, flags := coordinatorFlag(cmd), cmd.Flags()
	options := export.Options{Locks: lockwait.Default}
	file := flags.String("file", "", "the `file` to write, or - for the standard output")
	flags.BoolVar(&options.SchemaOnly, "schema-only", false, "write no rows, as for a structure.sql")
	flags.BoolVar(&options.NoOwner, "no-owner", false, "write no owners and no grants")
	flags.StringVar(&options.Program, "pg-dump", "", "the `path` of pg_dump, in a version no older than the coordinator's")
	flags.DurationVar(&options.Locks.Timeout, "lock-timeout", options.Locks.Timeout, "how long one attempt may hold up writes while it waits for its locks")
	flags.DurationVar(&options.Locks.RetryFor, "retry-for", options.Locks.RetryFor, "how long to go on trying for the locks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *file == "" {
			return errors.New("give --file, or --file - for the standard output")
		}
		if options.Locks.Timeout <= 0 || options.Locks.Timeout > backup.MaxLockTimeout {
			return fmt.Errorf("--lock-timeout must be above 0, and at most %s", backup.MaxLockTimeout)
		}
		if options.Program, err = findPgDump(options.Program); err != nil {
			return err
		}
		shown := newProgress(env.Stderr)
		defer shown.end()
		options.Report = func(p export.Progress) {
			shown.print(shown.withPercent(p.Activity, int(min(99, 100*p.Rows/max(1, p.Expected))), p.Expected > 0))
		}
		err = withCluster(cmd.Context(), *url, cluster.DefaultMaxConnections, func(c *cluster.Cluster) error {
			return writeFile(*file, env.Stdout, func(out io.Writer) error { return export.Run(cmd.Context(), c, out, options) })
		})
		if err == nil {
			shown.print(shown.withPercent("Exported.", 100, true))
		}
		return err
	}
	return cmd
}

func findPgDump(given string) (string, error) {
	if dir, err := localpg.Find(""); given == "" && err == nil {
		given = filepath.Join(dir, "pg_dump")
	}
	program, err := exec.LookPath(cmp.Or(given, "pg_dump"))
	if err != nil {
		return "", fmt.Errorf("an export needs PostgreSQL's pg_dump; install it, or name it with --pg-dump: %w", err)
	}
	return program, nil
}

// writeFile replaces a file only once its successor is whole. A pipe or a device is written as it is.
func writeFile(path string, stdout io.Writer, write func(io.Writer) error) error {
	buffered := func(out io.Writer) error {
		buffer := bufio.NewWriterSize(out, 1<<16)
		if err := write(buffer); err != nil {
			return err
		}
		return buffer.Flush()
	}
	if path == "-" {
		return buffered(stdout)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(buffered(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	if err := errors.Join(buffered(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
