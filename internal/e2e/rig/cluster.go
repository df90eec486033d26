// Package rig sets up what whole-product tests need: real PostgreSQL servers, a
// console that runs in the test's process, and short ways to talk to both.
// Whatever goes wrong in it fails the test.
package rig

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/fault"
)

// The roles on a coordinator. A worker has only the console's.
const (
	// ConsoleRole may create roles and replicate, and is a member of OwnerRole.
	ConsoleRole = "console"
	// OwnerRole owns the database.
	OwnerRole = "owner"
	// AppRole may read and write what the other two create in schema public.
	AppRole = "app"
)

const (
	// Password is every role's.
	Password = "pw-7c1e9-never-shown" //nolint:gosec // guards throwaway servers
	// Database is the name of every node's database.
	Database = "app"

	defaultWorkers = 2
)

// Options changes what New sets up. The zero value gives a coordinator, two workers and a console.
type Options struct {
	Workers int
	// Unenrolled leaves adding the workers to the test.
	Unenrolled bool
	// Superuser makes the console's role one.
	Superuser bool
	// CoordinatorSettings and WorkerSettings cost new servers, and so a second or two.
	CoordinatorSettings, WorkerSettings localpg.Settings
	// CoordinatorBin and WorkerBin are the folders of another PostgreSQL's programs.
	CoordinatorBin, WorkerBin string
	// CoordinatorSetup and WorkerSetup are an administrator's statements that take the place of the rig's own.
	// The former runs in the application's database, and the latter must create the worker's.
	CoordinatorSetup, WorkerSetup []string
	// CoordinatorDatabase and WorkerDatabase are further options of CREATE DATABASE.
	CoordinatorDatabase, WorkerDatabase string
	// Hook is called at each fault point. See also Console.Trap.
	Hook fault.Hook
	// Process runs each console in a process of its own. Program, if set, is a build to run there; it has no fault points.
	Process bool
	Program string
	// Proxied puts a Proxy between the console and each node, or with a Delay, which each direction gets, only
	// before each worker. Links go straight.
	Proxied bool
	Delay   time.Duration
	// Flags are added to "serve".
	Flags []string
}

// Node is one database on a server that no other test is using. Its DB is a superuser's.
type Node struct {
	*DB
	Name   string
	Server *localpg.Server
	// Proxy is nil unless the cluster is proxied.
	Proxy *Proxy
	// Hosts, if set, takes the place of its address in the URL of the console and the gateways.
	Hosts string
}

// Cluster is a coordinator, its workers and a console.
type Cluster struct {
	*Console
	Coordinator *Node
	Workers     []*Node
	// Owner and App are the coordinator as those roles see it.
	Owner, App *DB

	options Options
}

// New sets up a cluster that lasts until the test ends.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	servers := make([]*localpg.Server, 1+cmp.Or(options.Workers, defaultWorkers))
	var leasing errgroup.Group
	for i := range servers {
		binDir, settings := options.WorkerBin, options.WorkerSettings
		if i == 0 {
			binDir, settings = options.CoordinatorBin, options.CoordinatorSettings
		}
		leasing.Go(func() (err error) {
			servers[i], err = lease(t, binDir, settings)
			return err
		})
	}
	if err := leasing.Wait(); err != nil {
		t.Fatal(err)
	}

	c := &Cluster{options: options, Coordinator: newCoordinator(t, servers[0], options)}
	c.Owner, c.App = c.Coordinator.As(OwnerRole), c.Coordinator.As(AppRole)
	for i, server := range servers[1:] {
		c.Workers = append(c.Workers, newWorker(t, fmt.Sprintf("worker-%d", i+1), server, options))
	}
	for _, node := range c.Nodes() {
		if options.Proxied && (options.Delay == 0 || node != c.Coordinator) {
			node.Proxy = NewProxy(t, node.Server.Address(), options.Delay)
		}
	}
	c.Console = c.NewConsole()
	if !options.Unenrolled {
		for _, worker := range c.Workers {
			c.Enroll(worker)
		}
	}
	return c
}

