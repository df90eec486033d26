package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// ConnRequest is a connection to be opened.
type ConnRequest struct {
	Node    cluster.Node
	Session cluster.Session
}

// Connect is ConnectAll for one connection.
func (r *Run) Connect(ctx context.Context, node cluster.Node, session cluster.Session) (*cluster.Conn, error) {
	conns, err := r.ConnectAll(ctx, ConnRequest{Node: node, Session: session})
	if err != nil {
		return nil, err
	}
	return conns[0], nil
}

// ConnectAll opens all the requested connections or none, and makes sure that no other owner of the job works at the same time.
//
// It ends the sessions of earlier owners on the nodes, and checks the epoch only after connecting. So a former owner's session
// either exists already when the new owner ends them all, or fails this check.
func (r *Run) ConnectAll(ctx context.Context, wanted ...ConnRequest) ([]*cluster.Conn, error) {
	conns := make([]*cluster.Conn, len(wanted))
	var connecting errgroup.Group
	for i, w := range wanted {
		connecting.Go(func() (err error) {
			conns[i], err = r.dial(ctx, w)
			return err
		})
	}
	err := connecting.Wait()
	if pgerrcode.IsInvalidAuthorizationSpecification(pgerr.Code(err)) {
		err = cmp.Or(r.checkAddresses(ctx, wanted), err) // the new URL may have the new password
	}
	if err == nil {
		err = r.checkEpoch(ctx)
	}
	if err == nil {
		err = r.checkAddresses(ctx, wanted)
	}
	if err != nil {
		cluster.ReleaseAll(ctx, conns...)
		return nil, err
	}
	return conns, nil
}

func (r *Run) dial(ctx context.Context, w ConnRequest) (*cluster.Conn, error) {
	if err := r.EndFormerSessions(ctx, w.Node); err != nil {
		return nil, err
	}
	w.Session.Name = fmt.Sprintf("%s%d", r.Prefix(), r.generation())
	conn, err := r.Cluster.Connect(ctx, w.Node, w.Session)
	if err == nil {
		r.Cluster.CloseIfStalled(ctx, conn)
	}
	return conn, err
}

// checkAddresses makes the job open its work again if a worker has got another URL since it did.
func (r *Run) checkAddresses(ctx context.Context, wanted []ConnRequest) error {
	if !slices.ContainsFunc(wanted, func(w ConnRequest) bool { return w.Node.ID != topology.CoordinatorID }) {
		return nil
	}
	nodes, err := r.Cluster.AllNodes(ctx)
	for _, w := range wanted {
		if slices.Contains(nodes.IDs(), w.Node.ID) && !nodes.Get(w.Node.ID).HasURLOf(w.Node) {
			return w.Node.Wrap(pgerr.ErrReaddressed)
		}
	}
	return err
}

func (r *Run) checkEpoch(ctx context.Context) error {
	owned, err := r.Cluster.Queries.OwnsJob(ctx, queries.OwnsJobParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart})
	if err == nil && !owned {
		return r.markDisowned()
	}
	return r.Cluster.Coordinator().Wrap(err)
}

// On runs work on a connection of its own, unless the node has been abandoned.
func (r *Run) On(ctx context.Context, node cluster.Node, work func(*cluster.Conn) error) error {
	if r.Abandoned(node.ID) {
		return nil
	}
	conn, err := r.Connect(ctx, node, cluster.Session{})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	return node.Wrap(work(conn))
}

// OnEach calls On for several nodes concurrently. A failure on one node does not stop the others.
func (r *Run) OnEach(ctx context.Context, nodes []topology.NodeID, work func(*cluster.Conn) error) error {
	var working errgroup.Group
	for _, id := range nodes {
		working.Go(func() error { return r.On(ctx, r.Nodes.Get(id), work) })
	}
	return working.Wait()
}

// generation grows with each owner, and each time that an owner starts a phase over.
func (r *Run) generation() int64 {
	const perEpoch = 1_000_000_000
	return r.Epoch*perEpoch + r.openings
}

// EndFormerSessions ends the job's earlier sessions on a node: those of earlier owners, and those to which this owner has lost
// its connection. Statements that were sent to such a session could otherwise still run.
func (r *Run) EndFormerSessions(ctx context.Context, node cluster.Node) error {
	if _, done := r.formerSessionsEnded.Load(node.ID); done || r.Epoch == 1 && r.openings == 1 {
		return nil
	}
	pool, err := r.Cluster.ControlPool(ctx, node)
	if err != nil {
		return err
	}
	if err := queries.New(pool).EndFormerSessions(ctx, queries.EndFormerSessionsParams{Prefix: r.Prefix(), Generation: r.generation()}); err != nil {
		return node.Wrap(fmt.Errorf("end the job's former sessions: %w", err))
	}
	r.formerSessionsEnded.Store(node.ID, true)
	return nil
}
