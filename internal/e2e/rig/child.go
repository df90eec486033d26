package rig

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/cli"
	"github.com/shardhelm/shardhelm/internal/fault"
)

// hookVariable makes the test binary act as Shardhelm, and report each fault point to the URL that it holds.
const hookVariable = "RIG_HOOK_URL"

func runAsChild(hookURL string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ctx = fault.WithHook(ctx, func(ctx context.Context, point fault.Point) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, hookURL+"?point="+url.QueryEscape(string(point)), nil)
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	})
	return cli.Run(ctx, os.Args[1:], cli.Env{Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv})
}

// launchChild is Launch in a process of its own, which can be killed or frozen.
func launchChild(t testing.TB, hook fault.Hook, args ...string) *Command {
	t.Helper()
	hooks := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		hook(r.Context(), fault.Point(r.FormValue("point")))
	}))
	t.Cleanup(hooks.Close)
	return LaunchProgram(t, os.Args[0], []string{hookVariable + "=" + hooks.URL}, args...)
}

// LaunchProgram starts a build of Shardhelm with the operator's token. It is killed when the test ends.
func LaunchProgram(t testing.TB, program string, variables []string, args ...string) *Command {
	t.Helper()
	c := &Command{t: t, exited: make(chan struct{})}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"SHARDHELM_TOKEN=" + Token, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, variables...)
	cmd.Stdout, cmd.Stderr = &c.Stdout, &c.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	c.process, c.interrupt = cmd.Process, func() { c.Signal(syscall.SIGTERM) }
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // the status tells
		c.status = cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() {
		if status := c.Wait(); t.Failed() || status > 0 {
			t.Errorf("shardhelm %s ended with status %d, and printed:\n%s", args[0], status, tail(c.Stderr.String(), 40))
		}
	})
	return c
}

// PID returns the process ID of a command that has a process of its own.
func (c *Command) PID() int { return c.process.Pid }

// Signal signals a command that has a process of its own, unless that has ended.
func (c *Command) Signal(s syscall.Signal) { _ = c.process.Signal(s) }

// PeakMemory returns the most bytes that a command's own process has had resident so far.
func (c *Command) PeakMemory() int64 {
	c.t.Helper()
	program, args := "sed", []string{"-n", `s/^VmHWM:\s*//p`, fmt.Sprintf("/proc/%d/status", c.process.Pid)}
	if runtime.GOOS != "linux" {
		// Elsewhere only the present size is known.
		program, args = "ps", []string{"-o", "rss=", "-p", fmt.Sprint(c.process.Pid)}
	}
	output, err := exec.CommandContext(c.t.Context(), program, args...).Output()
	var kilobytes int64
	if err == nil {
		_, err = fmt.Sscan(string(output), &kilobytes)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return kilobytes << 10
}

// Build builds the real binary, without the race detector, and returns its path.
func Build(t testing.TB) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "shardhelm")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "github.com/shardhelm/shardhelm").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return program
}
