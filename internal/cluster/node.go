package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const connectTimeout = 5 * time.Second

// ErrBadURL is returned instead of the driver's own error, which may quote the password.
var ErrBadURL = errors.New("the URL is not a PostgreSQL URL such as postgres://user:password@host:5432/database, " +
	"or a file that it names cannot be read; special characters in the password must be percent-encoded, as @ is by %40")

// Node is one PostgreSQL database. Its URL, which holds a password, stays in this package.
type Node struct {
	ID   topology.NodeID
	Name string
	// Routing says that a worker has routers of its own.
	Routing bool
	// Draining says that a worker gets no new shards.
	Draining bool

	url                 string
	linkAddress         string
	linkRootCertificate string
	// routerVersion is the coordinator's major version. No router is older.
	routerVersion int
}

// Candidate describes a database that is not a worker yet.
func (c *Cluster) Candidate(name, url, linkAddress string) (Node, error) {
	node := Node{ID: -1, Name: name, url: url, linkAddress: linkAddress, routerVersion: c.coordinator.routerVersion}
	_, err := node.config()
	return node, err
}

// String returns the node's name, so that formatting a node never shows its URL.
func (n Node) String() string { return n.Name }

// LogValue returns the node's name, so that logging a node never shows its URL.
func (n Node) LogValue() slog.Value { return slog.StringValue(n.Name) }

// Address returns host:port/database, with commas between several hosts.
func (n Node) Address() string {
	config, err := n.config()
	if err != nil {
		return ""
	}
	return strings.Join(addressesOf(&config.Config), ",") + "/" + config.Database
}

// Role returns the role as which the console signs in.
func (n Node) Role() string {
	config, err := n.config()
	if err != nil {
		return ""
	}
	return config.User
}

// Migrate creates or migrates the node's metadata.
func (n Node) Migrate(ctx context.Context) error {
	config, err := n.config()
	if err != nil {
		return err
	}
	if n.ID == topology.CoordinatorID {
		return queries.Migrate(ctx, config, queries.NodeSchema, queries.CoordinatorSchema)
	}
	return queries.Migrate(ctx, config, queries.NodeSchema)
}

// safeSettings override the settings of a database or a role that could disturb the console's sessions.
var safeSettings = map[string]string{
	"application_name":                    "shardhelm",
	"client_encoding":                     "UTF8",
	"standard_conforming_strings":         "on",
	"default_transaction_isolation":       "read committed",
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_session_timeout":                "0",
	"idle_in_transaction_session_timeout": idleLimit,
	"synchronous_commit":                  "on",
	"jit":                                 "off",
	"shardhelm.console":                   "on",
}

// uniformSettings make every node print and read values alike. With row
// security off, a policy that would hide rows raises an error instead.
var uniformSettings = map[string]string{
	"search_path":        "pg_catalog",
	"TimeZone":           "UTC",
	"DateStyle":          "ISO, MDY",
	"IntervalStyle":      "postgres",
	"extra_float_digits": "3",
	"bytea_output":       "hex",
	"lc_monetary":        "C",
	"xmloption":          "content",
	"array_nulls":        "on",
	"row_security":       "off",
}

func (n Node) poolConfig() (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(n.url)
	// The driver ends the password at the first @, and would look its rest up as a host.
	if authority, _ := splitURL(n.url); err != nil || strings.Count(authority, "@") > 1 {
		return nil, ErrBadURL
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if config.ConnConfig.Database == "" {
		config.ConnConfig.Database = config.ConnConfig.User
	}
	maps.Copy(config.ConnConfig.RuntimeParams, safeSettings)
	return config, applyLibpqOptions(&config.ConnConfig.Config)
}

// splitURL returns a URL's user, password and hosts, and what follows them. Both are empty for keywords and values.
func splitURL(url string) (authority, rest string) {
	scheme, after, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return "", ""
	}
	if end := strings.IndexAny(after, "/?"); end >= 0 {
		return after[:end], after[end:]
	}
	return after, ""
}

// MayMisreadPassword reports whether a password that was not percent-encoded may have been read as the URL's host or database.
func MayMisreadPassword(url string) bool {
	_, rest := splitURL(url)
	return strings.Contains(rest, "@")
}

func (n Node) config() (*pgx.ConnConfig, error) {
	config, err := n.poolConfig()
	if err != nil {
		return nil, err
	}
	maps.Copy(config.ConnConfig.RuntimeParams, uniformSettings)
	config.ConnConfig.RuntimeParams = StartupParameters(config.ConnConfig.RuntimeParams)
	return config.ConnConfig, nil
}

