package rig

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"testing"
)

// releasedCommit is the release of format version 1.
const releasedCommit = "ad7d0ca"

// buildReleased always builds in the same folder, so that Go's cache spares a later run the work.
var buildReleased = sync.OnceValues(func() ([]byte, error) {
	const script = `cd "$(git rev-parse --show-toplevel)" && dir=.tools/release-$1 && mkdir -p "$dir" && git archive "$1" | tar -x -C "$dir" &&
		cd "$dir" && go build -buildvcs=false -o shardhelm . && printf %s "$PWD/shardhelm"`
	return exec.CommandContext(context.Background(), "sh", "-c", script, "sh", releasedCommit).Output()
})

// BuildReleased builds the released binary from the repository's history, and returns its path.
func BuildReleased(t testing.TB) string {
	t.Helper()
	path, err := buildReleased()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("build commit %s: %v\n%s", releasedCommit, err, failed.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return string(path)
}

// Upgrade replaces a console that runs Options.Program with the code under test.
func (c *Cluster) Upgrade() {
	c.t.Helper()
	c.StopConsole()
	c.options.Program = ""
	c.StartConsole()
}
