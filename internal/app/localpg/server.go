package localpg

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// Superuser is the role that every server starts with.
const Superuser = "postgres"

// shutdownLimit is how long a server has to stop cleanly before it is made to stop at once.
const shutdownLimit = 20 * time.Second

// Settings holds values for postgresql.conf, by name.
type Settings map[string]string

var baseSettings = Settings{
	"listen_addresses":          loopback,
	"unix_socket_directories":   "",
	"wal_level":                 "logical",
	"max_connections":           "200",
	"max_prepared_transactions": "64",
	"max_replication_slots":     "16",
	"max_wal_senders":           "16",
}

// Config describes a server.
type Config struct {
	// BinDir holds PostgreSQL's programs; see Find.
	BinDir string
	// Dir holds the server's data and log. It is created if need be.
	Dir string
	// Password is the superuser's.
	Password string
	// Settings add to, and override, those that Shardhelm needs.
	Settings Settings
}

// Server is one PostgreSQL server, running or not.
type Server struct {
	folder   serverDir
	password string
	port     int

	mu       sync.Mutex
	settings Settings
	process  *os.Process
	exited   chan struct{}
}

// Start starts a server, after creating its data if there is none.
func Start(ctx context.Context, config Config) (*Server, error) {
	folder, err := makeServerDir(config.BinDir, config.Dir)
	if err != nil {
		return nil, err
	}
	if err := folder.initialize(ctx, config.Password, config.Settings["fsync"] != "off"); err != nil {
		return nil, err
	}
	s := &Server{folder: folder, password: config.Password, settings: maps.Clone(baseSettings)}
	// Another program can take a free port before the server has bound it.
	const tries = 3
	for range tries {
		if s.port, err = folder.choosePort(ctx); err != nil {
			return nil, err
		}
		if err = s.Restart(ctx, config.Settings); err == nil {
			return s, nil
		}
		if !strings.Contains(err.Error(), "could not create any TCP/IP sockets") {
			break
		}
	}
	return nil, err
}

// StartAll starts several servers at once: all of them, or none.
func StartAll(ctx context.Context, configs []Config) ([]*Server, error) {
	servers := make([]*Server, len(configs))
	var starting errgroup.Group
	for i, config := range configs {
		starting.Go(func() (err error) {
			servers[i], err = Start(ctx, config)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		StopAll(slices.DeleteFunc(servers, func(s *Server) bool { return s == nil }))
		return nil, err
	}
	return servers, nil
}

// StopAll stops several servers at once.
func StopAll(servers []*Server) {
	var stopping sync.WaitGroup
	for _, s := range servers {
		stopping.Go(s.Stop)
	}
	stopping.Wait()
}

// Address returns the server's host:port.
func (s *Server) Address() string { return address(s.port) }

// URL returns the URL with which a role signs in to a database.
func (s *Server) URL(role, password, database string) string {
	u := url.URL{Scheme: "postgres", User: url.UserPassword(role, password), Host: s.Address(), Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// AdminURL returns the superuser's URL for a database.
func (s *Server) AdminURL(database string) string { return s.URL(Superuser, s.password, database) }

// DataDir returns the folder that holds pg_hba.conf and the rest.
func (s *Server) DataDir() string { return s.folder.path("data") }

// Program returns the path of one of the programs of the server's PostgreSQL, such as pg_dump.
func (s *Server) Program(name string) string { return filepath.Join(s.folder.binDir, name) }

// Log returns what the server has logged since it last started.
func (s *Server) Log() ([]byte, error) { return os.ReadFile(s.folder.path("server.log")) }

// Stop shuts the server down cleanly, if it runs.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Crash ends the server without a checkpoint, so that it must recover when it restarts.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

func (s *Server) end(signal syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLocked(signal)
}

func (s *Server) endLocked(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	process := s.process
	_ = process.Signal(signal) // fails only if it has ended already
	forceStop := time.AfterFunc(shutdownLimit, func() { _ = process.Signal(syscall.SIGQUIT) })
	defer forceStop.Stop()
	<-s.exited
	s.process = nil
}

// Restart stops the server if it runs, and starts it on the same port with some settings changed.
func (s *Server) Restart(ctx context.Context, changed Settings) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLocked(syscall.SIGINT)
	maps.Copy(s.settings, changed)
	if err := s.launch(ctx); err != nil {
		return fmt.Errorf("start PostgreSQL in %s: %w", s.folder.dir, err)
	}
	if err := s.awaitReady(ctx); err != nil {
		s.endLocked(syscall.SIGQUIT)
		return fmt.Errorf("start PostgreSQL in %s: %w", s.folder.dir, err)
	}
	return nil
}

func (s *Server) launch(ctx context.Context) error {
	log, err := os.OpenFile(s.folder.path("server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, done, err := s.folder.command(context.WithoutCancel(ctx), "postgres", func(dir string) []string {
		args := []string{"-D", dir + "/data", "-p", strconv.Itoa(s.port)}
		for _, name := range slices.Sorted(maps.Keys(s.settings)) {
			args = append(args, "-c", name+"="+s.settings[name])
		}
		return args
	})
	if err != nil {
		return err
	}
	defer done()
	cmd.Stdout, cmd.Stderr = log, log
	if s.exited, err = supervise(cmd); err != nil {
		return err
	}
	s.process = cmd.Process
	return nil
}

// supervise starts a program, and returns a channel that is closed when it has ended.
func supervise(cmd *exec.Cmd) (chan struct{}, error) {
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// The kernel sends the parent-death signal when this thread ends, not the process, so the thread must live as long as
		// the server.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the log says why it ended
		}
	}()
	return exited, <-started
}

// awaitReady reads the status from the server's own lock file, as pg_ctl does.
func (s *Server) awaitReady(ctx context.Context) error {
	const pidLine, statusLine = 0, 7
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.exited:
			log, _ := s.Log()
			return fmt.Errorf("it stopped, and its log ends:\n%s", lastLines(log))
		case <-ticker.C:
		}
		content, _ := os.ReadFile(s.folder.path("data", "postmaster.pid")) // not there at first
		lines := strings.Split(string(content), "\n")
		if len(lines) > statusLine && lines[pidLine] == strconv.Itoa(s.process.Pid) && strings.TrimSpace(lines[statusLine]) == "ready" {
			return nil
		}
	}
}

func lastLines(output []byte) []byte {
	lines := bytes.Split(bytes.TrimSpace(output), []byte("\n"))
	return bytes.Join(lines[max(0, len(lines)-8):], []byte("\n"))
}