func (n Node) openPool(ctx context.Context, size int32) (*pgxpool.Pool, error) {
	config, err := n.poolConfig()
	if err != nil {
		return nil, err
	}
	maps.Copy(config.ConnConfig.RuntimeParams, uniformSettings)
	config.ConnConfig.RuntimeParams = StartupParameters(config.ConnConfig.RuntimeParams)
	dialSockets(&config.ConnConfig.Config, shortQueryLimit)
	config.MaxConns = size
	config.MaxConnIdleTime = time.Minute
	config.PingTimeout = connectTimeout
	return pgxpool.NewWithConfig(ctx, config)
}

// Nodes is the coordinator followed by workers.
type Nodes []Node

// Workers returns the nodes without the coordinator.
func (nodes Nodes) Workers() Nodes { return nodes[1:] }

// Get returns the node with the given ID. For a node that has been removed, it returns a placeholder that cannot be reached.
func (nodes Nodes) Get(id topology.NodeID) Node {
	for _, node := range nodes {
		if node.ID == id {
			return node
		}
	}
	return Node{ID: id, Name: fmt.Sprintf("node %d", id), url: "gone://"}
}

// Nodes returns the coordinator and the workers in use.
func (c *Cluster) Nodes(ctx context.Context) (Nodes, error) {
	nodes, err := c.listNodes(ctx, false)
	if err == nil {
		c.lastNodes.Store(new(slices.Clone(nodes)))
	}
	return nodes, err
}

// LastNodes returns the nodes as they were when the coordinator last answered.
func (c *Cluster) LastNodes() Nodes {
	if last := c.lastNodes.Load(); last != nil {
		return slices.Clone(*last)
	}
	return Nodes{c.coordinator}
}

// AllNodes is like Nodes, but also returns the workers that are still being added.
func (c *Cluster) AllNodes(ctx context.Context) (Nodes, error) { return c.listNodes(ctx, true) }

func (c *Cluster) listNodes(ctx context.Context, inactive bool) (Nodes, error) {
	rows, err := c.Queries.ListWorkers(ctx)
	if err != nil {
		return nil, c.coordinator.Wrap(fmt.Errorf("list the workers: %w", err))
	}
	nodes := Nodes{c.coordinator}
	for _, row := range rows {
		if row.Active || inactive {
			nodes = append(nodes, Node{
				ID: topology.NodeID(row.ID), Name: row.Name, Routing: row.Routing, Draining: row.Draining,
				url: row.URL, linkAddress: row.LinkAddress, linkRootCertificate: row.LinkRootCertificate, routerVersion: c.coordinator.routerVersion,
			})
		}
	}
	return nodes, nil
}

// Record adds a candidate to the metadata as a worker that is not in use yet.
func (n Node) Record(ctx context.Context, db queries.DBTX) (topology.NodeID, error) {
	id, err := queries.New(db).InsertWorker(ctx, queries.InsertWorkerParams{Name: n.Name, URL: n.url, LinkAddress: n.linkAddress})
	return topology.NodeID(id), err
}

// RecordAddress stores where a worker and its link are.
func (n Node) RecordAddress(ctx context.Context, db queries.DBTX) error {
	return queries.New(db).SetWorkerAddress(ctx, queries.SetWorkerAddressParams{
		ID: int32(n.ID), URL: n.url, LinkAddress: n.linkAddress, LinkRootCertificate: n.linkRootCertificate,
	})
}

// Named returns the node that has a name.
func (nodes Nodes) Named(name string) (Node, error) {
	for _, node := range nodes {
		if node.Name == name {
			return node, nil
		}
	}
	return Node{}, fmt.Errorf("node %q: %w", name, verdict.ErrNotFound)
}

// Receiving returns the workers that may get new shards.
func (nodes Nodes) Receiving() Nodes {
	return slices.DeleteFunc(slices.Clone(nodes.Workers()), func(n Node) bool { return n.Draining })
}

// IDs returns the nodes' numbers.
func (nodes Nodes) IDs() []topology.NodeID {
	ids := make([]topology.NodeID, len(nodes))
	for i, node := range nodes {
		ids[i] = node.ID
	}
	return ids
}

// Routing returns the routing workers.
func (nodes Nodes) Routing() Nodes {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !n.Routing })
}

// Wrap adds the node's name to an error, unless the error is nil or already names a node.
func (n Node) Wrap(err error) error {
	if _, placed := errors.AsType[*pgerr.NodeError](err); err == nil || placed {
		return err
	}
	return &pgerr.NodeError{Node: n.Name, Err: err}
}

// WrapShard attributes an error to one shard on the node.
func (n Node) WrapShard(table string, shard int, err error) error {
	if placed, ok := errors.AsType[*pgerr.NodeError](err); ok {
		err = placed.Err
	}
	if err == nil {
		return nil
	}
	return &pgerr.NodeError{Node: n.Name, Place: fmt.Sprintf("shard %d of %s", shard, table), Err: err}
}
