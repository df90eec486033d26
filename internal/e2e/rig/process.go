package rig

import (
	"context"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/cli"
)

// Output collects what a command prints.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Variables is a command's environment.
type Variables map[string]string

// Command is one of Shardhelm's commands, running or ended.
type Command struct {
	Stdout, Stderr Output

	t         testing.TB
	interrupt context.CancelFunc
	exited    chan struct{}
	status    int
	// process is nil if it runs in the test's.
	process *os.Process
}

// Launch starts a command, which is stopped when the test ends.
func Launch(ctx context.Context, t testing.TB, variables Variables, args ...string) *Command {
	c := &Command{t: t, exited: make(chan struct{})}
	ctx, c.interrupt = context.WithCancel(ctx)
	go func() {
		defer close(c.exited)
		c.status = cli.Run(ctx, args, cli.Env{Stdout: &c.Stdout, Stderr: &c.Stderr, Getenv: func(name string) string { return variables[name] }})
	}()
	t.Cleanup(func() {
		c.Interrupt()
		if t.Failed() {
			t.Logf("shardhelm %s printed:\n%s%s", args[0], &c.Stdout, tail(c.Stderr.String(), 40))
		}
	})
	return c
}

// Wait returns the command's exit status.
func (c *Command) Wait() int {
	<-c.exited
	return c.status
}

// Interrupt does what Ctrl-C does, and returns the exit status.
func (c *Command) Interrupt() int {
	c.interrupt()
	return c.Wait()
}

// Expect waits for the command to print something, and returns the pattern's first group.
func (c *Command) Expect(pattern string) string {
	c.t.Helper()
	var match []string
	expected := regexp.MustCompile(pattern)
	Eventually(c.t, "output like "+pattern, func() bool {
		select {
		case <-c.exited:
			if match = expected.FindStringSubmatch(c.Stdout.String()); match == nil {
				c.t.Fatalf("the command ended with status %d before it printed %s", c.status, pattern)
			}
		default:
			match = expected.FindStringSubmatch(c.Stdout.String())
		}
		return match != nil
	})
	return match[min(1, len(match)-1)]
}

func tail(text string, lines int) string {
	all := strings.SplitAfter(text, "\n")
	return strings.Join(all[max(0, len(all)-lines-1):], "")
}
