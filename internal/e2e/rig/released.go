package rig

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is the release of format version 1.
const releasedCommit = "ad7d0ca"

// BuildReleased builds the released binary from the repository's history, and returns its path.
func BuildReleased(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	const script = `git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$2" && cd "$2" && go build -buildvcs=false -o shardhelm .`
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", releasedCommit, dir).CombinedOutput(); err != nil {
		t.Fatalf("build commit %s: %v\n%s", releasedCommit, err, output)
	}
	return filepath.Join(dir, "shardhelm")
}

// Upgrade replaces a console that runs Options.Program with the code under test.
func (c *Cluster) Upgrade() {
	c.t.Helper()
	c.StopConsole()
	c.options.Program = ""
	c.StartConsole()
}
