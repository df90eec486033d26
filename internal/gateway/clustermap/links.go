package clustermap

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
)

// formerLinkLimit is how long a link may sign in as it did before a change. It may have begun to connect before that.
const formerLinkLimit = 5 * time.Second

type formerLink struct {
	cluster.Link
	until time.Time
}

func (s *Source) loadLinks(ctx context.Context, m, earlier *Map) (err error) {
	if m.LinkRevision, err = s.cluster.Queries.GetLinkRevision(ctx); err != nil {
		return err
	}
	if m.Nodes, err = s.cluster.AllNodes(ctx); err != nil {
		return err
	}
	rows, err := s.cluster.Queries.ListLinks(ctx)
	m.formerLinks = map[topology.NodeID]formerLink{}
	maps.Copy(m.formerLinks, earlier.formerLinks)
	for _, row := range rows {
		id, ok := topology.ParseLinkServer(row.Server)
		if !ok || id == topology.CoordinatorID {
			continue
		}
		link := cluster.Link{Node: m.Nodes.Get(id)}
		link.Role, link.Password = routing.Credentials(row)
		if m.Links[id] = link; earlier.Links[id].Role != link.Role {
			m.formerLinks[id] = formerLink{earlier.Links[id], time.Now().Add(formerLinkLimit)}
		}
	}
	return err
}

// Link returns the link to a worker. A map that is older than the lease is read again first, since no change of address has waited for it.
func (s *Source) Link(ctx context.Context, worker topology.NodeID) (cluster.Link, bool) {
	if time.Until(s.Current().trustedUntil) <= 0 {
		_ = s.Reload(ctx) // without the coordinator, no address has changed either
	}
	return find(ctx, s, func(m *Map) map[topology.NodeID]cluster.Link { return m.Links }, worker)
}

// Password returns the password with which the coordinator's link to a worker signs in as a role, or "".
func (s *Source) Password(ctx context.Context, worker topology.NodeID, role string) string {
	if link, _ := s.Link(ctx, worker); link.Role == role {
		return link.Password
	}
	_ = s.Reload(ctx) // it then stays unknown
	m := s.Current()
	switch link, former := m.Links[worker], m.formerLinks[worker]; {
	case link.Role == role:
		return link.Password
	case former.Role == role && time.Now().Before(former.until):
		return former.Password
	}
	return ""
}

// Connect signs in to a worker with some settings, and returns the link that it has used.
func (s *Source) Connect(ctx context.Context, worker topology.NodeID, settings map[string]string) (*pgconn.HijackedConn, cluster.Link, error) {
	for {
		current := s.Current()
		link, known := current.Links[worker]
		if !known {
			return nil, link, current.Nodes.Get(worker).Wrap(errors.New("it has been removed"))
		}
		// The password may have been rotated while this was signing in.
		if bare, err := link.Connect(ctx, settings); err == nil || link == s.Current().Links[worker] {
			return bare, link, err
		}
	}
}
