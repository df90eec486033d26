// Package localpg runs real PostgreSQL servers on loopback, for the demo, tests and benchmarks.
package localpg

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/shardhelm/shardhelm/internal/cluster"
)

// ErrNotInstalled says that no PostgreSQL server programs were found.
var ErrNotInstalled = errors.New("PostgreSQL's server programs were not found: install them " +
	`("apt-get install postgresql" or "brew install postgresql@18"), or name their folder with --pg-bin or PG_BIN`)

// Where Debian, Red Hat and Homebrew put a major version's programs.
var usualPlaces = []string{
	"/usr/lib/postgresql/%d/bin",
	"/usr/pgsql-%d/bin",
	"/opt/homebrew/opt/postgresql@%d/bin",
	"/usr/local/opt/postgresql@%d/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql@%d/bin",
}

// Find returns the folder of PostgreSQL's server programs: the given one, PG_BIN,
// the one on PATH, or the newest supported version in the usual places.
func Find(preferred string) (string, error) {
	if dir := cmp.Or(preferred, os.Getenv("PG_BIN")); dir != "" {
		if !holdsServer(dir) {
			return "", fmt.Errorf("%s does not hold PostgreSQL's initdb and postgres", dir)
		}
		return filepath.Abs(dir)
	}
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil && holdsServer(filepath.Dir(initdb)) {
			return filepath.Dir(initdb), nil
		}
	}
	for major := cluster.NewestVersion; major >= cluster.OldestVersion; major-- {
		for _, place := range usualPlaces {
			if dir := fmt.Sprintf(place, major); holdsServer(dir) {
				return dir, nil
			}
		}
	}
	return "", ErrNotInstalled
}

func holdsServer(dir string) bool {
	for _, program := range []string{"initdb", "postgres"} {
		if info, err := os.Stat(filepath.Join(dir, program)); err != nil || info.IsDir() {
			return false
		}
	}
	return true
}
