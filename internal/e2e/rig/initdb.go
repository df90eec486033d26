package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
)

// freshData holds one unused data folder for each folder of PostgreSQL's programs. Servers start
// from copies of it, because initdb takes as much processor time as a small test does.
var freshData = struct {
	mu   sync.Mutex
	dirs map[string]string
}{dirs: map[string]string{}}

// copyFreshData creates a server's folder, with the data that initdb would put there.
func copyFreshData(ctx context.Context, binDir, dir string) error {
	data, err := freshDataDir(ctx, binDir)
	if err != nil {
		return fmt.Errorf("create the first data folder: %w", err)
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	// Unlike os.CopyFS, cp keeps the owner and the modes, on which PostgreSQL insists.
	if output, err := exec.CommandContext(ctx, "cp", "-Rp", data, dir).CombinedOutput(); err != nil {
		return fmt.Errorf("copy %s: %w\n%s", data, err, output)
	}
	return nil
}

func freshDataDir(ctx context.Context, binDir string) (string, error) {
	freshData.mu.Lock()
	defer freshData.mu.Unlock()
	if data, found := freshData.dirs[binDir]; found {
		return data, nil
	}
	dir := filepath.Join(farm.dir, "fresh-"+strconv.Itoa(len(freshData.dirs)))
	server, err := localpg.Start(ctx, localpg.Config{BinDir: binDir, Dir: dir, Password: Password, Settings: fastSettings})
	if err != nil {
		return "", err
	}
	defer server.Stop()
	conn, err := pgx.Connect(ctx, server.AdminURL("postgres"))
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "ALTER ROLE "+localpg.Superuser+" PASSWORD '"+storedPassword+"'"); err != nil {
		return "", err
	}
	freshData.dirs[binDir] = server.DataDir()
	return server.DataDir(), nil
}
