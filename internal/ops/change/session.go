package change

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// skipLevel says how much of the script a rehearsal has skipped so far.
type skipLevel int

const (
	skippedNothing skipLevel = iota
	// skippedRouterChanges means that the templates are as the script would leave them, but the routers are not.
	skippedRouterChanges
	// skippedRenames means that a new name of a router, or of its sequence, has been skipped as well.
	skippedRenames
	// skippedAnything means that any definition may differ from what the script would leave.
	skippedAnything
)

// origin says how a script has come to be planned or run.
type origin struct {
	// strict is Request.Strict. Only a plan heeds it.
	strict bool
	// job is the job that runs it, or 0.
	job    int64
	client *Client
}

// session is one transaction on the coordinator: a step's, or a rehearsal's.
type session struct {
	cluster *cluster.Cluster
	conn    *cluster.Conn
	q       *queries.Queries
	nodes   cluster.Nodes
	workers []topology.NodeID
	// routing says that some worker has routers too.
	routing bool

	// rehearsal keeps every statement away from the application's tables.
	rehearsal bool
	origin
	// label is that of the file whose statements are running.
	label string
	// joined holds the tables that have joined a family in this transaction.
	joined map[int32]bool
	// deletedFrom holds the tables of a strict script's DELETE statements so far.
	deletedFrom []sqltext.Name
	// routed says that the transaction goes through links, and can give workers no other work.
	routed bool
	// opaque says that some statement may have used a link without showing it.
	opaque bool
	// watchLinks bounds the lock waits of the session's links. A rehearsal has none.
	watchLinks func()

	// tables holds the active tables as the statements so far have left them.
	tables    topology.Tables
	templates map[int32]queries.ListTemplateFilesRow
	groups    map[int32]topology.Group
	shared    *sharedobj.Tracker
	// resolved and functions are caches, which are cleared whenever a name may have come to mean something else.
	resolved     map[sqltext.Name]relation
	functions    map[string]calls
	catalogCache catalogCache
	settings     settings
	cursors      cursors
	// pinged is when pingIfIdle last used the connection.
	pinged time.Time

	// heldLocks is the transaction's locks, and earlierLocks those that a rehearsal took for earlier steps.
	heldLocks, earlierLocks map[heldLock]bool
	routerLocks             map[int32]lockwait.Mode

	// The remaining fields record the effects of statements that a rehearsal skips.
	skipped skipLevel
	// routers holds the relations that were routers at the start.
	routers map[uint32]bool
	// created holds the relations that the rehearsal made, which nobody else can see.
	created map[uint32]bool
	// scratch holds the names of the local tables that the script makes, whose rows are no loss.
	scratch map[sqltext.Name]bool
	// hasTrigger holds the tables that get a trigger or a rule.
	hasTrigger map[int32]bool
	// triggers holds each router's triggers and rules as the script has left them. It is nil until they are needed.
	triggers map[uint32][]trigger
	// skippedFunctions holds, by their bare names, the BEGIN ATOMIC functions that the script creates.
	skippedFunctions map[string][]routine
	locals           locals
	// copies counts the private copies that have been made of local tables.
	copies int
	// linked holds, by their bare names, the distributed tables that new views read.
	linked map[string][]int32
	owners owners
}

func openSession(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn, nodes cluster.Nodes, from origin, rehearsal bool) (*session, error) {
	s := &session{
		cluster: c, conn: conn, q: conn.Q, nodes: nodes, workers: nodes.Workers().IDs(), routing: len(nodes.Routing()) > 0, rehearsal: rehearsal, origin: from,
		functions: map[string]calls{}, groups: map[int32]topology.Group{}, routerLocks: map[int32]lockwait.Mode{},
		joined: map[int32]bool{}, routers: map[uint32]bool{}, created: map[uint32]bool{}, scratch: map[sqltext.Name]bool{},
		hasTrigger: map[int32]bool{}, linked: map[string][]int32{}, skippedFunctions: map[string][]routine{},
		cursors: cursors{}, locals: locals{tables: map[sqltext.Name]localTable{}}, pinged: time.Now(),
		settings: settings{temporary: map[string]bool{}},
	}
	if err := s.reload(ctx); err != nil {
		return nil, err
	}
	for _, t := range s.tables {
		s.routers[t.Router] = true
	}
	var err error
	s.shared, err = catalog.WithStandardSettings(ctx, s.q, func() (*sharedobj.Tracker, error) { return sharedobj.Track(ctx, s.q) })
	if err != nil {
		return nil, err
	}
	return s, s.become(ctx)
}

