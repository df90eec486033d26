package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var fastSettings = localpg.Settings{
	"fsync": "off", "shared_buffers": "32MB", "jit": "off", "logical_decoding_work_mem": "16MB",
	"full_page_writes": "off", "wal_init_zero": "off",
}

// farm holds the servers of one test binary. Each serves one test at a time.
var farm struct {
	binDir, dir string

	mu      sync.Mutex
	started int
	idle    []*localpg.Server
}

// Main runs a package's tests, stops the servers that they used, and fails if a goroutine is left.
func Main(m *testing.M) {
	if hookURL := os.Getenv(hookVariable); hookURL != "" {
		os.Exit(runAsChild(hookURL))
	}
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if farm.binDir, err = localpg.Find(""); err != nil {
		return 0, err
	}
	if farm.dir, err = os.MkdirTemp("", "shardhelm-test-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(farm.dir)
	if err := os.Chmod(farm.dir, 0o711); err != nil { //nolint:gosec // the servers' account must pass through
		return 0, err
	}
	code = m.Run()
	localpg.StopAll(farm.idle)
	if code != 0 {
		return code, nil
	}
	regexp2.StopTimeoutClock() // the SQL highlighter's, which runs on for a second
	return 0, goleak.Find()
}

// Program returns the path of one of PostgreSQL's programs, such as pgbench.
func Program(name string) string { return filepath.Join(farm.binDir, name) }

// lease gives a test a server of its own until it ends. One with settings, or programs of its own, is never used again.
func lease(t testing.TB, binDir string, settings localpg.Settings) (*localpg.Server, error) {
	special := binDir != "" || len(settings) > 0
	server, err := takeServer(t.Context(), binDir, settings)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if t.Failed() {
			log, _ := server.Log() // only a help in reading the failure
			t.Logf("the log of %s ends:\n%s", server.Address(), tail(string(log), 12))
		}
		// A server that the test stopped or broke cannot be wiped.
		if special || t.Failed() || wipe(ctx, server) != nil {
			server.Crash()
			_ = os.RemoveAll(filepath.Dir(server.DataDir())) // Main tries again
			return
		}
		farm.mu.Lock()
		defer farm.mu.Unlock()
		farm.idle = append(farm.idle, server)
	})
	return server, nil
}

func takeServer(ctx context.Context, binDir string, settings localpg.Settings) (*localpg.Server, error) {
	if farm.dir == "" {
		return nil, errors.New("the package's TestMain must call rig.Main")
	}
	farm.mu.Lock()
	if last := len(farm.idle) - 1; last >= 0 && binDir == "" && len(settings) == 0 {
		defer farm.mu.Unlock()
		server := farm.idle[last]
		farm.idle = farm.idle[:last]
		return server, nil
	}
	farm.started++
	dir := filepath.Join(farm.dir, strconv.Itoa(farm.started))
	farm.mu.Unlock()

	all := maps.Clone(fastSettings)
	maps.Copy(all, settings)
	binDir = cmp.Or(binDir, farm.binDir)
	if err := copyFreshData(ctx, binDir, dir); err != nil {
		return nil, err
	}
	return localpg.Start(ctx, localpg.Config{BinDir: binDir, Dir: dir, Password: Password, Settings: all})
}

// wipe removes every database and role that a test made.
func wipe(ctx context.Context, server *localpg.Server) error {
	conn, err := pgx.Connect(ctx, server.AdminURL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, kind := range []struct{ list, drop string }{
		{"SELECT datname FROM pg_database WHERE datname <> 'postgres' AND NOT datistemplate", "DROP DATABASE %s (FORCE)"},
		{"SELECT rolname FROM pg_roles WHERE rolname <> 'postgres' AND NOT starts_with(rolname, 'pg_') ORDER BY oid DESC", "DROP ROLE %s"},
	} {
		rows, _ := conn.Query(ctx, kind.list) // CollectRows reports the error
		names, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			return err
		}
		for _, name := range names {
			if _, err := conn.Exec(ctx, fmt.Sprintf(kind.drop, sqltext.Ident(name))); err != nil {
				return err
			}
		}
	}
	return nil
}
