package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/ops/backup"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
)

// snapshot is a transaction on each node, all of which began at one moment. They keep their tables from being altered or moved.
type snapshot struct {
	// conns has the coordinator's first.
	conns []*cluster.Conn
	// name is what pg_dump imports the coordinator's snapshot by.
	name       string
	tables     topology.Tables
	family     ddl.Family
	placements map[int32][]topology.NodeID
}

func (s *snapshot) coordinator() *cluster.Conn { return s.conns[0] }

func (s *snapshot) on(node topology.NodeID) *cluster.Conn {
	return s.conns[slices.IndexFunc(s.conns, func(conn *cluster.Conn) bool { return conn.Node.ID == node })]
}

func (s *snapshot) release(ctx context.Context) { cluster.ReleaseAll(ctx, s.conns...) }

func connectAll(ctx context.Context, nodes cluster.Nodes) (conns []*cluster.Conn, err error) {
	for _, node := range nodes {
		conn, err := node.Connect(ctx, cluster.Session{Name: "shardhelm export"})
		if err != nil {
			return conns, err
		}
		conns = append(conns, conn)
	}
	return conns, nil
}

func (s *snapshot) take(ctx context.Context, c *cluster.Cluster, options Options) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	if options.SchemaOnly {
		nodes = nodes[:1]
	}
	if s.conns, err = connectAll(ctx, nodes); err != nil {
		return err
	}
	if options.SchemaOnly {
		err = s.begin(ctx)
	} else {
		err = s.beginTogether(ctx, c, nodes, options)
	}
	if err != nil {
		return err
	}
	s.family, err = shardset.ReadTemplates(ctx, s.coordinator().Q, s.tables)
	return s.coordinator().Node.Wrap(err)
}

func (s *snapshot) beginTogether(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, options Options) error {
	for _, conn := range s.conns[1:] {
		if err := checkWorker(ctx, c, conn); err != nil {
			return err
		}
	}
	locking, err := connectAll(ctx, nodes)
	defer cluster.ReleaseAll(ctx, locking...)
	if err != nil {
		return err
	}
	barrier := backup.Barrier{Cluster: c, Conns: locking, Locks: options.Locks, Waiting: func(reason string) { options.Report(Progress{Activity: reason}) }}
	return barrier.Hold(ctx, func(ctx context.Context) error {
		if now, err := c.Nodes(ctx); err != nil || !slices.Equal(now, nodes) {
			return cmp.Or(err, errors.New("the nodes have changed since the export began; run it again"))
		}
		return s.begin(ctx)
	})
}

// checkWorker refuses a worker whose rows may not be the cluster's.
func checkWorker(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn) error {
	identity, _, err := cluster.ReadIdentity(ctx, conn)
	if err != nil || identity != (cluster.Identity{Cluster: c.ID, Node: conn.Node.ID}) {
		return conn.Node.Wrap(cmp.Or(err, errors.New("the database at its address is empty, or is another node")))
	}
	// It may have been away during an upgrade.
	if err := conn.Node.Migrate(ctx); err != nil {
		return conn.Node.Wrap(err)
	}
	reading, err := generation.Read(ctx, c, conn.Node)
	if err == nil && !reading.Agrees() {
		return fmt.Errorf("%s Restore it, or accept the loss on its page", reading.Describe(conn.Node.Name))
	}
	return err
}

// begin takes the snapshots, and then the locks.
func (s *snapshot) begin(ctx context.Context) error {
	err := cluster.OnEach(s.conns, func(conn *cluster.Conn) error {
		return conn.Run(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET LOCAL idle_in_transaction_session_timeout = 0", "SELECT")
	})
	if err != nil {
		return err
	}
	locks, err := s.readPlacements(ctx)
	if err != nil {
		return s.coordinator().Node.Wrap(err)
	}
	return cluster.OnEach(s.conns, func(conn *cluster.Conn) error { return conn.Run(ctx, locks[conn.Node.ID]...) })
}

// readPlacements returns the statements that lock each node's tables.
func (s *snapshot) readPlacements(ctx context.Context) (locks map[topology.NodeID][]string, err error) {
	q := s.coordinator().Q
	if s.name, err = q.ExportSnapshot(ctx); err != nil {
		return nil, err
	}
	all, err := topology.LoadTables(ctx, q)
	if err != nil {
		return nil, err
	}
	s.tables, s.placements, locks = all.Where(topology.Table.Active), map[int32][]topology.NodeID{}, map[topology.NodeID][]string{}
	lock := func(node topology.NodeID, table sqltext.Name) {
		locks[node] = append(locks[node], "LOCK TABLE ONLY "+table.String()+" IN ACCESS SHARE MODE")
	}
	for _, t := range s.tables {
		lock(topology.CoordinatorID, t.Name)
		lock(topology.CoordinatorID, ddl.Template(t))
		if _, known := s.placements[t.GroupID]; !known && !t.Reference() {
			group, err := topology.LoadGroup(ctx, q, t.GroupID)
			if err != nil {
				return nil, err
			}
			s.placements[t.GroupID] = group.Placements
		}
		for index, node := range s.placements[t.GroupID] {
			lock(node, ddl.Shard(t, index))
		}
	}
	return locks, nil
}
