package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// StartPgBouncer puts PgBouncer before a server or a gateway, and returns the owner's URL there.
func StartPgBouncer(t *testing.T, server, mode string, poolSize int) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = free.Close()
	host, port, _ := net.SplitHostPort(server)
	dir := t.TempDir()
	for name, content := range map[string]string{
		"users": fmt.Sprintf("%q %q\n", OwnerRole, Password),
		"pgbouncer.ini": fmt.Sprintf("[databases]\napp = host=%s port=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\n"+
			"pool_mode = %s\ndefault_pool_size = %d\nauth_type = scram-sha-256\nauth_file = %s/users\n", host, port, free.Addr().(*net.TCPAddr).Port, mode, poolSize, dir),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	args := []string{filepath.Join(dir, "pgbouncer.ini")}
	if os.Geteuid() == 0 {
		args = append([]string{"--user", "nobody"}, args...) // it reads its files before it changes its user
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	url := fmt.Sprintf("postgres://%s:%s@%s/app?sslmode=disable", OwnerRole, Password, free.Addr())
	Eventually(t, "PgBouncer answers", func() bool {
		conn, err := pgconn.Connect(t.Context(), url)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return url
}