// reload reads the metadata again. A table that is still being distributed is a local table.
func (s *session) reload(ctx context.Context) error {
	tables, err := topology.LoadTables(ctx, s.q)
	if err != nil {
		return fmt.Errorf("read the distributed tables: %w", err)
	}
	files, err := s.q.ListTemplateFiles(ctx)
	s.tables, s.resolved = tables.Where(topology.Table.Active), map[sqltext.Name]relation{}
	s.templates, s.catalogCache = map[int32]queries.ListTemplateFilesRow{}, newCatalogCache()
	for _, file := range files {
		s.templates[file.ID] = file
	}
	return err
}

// loadGroup makes a table's placements known.
func (s *session) loadGroup(ctx context.Context, t topology.Table) (err error) {
	if _, known := s.groups[t.GroupID]; !known && !t.Reference() {
		s.groups[t.GroupID], err = topology.LoadGroup(ctx, s.q, t.GroupID)
	}
	return err
}

// placements returns the worker of each shard, or of each copy of a reference table.
func (s *session) placements(t topology.Table) []topology.NodeID {
	if t.Reference() {
		return s.workers
	}
	return s.groups[t.GroupID].Placements
}

// withPartitions returns a table and all its partitions, each parent before its partitions.
func (s *session) withPartitions(t topology.Table) topology.Tables {
	tree := topology.Tables{t}
	for _, partition := range s.tables {
		if partition.ParentID == t.ID {
			tree = append(tree, s.withPartitions(partition)...)
		}
	}
	return tree
}

// withAncestors returns a table's ancestors from the root down, followed by the table.
func (s *session) withAncestors(t topology.Table) topology.Tables {
	if parent := s.tables.Get(t.ParentID); parent.ID != 0 {
		return append(s.withAncestors(parent), t)
	}
	return topology.Tables{t}
}

// relatives returns the tables that share rows with a table: its ancestors and its partitions. The table itself appears twice.
func (s *session) relatives(t topology.Table) topology.Tables {
	return slices.Concat(s.withAncestors(t), s.withPartitions(t))
}

// mayUseLinks must be called before a statement that runs queries, since those may open links to workers.
func (s *session) mayUseLinks() {
	s.conn.MarkNotReusable()
	if !s.opaque && s.watchLinks != nil {
		s.watchLinks()
	}
	s.opaque = true
}

// statement parses one of a script's statements.
func (s *session) statement(ctx context.Context, parsed script.Script, index int) (st script.Statement, err error) {
	s.withKeepAlive(ctx, parsed.SQL(index), func() { st = parsed.Statement(index) })
	return st, s.pingIfIdle(ctx)
}

// withKeepAlive keeps the transaction from timing out while work parses or examines a large text. Work must not use the connection.
func (s *session) withKeepAlive(ctx context.Context, sql string, work func()) {
	if len(sql) > LargeBytes {
		defer s.conn.KeepAlive(ctx)()
	}
	work()
}

// pingIfIdle pings the coordinator at most once a second. A loop over statements may send nothing for a long time, and the coordinator ends
// a transaction that stays idle.
func (s *session) pingIfIdle(ctx context.Context) error {
	if time.Since(s.pinged) < time.Second {
		return nil
	}
	s.pinged = time.Now()
	return s.conn.Ping(ctx)
}

// exec runs statements of our own on the coordinator.
func (s *session) exec(ctx context.Context, statements ...string) error {
	_, err := s.conn.RunWithResults(ctx, statements)
	return err
}

// inSavepoint runs work so that its failure leaves the transaction as it was.
func (s *session) inSavepoint(ctx context.Context, work func() error) error {
	if err := s.exec(ctx, "SAVEPOINT attempt"); err != nil {
		return err
	}
	failure := work()
	if failure == nil {
		return s.exec(ctx, "RELEASE attempt")
	}
	if ctx.Err() != nil || pgerr.IsUnreachable(failure) {
		return failure
	}
	if err := s.exec(ctx, "ROLLBACK TO attempt", "RELEASE attempt"); err != nil {
		return err
	}
	if err := s.reload(ctx); err != nil {
		return err
	}
	return failure
}
