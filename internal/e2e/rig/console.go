package rig

import (
	"context"
	"strings"
	"syscall"

	"github.com/shardhelm/shardhelm/internal/fault"
)

// Token is the operator's token of every console.
const Token = "token-5b2f0-never-shown" //nolint:gosec // guards throwaway consoles

// Console is "shardhelm serve", and a client of it.
type Console struct {
	*Client
	// Command is the console's latest run.
	Command *Command

	cluster *Cluster
	traps   traps
}

// NewConsole starts one more console on the cluster.
func (c *Cluster) NewConsole() *Console {
	console := &Console{Client: NewClient(c.Coordinator.t, "http://127.0.0.1:0"), cluster: c}
	console.t.Helper()
	console.StartConsole()
	return console
}

// StartConsole starts the console again after StopConsole, at the same address.
func (c *Console) StartConsole() {
	c.t.Helper()
	options := c.cluster.options
	running, stop := context.WithCancel(c.t.Context())
	hook := func(ctx context.Context, point fault.Point) {
		if options.Hook != nil {
			options.Hook(ctx, point)
		}
		c.traps.spring(ctx, point, running.Done())
	}
	args := []string{"serve", "--coordinator", c.cluster.Coordinator.ConsoleURL(), "--listen", strings.TrimPrefix(c.URL, "http://")}
	args = append(args, options.Flags...)
	c.t.Cleanup(stop)
	switch {
	case options.Program != "":
		c.Command = LaunchProgram(c.t, options.Program, nil, args...)
	case options.Process:
		c.Command = launchChild(c.t, hook, args...)
	default:
		c.Command = Launch(fault.WithHook(running, hook), c.t, Variables{"SHARDHELM_TOKEN": Token}, args...)
		c.Command.interrupt = stop
	}
	c.URL = c.Command.Expect(`Ready at (\S+)\n`)
}

// StopConsole stops the console wherever its jobs are, and waits for that.
func (c *Console) StopConsole() {
	c.t.Helper()
	c.http.CloseIdleConnections()
	if status := c.Command.Interrupt(); status != 0 {
		c.t.Fatalf("the console ended with status %d", status)
	}
}

// AddFlags starts the console again with further flags.
func (c *Console) AddFlags(flags ...string) {
	c.t.Helper()
	c.StopConsole()
	c.cluster.options.Flags = append(c.cluster.options.Flags, flags...)
	c.StartConsole()
}

// KillConsole ends a console's process with SIGKILL.
func (c *Console) KillConsole() {
	c.Command.Signal(syscall.SIGKILL)
	c.Command.Wait()
	c.http.CloseIdleConnections()
}

// CLI runs a client command against the console, and returns it once it has ended.
func (c *Console) CLI(args ...string) *Command {
	command := Launch(c.t.Context(), c.t, Variables{"SHARDHELM_TOKEN": Token, "SHARDHELM_URL": c.URL}, args...)
	command.Wait()
	return command
}
