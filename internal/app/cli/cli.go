// Package cli holds Shardhelm's commands, and wires everything together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shardhelm/shardhelm/internal/cluster"
)

// tokenVariable holds the operator's token. It has no flag, since any user can read a command line.
const tokenVariable = "SHARDHELM_TOKEN"

// Env is the process that a command runs in.
type Env struct {
	Stdout, Stderr io.Writer
	Getenv         func(string) string
}

// Run runs one command until it is done or ctx ends, and returns its exit status.
func Run(ctx context.Context, args []string, env Env) int {
	root := &cobra.Command{
		Use:               "shardhelm",
		Short:             "A web console that shards stock PostgreSQL",
		Long:              "Shardhelm is a web console that shards stock PostgreSQL.\nEvery flag can also be given as a variable: --coordinator as SHARDHELM_COORDINATOR.",
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return env.fillFlags(cmd.Flags()) },
	}
	root.AddCommand(
		serveCommand(env),
		gatewayCommand(env),
		demoCommand(env),
		adminCommand(env),
		healthCommand(),
		recoverCommand(env),
		exportCommand(env),
		readdressCommand(env),
		applyCommand(env),
		distributeCommand(env),
		reshardCommand(env),
		jobsCommand(env),
	)
	// Given nil, cobra would read the process's own arguments.
	root.SetArgs(append([]string{}, args...))
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(env.Stderr, "shardhelm:", printable(err.Error()))
		return 1
	}
	return 0
}

// fillFlags sets each flag that is missing from the command line from its environment variable.
func (env Env) fillFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "SHARDHELM_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := env.Getenv(name); value != "" && !flag.Changed {
			if invalid := flags.Set(flag.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, invalid))
			}
		}
	})
	return err
}

// release is set by the linker, where a build has no repository to tell its version.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// coordinatorFlag adds the flag that names the coordinator.
func coordinatorFlag(cmd *cobra.Command) *string {
	url := cmd.Flags().String("coordinator", "", "`URL` of the application's database, such as postgres://user:password@host:5432/database")
	cobra.CheckErr(cmd.MarkFlagRequired("coordinator"))
	return url
}

// noArguments is cobra.NoArgs without its echo of the argument, which may be a URL with a password.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes flags only; see %q", cmd.Name(), cmd.CommandPath()+" --help")
	}
	return nil
}

// withCluster opens a cluster for the length of some work.
func withCluster(ctx context.Context, url string, maxConnections int, work func(*cluster.Cluster) error) error {
	c, err := cluster.Open(ctx, url, maxConnections)
	if err != nil {
		return err
	}
	defer c.Close()
	return work(c)
}