// NewDatabase returns a plain database, as its superuser, for a test that needs no console.
func NewDatabase(t testing.TB) *Node {
	t.Helper()
	server, err := lease(t, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	return newNode(t, "database", server, localpg.Superuser, "")
}

func newNode(t testing.TB, name string, server *localpg.Server, owner, options string, roles ...string) *Node {
	t.Helper()
	admin := Open(t, server.AdminURL("postgres"))
	defer admin.Close()
	for _, role := range roles {
		admin.Exec(createRole(role))
	}
	admin.Exec("CREATE DATABASE " + Database + " OWNER " + owner + " " + options)
	return &Node{DB: Open(t, server.AdminURL(Database)), Name: name, Server: server}
}

func newCoordinator(t testing.TB, server *localpg.Server, options Options) *Node {
	t.Helper()
	node := newNode(t, "coordinator", server, OwnerRole, options.CoordinatorDatabase, OwnerRole, AppRole)
	setup := options.CoordinatorSetup
	if setup == nil {
		setup = []string{
			createRole(consoleRole("REPLICATION IN ROLE "+OwnerRole, options.Superuser)),
			"CREATE EXTENSION postgres_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO console",
		}
	}
	for _, statement := range setup {
		node.Exec(statement)
	}
	node.Exec(grantsToApp)
	return node
}

const grantsToApp = `
	ALTER DEFAULT PRIVILEGES FOR ROLE owner, console IN SCHEMA public GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON TABLES TO app;
	ALTER DEFAULT PRIVILEGES FOR ROLE owner, console IN SCHEMA public GRANT USAGE ON SEQUENCES TO app`

// NewWorker returns one more database that is ready to become a worker.
func NewWorker(t testing.TB, name string, options Options) *Node {
	t.Helper()
	server, err := lease(t, options.WorkerBin, options.WorkerSettings)
	if err != nil {
		t.Fatal(err)
	}
	return newWorker(t, name, server, options)
}

func newWorker(t testing.TB, name string, server *localpg.Server, options Options) *Node {
	t.Helper()
	if options.WorkerSetup == nil {
		return newNode(t, name, server, ConsoleRole, options.WorkerDatabase, consoleRole("REPLICATION", options.Superuser))
	}
	admin := Open(t, server.AdminURL("postgres"))
	defer admin.Close()
	for _, statement := range options.WorkerSetup {
		admin.Exec(statement)
	}
	return &Node{DB: Open(t, server.AdminURL(Database)), Name: name, Server: server}
}

func consoleRole(attributes string, superuser bool) string {
	if superuser {
		attributes += " SUPERUSER"
	}
	return ConsoleRole + " CREATEROLE " + attributes
}

// URLFor returns the URL with which a role signs in to the node.
func (n *Node) URLFor(role string) string { return n.Server.URL(role, Password, Database) }

// ConsoleURL returns the URL with which the console reaches the node.
func (n *Node) ConsoleURL() string {
	if n.Proxy == nil {
		return n.unproxiedURL()
	}
	return strings.Replace(n.URLFor(ConsoleRole), n.Server.Address(), n.Proxy.Address(), 1)
}

func (n *Node) unproxiedURL() string {
	if n.Hosts == "" {
		return n.URLFor(ConsoleRole)
	}
	return strings.Replace(n.URLFor(ConsoleRole), n.Server.Address(), n.Hosts, 1) + "&target_session_attrs=read-write"
}

// As returns the node as a role sees it.
func (n *Node) As(role string) *DB { return Open(n.t, n.URLFor(role)) }

// Restart starts the node's server again, after Server.Stop or Server.Crash or neither.
func (n *Node) Restart() {
	n.t.Helper()
	if err := n.Server.Restart(n.t.Context(), nil); err != nil {
		n.t.Fatal(err)
	}
	n.pool.Reset()
}

// Nodes returns the coordinator, followed by the workers.
func (c *Cluster) Nodes() []*Node { return append([]*Node{c.Coordinator}, c.Workers...) }

// Enroll adds a worker through the console.
func (c *Cluster) Enroll(worker *Node) {
	c.t.Helper()
	form := url.Values{"name": {worker.Name}, "url": {worker.ConsoleURL()}}
	if worker.Proxy != nil {
		form.Set("link_address", worker.Server.Address())
	}
	c.Post("/nodes", form).Want(200)
}

// Twin returns a plain database beside the coordinator's, as the owning role: the
// oracle for what statements should do. Call it once.
func (c *Cluster) Twin() *DB {
	c.t.Helper()
	c.Coordinator.Exec("CREATE DATABASE twin OWNER " + OwnerRole)
	admin := Open(c.t, c.Coordinator.Server.AdminURL("twin"))
	defer admin.Close()
	admin.Exec(grantsToApp)
	return Open(c.t, c.Coordinator.Server.URL(OwnerRole, Password, "twin"))
}

// NoLeftovers fails the test if any node has a prepared transaction, a slot or a publication.
func (c *Cluster) NoLeftovers() {
	c.t.Helper()
	for _, node := range c.Nodes() {
		left := node.Rows(`SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts
			UNION ALL SELECT 'slot ' || slot_name FROM pg_replication_slots
			UNION ALL SELECT 'publication ' || pubname FROM pg_publication WHERE starts_with(pubname, 'shardhelm')`)
		if len(left) > 0 {
			c.t.Errorf("left on %s: %q", node.Name, left)
		}
	}
}
