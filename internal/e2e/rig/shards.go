package rig

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Placement is one shard of a table, on its worker.
type Placement struct {
	*Node
	Index int
	// Table is the shard's name as SQL.
	Table string
}

// Placements returns a table's shards as the HTTP interface lists them.
func (c *Cluster) Placements(table string) []Placement {
	c.t.Helper()
	type shard struct {
		Index        int
		Node, Schema string
	}
	name, err := sqltext.ParseName(table)
	if err != nil {
		c.t.Fatal(err)
	}
	var placements []Placement
	for _, s := range Decode[struct{ Shards []shard }](c.Get("/tables/" + url.PathEscape(table)).Want(http.StatusOK)).Shards {
		worker := c.Workers[slices.IndexFunc(c.Workers, func(n *Node) bool { return n.Name == s.Node })]
		placements = append(placements, Placement{Node: worker, Index: s.Index, Table: sqltext.Name{Schema: s.Schema, Name: name.Name}.String()})
	}
	return placements
}

// OnRightShards fails the test unless PostgreSQL's own hash partitioning would put each row where it is.
func (c *Cluster) OnRightShards(table, key string) {
	c.t.Helper()
	placements := c.Placements(table)
	judges := map[*Node]*DB{}
	for _, p := range placements {
		if judges[p.Node] == nil {
			judges[p.Node] = p.Session()
			defer judges[p.Node].Close()
			judges[p.Node].Exec(fmt.Sprintf("CREATE TEMP TABLE judge (LIKE %s) PARTITION BY HASH (%s)", p.Table, key))
		}
		judges[p.Node].Want("0", fmt.Sprintf("SELECT count(*) FROM %s WHERE NOT satisfies_hash_partition('judge'::regclass, %d, %d, %s)", p.Table, len(placements), p.Index, key))
	}
}

// inventory lists all that a job could leave behind or forget to restore. On the metadata, a grant that is
// revoked again leaves the default privileges spelled out, which counts as no change.
const inventory = `SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'shardhelm_route'
	UNION ALL SELECT concat_ws(' ', 'relation', oid::regclass, relkind, relreplident,
		CASE WHEN relnamespace = 'shardhelm'::regnamespace THEN nullif(relacl, acldefault('r', relowner)) ELSE relacl END)
	FROM pg_class WHERE oid >= 16384 AND relname !~ '^pg_toast' AND relpersistence <> 't'
	UNION ALL SELECT 'trigger ' || tgname || ' on ' || tgrelid::regclass FROM pg_trigger WHERE NOT tgisinternal
	UNION ALL SELECT 'type ' || oid::regtype FROM pg_type WHERE oid >= 16384 AND typtype IN ('e', 'd')
	UNION ALL SELECT 'function ' || oid::regproc FROM pg_proc WHERE oid >= 16384
	UNION ALL SELECT 'slot ' || slot_name FROM pg_replication_slots
	UNION ALL SELECT 'publication ' || pubname FROM pg_publication
	UNION ALL SELECT 'prepared ' || gid FROM pg_prepared_xacts
	UNION ALL SELECT 'stream ' || name FROM shardhelm.streams
	UNION ALL SELECT 'stream commit ' || name FROM shardhelm.stream_commits
	UNION ALL SELECT 'piece ' || name FROM shardhelm.pieces
	UNION ALL SELECT 'identity of ' || rel FROM shardhelm.former_identities
	ORDER BY 1`

// Inventory is the objects on every node at one moment.
type Inventory struct {
	t       testing.TB
	cluster *Cluster
	items   []string
}

// TakeInventory lists the objects on every node.
func (c *Cluster) TakeInventory() Inventory {
	c.t.Helper()
	taken := Inventory{t: c.t, cluster: c}
	for _, node := range c.Nodes() {
		if node.Text("SELECT to_regnamespace('shardhelm')") == "NULL" {
			continue // not in the cluster
		}
		for _, item := range node.Rows(inventory) {
			taken.items = append(taken.items, node.Name+": "+item)
		}
	}
	taken.items = append(taken.items, c.Coordinator.Rows("SELECT 'group ' || id FROM shardhelm.groups UNION ALL SELECT 'table ' || name FROM shardhelm.tables ORDER BY 1")...)
	return taken
}

// Unchanged fails the test unless the nodes have the same objects now.
func (before Inventory) Unchanged() {
	before.t.Helper()
	if diff := cmp.Diff(before.items, before.cluster.TakeInventory().items); diff != "" {
		before.t.Errorf("objects before (-) and after (+):\n%s", diff)
	}
}

// Tidy fails the test if a job that succeeded has left any of its scaffolding.
func (c *Cluster) Tidy() {
	c.t.Helper()
	for _, item := range c.TakeInventory().items {
		_, what, _ := strings.Cut(item, ": ")
		kind, _, _ := strings.Cut(what, " ")
		if slices.Contains([]string{"slot", "publication", "prepared", "stream", "piece", "identity"}, kind) ||
			strings.Contains(what, "shardhelm_stage") || strings.Contains(what, "_finder_") || strings.Contains(what, "shardhelm_open_links") {
			c.t.Errorf("left on %s", item)
		}
	}
}

// Form builds a form from names and values in turn.
func Form(pairs ...string) url.Values {
	form := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		form.Add(pair[0], pair[1])
	}
	return form
}

// Start starts a job with every hazard accepted.
func (c *Client) Start(path string, pairs ...string) int64 {
	c.t.Helper()
	return c.Post(path, Form(append(pairs, "accept", "all")...)).Started()
}

// Fails fails the test unless SQL gives an error with the SQLSTATE.
func (db *DB) Fails(code, sql string) {
	db.t.Helper()
	if err := db.Try(sql); pgerr.Code(err) != code {
		db.t.Errorf("%s\ngave %v, want SQLSTATE %s", sql, err, code)
	}
}

// AllowRouting does what an administrator must before a worker can route, and returns the worker as AppRole sees it.
func (c *Cluster) AllowRouting(worker *Node) *DB {
	c.t.Helper()
	worker.Exec("CREATE EXTENSION postgres_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO " + ConsoleRole + "; " + createRole(AppRole))
	return worker.As(AppRole)
}

// Route makes a worker a routing worker, and returns it as AppRole sees it.
func (c *Cluster) Route(worker *Node) *DB {
	c.t.Helper()
	app := c.AllowRouting(worker)
	c.Post("/nodes/"+worker.Name+"/routing", Form("routing", "on")).Want(http.StatusOK)
	return app
}
