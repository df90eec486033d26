// Package cluster connects to the coordinator and the workers: it holds their addresses, the connection pools and the budgets
// that jobs share. Code belongs in this folder if it deals with nodes, connections or the metadata on what is where, and needs
// to know neither a table's definition nor a job. Of the layers, it imports only sql.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// The PostgreSQL major versions that Shardhelm supports.
const (
	OldestVersion = 15
	NewestVersion = 18
)

// DefaultMaxConnections is the default for how many connections all jobs together hold on one worker.
const DefaultMaxConnections = 16

const (
	coordinatorPoolSize = 6
	workerPoolSize      = 2
)

// Cluster is one coordinator and its workers.
type Cluster struct {
	// ID distinguishes this cluster's objects from those of another cluster on the same server.
	ID string
	// Queries runs on the coordinator's pool.
	Queries *queries.Queries
	// Connections and Prepared are the budgets of connections and prepared transactions that this console's jobs share.
	Connections, Prepared *budget.Budget

	coordinator Node
	pool        *pgxpool.Pool

	// lastNodes is the latest answer of Nodes.
	lastNodes atomic.Pointer[Nodes]

	mu     sync.Mutex
	pools  map[string]*pgxpool.Pool // the workers', by URL
	spares map[spareKey]*sparePool
}

// Open connects to a coordinator and creates or migrates its metadata.
func Open(ctx context.Context, coordinatorURL string, maxConnections int) (*Cluster, error) {
	node := Node{ID: topology.CoordinatorID, Name: topology.CoordinatorName, url: coordinatorURL}
	pool, err := node.openPool(ctx, coordinatorPoolSize)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Queries:     queries.New(pool),
		Connections: budget.New(maxConnections),
		Prepared:    budget.New(maxConnections),
		coordinator: node,
		pool:        pool,
		pools:       map[string]*pgxpool.Pool{},
		spares:      map[spareKey]*sparePool{},
	}
	if err := c.install(ctx); err != nil {
		pool.Close()
		return nil, node.Wrap(err)
	}
	return c, nil
}

func (c *Cluster) install(ctx context.Context) error {
	server, err := c.Queries.DescribeServer(ctx)
	if err != nil {
		return err
	}
	if major := Major(server.VersionNumber); major < OldestVersion || major > NewestVersion {
		return fmt.Errorf("it runs PostgreSQL %s, and Shardhelm supports %d to %d", server.Version, OldestVersion, NewestVersion)
	}
	c.coordinator.routerVersion = Major(server.VersionNumber)
	identity, found, err := ReadIdentity(ctx, c.pool)
	if err != nil {
		return fmt.Errorf("read the database's identity: %w", err)
	}
	if found && identity.Node != topology.CoordinatorID {
		return fmt.Errorf("database %q is a worker of cluster %s; give the URL of its coordinator", server.Database, identity.Cluster)
	}
	if err := c.coordinator.Migrate(ctx); err != nil {
		return err
	}
	claimed, err := c.Queries.ClaimIdentity(ctx, queries.ClaimIdentityParams{ClusterID: strings.ToLower(rand.Text()[:10])})
	if err != nil {
		return fmt.Errorf("record the cluster's identity: %w", err)
	}
	c.ID = claimed.ClusterID
	return c.installDDLTriggers(ctx)
}

// Close closes every pool.
func (c *Cluster) Close() {
	c.mu.Lock()
	pools, spares := maps.Clone(c.pools), maps.Clone(c.spares)
	c.mu.Unlock()
	// Closing waits for connections in use, and releasing one may need the mutex.
	for _, pool := range spares {
		pool.Close()
	}
	for _, pool := range pools {
		pool.Close()
	}
	c.pool.Close()
}

// Coordinator returns the coordinator.
func (c *Cluster) Coordinator() Node { return c.coordinator }

// Transact runs work in one transaction on the coordinator's pool.
func (c *Cluster) Transact(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, c.pool, work)
}

// ControlPool returns a node's small pool for short queries: watching lock waits,
// sampling and recovery. It keeps a connection open, since a node whose lock
// table is full accepts no new one.
func (c *Cluster) ControlPool(ctx context.Context, node Node) (*pgxpool.Pool, error) {
	if node.ID == topology.CoordinatorID {
		return c.pool, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if pool, ok := c.pools[node.url]; ok {
		return pool, nil
	}
	pool, err := node.openPool(context.WithoutCancel(ctx), workerPoolSize)
	if err != nil {
		return nil, err
	}
	c.pools[node.url] = pool
	return pool, nil
}

// Query runs short queries on a node's control pool.
func Query[T any](ctx context.Context, c *Cluster, node Node, ask func(*queries.Queries) (T, error)) (T, error) {
	pool, err := c.ControlPool(ctx, node)
	if err != nil {
		var none T
		return none, err
	}
	answer, err := ask(queries.New(pool))
	return answer, node.Wrap(err)
}

// Disconnect closes the connections to a worker that has been removed or has a new address.
func (c *Cluster) Disconnect(node Node) {
	c.mu.Lock()
	if spares, found := c.spares[spareKey{url: node.url}]; found {
		spares.Reset()
	}
	pool := c.pools[node.url]
	delete(c.pools, node.url)
	c.mu.Unlock()
	if pool != nil {
		pool.Close()
	}
}

// JobPrefix starts the name of every session and prepared transaction of this cluster's jobs.
func (c *Cluster) JobPrefix() string { return "shardhelm:" + c.ID + ":" }

// Major returns the major version in a server_version_num.
func Major(versionNumber int32) int { return int(versionNumber / 10000) }

// Identity says which node of which cluster a database is.
type Identity struct {
	Cluster string
	Node    topology.NodeID
}

// ReadIdentity returns a database's identity, if it has one.
func ReadIdentity(ctx context.Context, db queries.DBTX) (identity Identity, found bool, err error) {
	q := queries.New(db)
	if found, err := q.HasIdentityTable(ctx); err != nil || !found {
		return Identity{}, false, err
	}
	row, err := q.GetIdentity(ctx)
	if pgerr.IsNoRows(err) {
		return Identity{}, false, nil
	}
	return Identity{Cluster: row.ClusterID, Node: topology.NodeID(row.NodeID)}, err == nil, err
}
