package rig

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
)

// Standby is a copy of a node's server that has stopped following it.
type Standby struct {
	node *Node
	dir  string
}

// NewStandby copies the node's server as it is now. The copy gets none of its later commits.
func (n *Node) NewStandby() *Standby {
	n.t.Helper()
	s := &Standby{node: n, dir: n.Server.DataDir() + ".standby"}
	n.asServer("pg_basebackup", "--dbname", n.Server.AdminURL("postgres"), "--pgdata", s.dir, "--checkpoint", "fast", "--no-sync", "--no-manifest")
	n.t.Cleanup(func() { _ = os.RemoveAll(s.dir) }) // the server's folder goes anyway
	return s
}

// WithSlots gives the standby the node's replication slots as they are now, as tools that synchronize slots do.
func (s *Standby) WithSlots() *Standby {
	s.node.t.Helper()
	s.node.Exec("CHECKPOINT")
	data := s.node.Server.DataDir()
	s.node.run(exec.CommandContext(s.node.t.Context(), "cp", "-Rp", filepath.Join(data, "pg_replslot"), filepath.Join(data, "pg_wal"), s.dir))
	return s
}

// Promote crashes the node's server, and starts the standby at its address.
func (s *Standby) Promote() {
	s.node.t.Helper()
	s.node.Server.Crash()
	data := s.node.Server.DataDir()
	if err := errors.Join(os.RemoveAll(data), os.Rename(s.dir, data)); err != nil {
		s.node.t.Fatal(err)
	}
	s.node.Restart()
}

// Follow starts a client that receives the node's WAL as a synchronous standby does, until stop is called.
func (n *Node) Follow() (stop func()) {
	n.t.Helper()
	ctx, cancel := context.WithCancel(n.t.Context())
	receiver := exec.CommandContext(ctx, n.Server.Program("pg_receivewal"),
		"--dbname", n.Server.AdminURL("postgres"), "--directory", n.t.TempDir(), "--synchronous", "--no-loop")
	if err := receiver.Start(); err != nil {
		n.t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		_ = receiver.Wait() // it was killed
	})
	n.t.Cleanup(stop)
	n.Until("SELECT EXISTS (SELECT FROM pg_stat_replication WHERE application_name = 'pg_receivewal' AND flush_lsn IS NOT NULL)")
	return stop
}

// Freeze stops every process of the node's server, and leaves their sockets open, until thaw is called.
func (n *Node) Freeze() (thaw func()) {
	n.t.Helper()
	session := n.Session()
	defer session.Close()
	processes := session.Rows(`SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)
		UNION ALL SELECT pid::text FROM pg_stat_activity WHERE pid <> pg_backend_pid()`)
	signal := func(s syscall.Signal) {
		for _, process := range processes {
			if pid, err := strconv.Atoi(process); err == nil {
				_ = syscall.Kill(pid, s) // a session may have ended since
			}
		}
	}
	signal(syscall.SIGSTOP)
	thaw = sync.OnceFunc(func() { signal(syscall.SIGCONT) })
	n.t.Cleanup(thaw)
	return thaw
}

// asServer runs one of PostgreSQL's programs under the account that owns the node's data.
func (n *Node) asServer(program string, args ...string) {
	n.t.Helper()
	info, err := os.Stat(n.Server.DataDir())
	if err != nil {
		n.t.Fatal(err)
	}
	command := exec.CommandContext(n.t.Context(), n.Server.Program(program), args...)
	command.Dir, command.Env = "/", []string{"LC_ALL=C"}
	if owner, known := info.Sys().(*syscall.Stat_t); known && os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	n.run(command)
}

func (n *Node) run(command *exec.Cmd) {
	n.t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		n.t.Fatalf("%s: %v\n%s", command.Path, err, output)
	}
}

// Backup is a base backup of a node's server, which can be started at a new address.
type Backup struct {
	node *Node
	dir  string
}

// TakeBackup copies the node's server. The flags are pg_basebackup's.
func (n *Node) TakeBackup(flags ...string) *Backup {
	n.t.Helper()
	owner, err := os.Stat(n.Server.DataDir())
	if err != nil {
		n.t.Fatal(err)
	}
	dir, err := os.MkdirTemp(farm.dir, "backup-")
	if err == nil {
		err = os.Chown(dir, int(owner.Sys().(*syscall.Stat_t).Uid), -1)
	}
	if err != nil {
		n.t.Fatal(err)
	}
	n.t.Cleanup(func() { _ = os.RemoveAll(dir) }) // Main tries again
	n.asServer("pg_basebackup", append(flags,
		"--dbname", n.Server.AdminURL("postgres"), "--pgdata", filepath.Join(dir, "data"), "--checkpoint", "fast", "--no-sync", "--no-manifest")...)
	return &Backup{node: n, dir: dir}
}

// Start starts the copy with some settings.
func (b *Backup) Start(settings localpg.Settings) *Node {
	t := b.node.t
	t.Helper()
	all := maps.Clone(fastSettings)
	maps.Copy(all, settings)
	server, err := localpg.Start(t.Context(), localpg.Config{BinDir: b.node.Server.Program(""), Dir: b.dir, Password: Password, Settings: all})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Crash)
	return &Node{DB: Open(t, server.AdminURL(Database)), Name: b.node.Name, Server: server}
}

// RecoverTo starts the copy, and recovers it to a restore point from the WAL that its node has kept.
func (b *Backup) RecoverTo(point string) *Node {
	b.node.t.Helper()
	if err := os.WriteFile(filepath.Join(b.dir, "data", "recovery.signal"), nil, 0o644); err != nil { //nolint:gosec // the server must read it
		b.node.t.Fatal(err)
	}
	recovered := b.Start(localpg.Settings{
		"restore_command":      "cp " + filepath.Join(b.node.Server.DataDir(), "pg_wal") + "/%f %p",
		"recovery_target_name": point, "recovery_target_action": "promote",
	})
	recovered.Until("SELECT NOT pg_is_in_recovery()")
	return recovered
}

// StartSynchronousStandby returns a streaming standby for which the node's commits wait. The node must have settings of its own, so
// that no later test gets its server.
func (n *Node) StartSynchronousStandby() *Node {
	n.t.Helper()
	standby := n.TakeBackup("--write-recovery-conf").Start(nil)
	n.Exec("ALTER SYSTEM SET synchronous_standby_names = '*'")
	n.Exec("SELECT pg_reload_conf()")
	n.Until("SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
	return standby
}
