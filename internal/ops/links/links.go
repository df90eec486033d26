// Package links changes how a node is reached: its URL, its link's address and its link's password. These are no jobs, since a job
// that waits for the node may hold every claim.
package links

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// nodeLimit is how long a node has to answer before it counts as away.
	nodeLimit = 3 * time.Second
	// connectLimit is a link's connect_timeout. A session that has read a link's former options has given up after that.
	connectLimit = 5 * time.Second
	poll         = 20 * time.Millisecond
	// changeLimit bounds a whole change.
	changeLimit = 2 * time.Minute
)

// Outcome says what a change has left to be done.
type Outcome struct {
	// Pending names the routing workers that were away. Each follows within seconds of its return.
	Pending []string `json:"pending_routers,omitempty"`
}

// exclusively runs work while no other console changes a link. A client that leaves does not interrupt it.
func exclusively(ctx context.Context, c *cluster.Cluster, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	conn, err := c.Coordinator().Connect(ctx, cluster.Session{Name: "shardhelm links"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if err := conn.Run(ctx, "BEGIN"); err != nil {
		return err
	}
	if err := conn.Q.LockUntilCommit(ctx, "a change of links"); err != nil {
		return conn.Node.Wrap(err)
	}
	defer conn.KeepAlive(ctx)()
	return work(ctx)
}

// publish commits a change of the coordinator's links, and returns once all routers and gateways that answer have it.
func publish(ctx context.Context, c *cluster.Cluster, change func(pgx.Tx) error) (Outcome, error) {
	var revision int64
	err := c.Transact(ctx, func(tx pgx.Tx) (err error) {
		if err = change(tx); err == nil {
			revision, err = queries.New(tx).RaiseLinkRevision(ctx)
		}
		return err
	})
	if err != nil {
		return Outcome{}, c.Coordinator().Wrap(err)
	}
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return Outcome{}, err
	}
	routers, outcome := append(nodes.Routing(), c.Coordinator()), Outcome{}
	var following sync.WaitGroup
	failures := make([]error, len(routers))
	for i, router := range routers {
		following.Go(func() {
			if failures[i] = Follow(ctx, c, router); failures[i] == nil {
				awaitTransactions(ctx, c, router)
			}
		})
	}
	err = awaitGateways(ctx, c, revision)
	following.Wait()
	for i, router := range routers {
		if failures[i] != nil {
			outcome.Pending = append(outcome.Pending, router.Name)
		}
	}
	return outcome, err
}

// Follow brings a routing worker's links up to date. It leaves alone one that is ahead of the coordinator: this may be a restored copy
// of a cluster that is still running.
func Follow(ctx context.Context, c *cluster.Cluster, router cluster.Node) error {
	if !router.Routing {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nodeLimit)
	defer cancel()
	reading, err := generation.Read(ctx, c, router)
	if err != nil {
		return err
	}
	if reading.CoordinatorLost() > 0 {
		return fmt.Errorf("%s is ahead of the coordinator, so its links are left as they are", router)
	}
	return routing.Follow(ctx, c, router)
}

// awaitTransactions waits for the transactions that may have read a link's former options, but no longer than it takes to connect.
func awaitTransactions(ctx context.Context, c *cluster.Cluster, router cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	list := func() ([]string, error) {
		return cluster.Query(ctx, c, router, func(q *queries.Queries) ([]string, error) { return q.ListOpenTransactions(ctx) })
	}
	open, err := list()
	for err == nil && len(open) > 0 && cluster.Sleep(ctx, poll) == nil {
		var now []string
		now, err = list()
		open = slices.DeleteFunc(open, func(id string) bool { return !slices.Contains(now, id) })
	}
}

// awaitGateways waits until each gateway has a revision of the links, or has lost its lease. It then reads them before it goes on.
func awaitGateways(ctx context.Context, c *cluster.Cluster, revision int64) error {
	for {
		gateways, err := topology.LoadGateways(ctx, c.Queries)
		if err != nil || !slices.ContainsFunc(gateways.Running, func(g topology.Gateway) bool { return g.LinkRevision < revision }) {
			return err
		}
		if err := cluster.Sleep(ctx, poll); err != nil {
			return fmt.Errorf("wait for the gateways to read the change: %w", err)
		}
	}
}

// linkTo returns the coordinator's link to a node. The one to itself exists only while a worker routes.
func linkTo(ctx context.Context, c *cluster.Cluster, node topology.NodeID) (link queries.ListLinksRow, found bool, err error) {
	links, err := c.Queries.ListLinks(ctx)
	i := slices.IndexFunc(links, func(l queries.ListLinksRow) bool { return l.Server == topology.LinkServer(node) })
	if i < 0 {
		return link, false, c.Coordinator().Wrap(err)
	}
	return links[i], true, nil
}

// on runs work on a connection of its own.
func on(ctx context.Context, node cluster.Node, work func(*cluster.Conn) error) error {
	connecting, cancel := context.WithTimeout(ctx, connectLimit+nodeLimit)
	defer cancel()
	conn, err := node.Connect(connecting, cluster.Session{Name: "shardhelm links"})
	if err != nil && connecting.Err() != nil {
		err = node.Wrap(pgerr.ErrUnresponsive)
	}
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	return node.Wrap(work(conn))
}
