package localpg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// serverDir is a server's folder, with the account under which PostgreSQL's programs run in it.
type serverDir struct {
	binDir, dir string
	// account is nil unless we are root, as whom PostgreSQL refuses to run.
	account *syscall.Credential
}

func makeServerDir(binDir, dir string) (serverDir, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return serverDir{}, err
	}
	d := serverDir{binDir: binDir, dir: dir}
	if os.Geteuid() == 0 {
		if d.account, err = unprivilegedAccount(); err != nil {
			return serverDir{}, err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return serverDir{}, err
	}
	return d, d.chownToAccount(dir)
}

func unprivilegedAccount() (*syscall.Credential, error) {
	for _, name := range []string{"postgres", "nobody"} {
		account, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.ParseUint(account.Uid, 10, 32)
		gid, gidErr := strconv.ParseUint(account.Gid, 10, 32)
		if uidErr == nil && gidErr == nil {
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
		}
	}
	return nil, errors.New(`PostgreSQL does not run as root, and there is no user "postgres" or "nobody" to run it as`)
}

func (d serverDir) path(names ...string) string { return filepath.Join(d.dir, filepath.Join(names...)) }

func (d serverDir) chownToAccount(path string) error {
	if d.account == nil {
		return nil
	}
	return os.Lchown(path, int(d.account.Uid), int(d.account.Gid))
}

// command prepares one of PostgreSQL's programs. args is given the path by which
// the program knows the folder. Call done once the program has started.
func (d serverDir) command(ctx context.Context, program string, args func(dir string) []string) (cmd *exec.Cmd, done func(), err error) {
	folder, err := os.Open(d.dir)
	if err != nil {
		return nil, nil, err
	}
	dir, inherited := d.dir, []*os.File(nil)
	// An inherited descriptor reaches the folder even if the account may not enter one of its parents, such as /root.
	if d.account != nil && runtime.GOOS == "linux" && !openToAll(filepath.Dir(d.dir)) {
		dir, inherited = "/proc/self/fd/3", []*os.File{folder}
	}
	cmd = exec.CommandContext(ctx, filepath.Join(d.binDir, program), args(dir)...) //nolint:gosec // the user chose this PostgreSQL
	cmd.Dir, cmd.ExtraFiles = "/", inherited
	// The user's PGHOST or PGPORT must not reach the server, nor its links.
	cmd.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	// In its own process group, the server does not receive the terminal's Ctrl-C, and so can be stopped after the console.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: d.account}
	stopWithParent(cmd.SysProcAttr)
	return cmd, func() { _ = folder.Close() }, nil
}

func openToAll(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	for ; err == nil; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
		if dir == filepath.Dir(dir) {
			return true
		}
	}
	return false
}

// initialize creates the data folder, unless there is one.
func (d serverDir) initialize(ctx context.Context, password string, durable bool) error {
	if _, err := os.Stat(d.path("data")); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	// The folder gets its name last, so that an interrupted run is never taken for a server.
	if err := os.RemoveAll(d.path("unfinished")); err != nil {
		return err
	}
	if err := os.WriteFile(d.path("password"), []byte(password), 0o600); err != nil {
		return err
	}
	defer os.Remove(d.path("password"))
	if err := d.chownToAccount(d.path("password")); err != nil {
		return err
	}
	cmd, done, err := d.command(ctx, "initdb", func(dir string) []string {
		args := []string{
			"--pgdata", dir + "/unfinished", "--pwfile", dir + "/password", "--username", Superuser,
			"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C",
		}
		if !durable {
			args = append(args, "--no-sync")
		}
		return args
	})
	if err != nil {
		return err
	}
	defer done()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb in %s: %w\n%s", d.dir, err, lastLines(output))
	}
	return os.Rename(d.path("unfinished"), d.path("data"))
}
