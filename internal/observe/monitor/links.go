package monitor

import (
	"context"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// linksInterval is longer than the others, since each sample signs in anew: an open connection would not show a changed
	// password or pg_hba.conf.
	linksInterval = 5 * time.Second
	// linkTimeout is longer than a link's own connect_timeout, whose error says more.
	linkTimeout = 8 * time.Second
)

// Links holds, for each node that a router has read from through its link, the error or nil.
type Links map[topology.NodeID]error

// Links returns a router's latest sample. It is empty while the router is down.
func (m *Monitor) Links(router topology.NodeID) Links {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.links[router]
}

func (m *Monitor) sampleLinks(ctx context.Context, router cluster.Node) {
	sample := Links{}
	if router.ID == topology.CoordinatorID || router.Routing {
		m.readLinks(ctx, router, sample)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.links[router.ID] = sample
}

func (m *Monitor) readLinks(ctx context.Context, router cluster.Node, sample Links) {
	nodes := m.cluster.LastNodes()
	if !router.Routing {
		nodes = nodes.Workers()
	}
	if len(nodes) == 0 || m.IsDown(router.ID) {
		return
	}
	conn, err := router.Connect(ctx, cluster.Session{Name: "shardhelm link sample"})
	if err != nil {
		return // the router's Health has the error
	}
	defer conn.Release(ctx)
	if conn.Run(ctx, routing.AsOrdinaryRole, "SET statement_timeout = "+sqltext.Literal(linkTimeout.String())) != nil {
		return
	}
	m.cluster.CloseIfStalled(ctx, conn)
	for _, node := range nodes {
		// A node that is down is a problem by itself.
		if m.IsDown(node.ID) {
			continue
		}
		err := routing.ReadThrough(ctx, m.cluster, conn, node.ID)
		if err == nil && router.ID == topology.CoordinatorID {
			err = m.checkGrants(ctx, node)
		}
		if !conn.IsClosed() {
			sample[node.ID] = err
		}
	}
}

// checkGrants returns an error if the link's role lacks a privilege on a worker's shard. Reading from each shard would cost far more.
func (m *Monitor) checkGrants(ctx context.Context, worker cluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	role := m.cluster.LinkRole(worker.ID)
	// If the worker does not answer, its Health has the error.
	lacking, _ := cluster.Query(ctx, m.cluster, worker, func(q *queries.Queries) ([]string, error) { return q.FindShardsWithoutGrants(ctx, role) })
	if len(lacking) == 0 {
		return nil
	}
	return fmt.Errorf("the role %s cannot read and write %s. Grant it USAGE on the schema, and SELECT, INSERT, UPDATE, DELETE and TRUNCATE on the table", role, lacking[0])
}
