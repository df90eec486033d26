package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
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
