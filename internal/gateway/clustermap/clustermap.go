// Package clustermap holds what a gateway knows of its cluster: the workers, the sharded tables, and which of the coordinator's
// functions, types and views are harmless. The map may be a second old. A job changes no table until every gateway's map has
// its claim, and from then on a session locks that table on the coordinator before it believes the map.
package clustermap

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

const loadLimit = 10 * time.Second

// Map is one version of what a gateway knows. It is never changed.
type Map struct {
	*Catalog
	// Nodes includes the workers that are still being added.
	Nodes cluster.Nodes
	Links map[topology.NodeID]cluster.Link
	// LinkRevision was read before the links, which are therefore at least as new.
	LinkRevision int64
	// formerLinks holds each link as it was before it last changed its role.
	formerLinks map[topology.NodeID]formerLink
	// Schemas holds the names of the application's schemas, by the numbers that the shards' schemas have for them.
	Schemas map[int32]string
	// Peers holds where each gateway has registered its link listener, by its ID.
	Peers map[int32]queries.ListGatewayPeersRow

	claims
	// trustedUntil is the end of the lease that the gateway held when it read the claims. Until then no job goes on without it.
	began, trustedUntil time.Time
}

// ReadSince reports whether the map has all that was committed before some time.
func (m *Map) ReadSince(then time.Time) bool { return m.began.After(then) }

// Source keeps the latest map.
type Source struct {
	cluster *cluster.Cluster
	current atomic.Pointer[Map]
	// loading holds a token while a map is being read.
	loading  chan struct{}
	leaseEnd atomic.Pointer[time.Time]
}

// Open reads the first map.
func Open(ctx context.Context, c *cluster.Cluster) (*Source, error) {
	s := &Source{cluster: c, loading: make(chan struct{}, 1)}
	s.current.Store(&Map{Catalog: &Catalog{}})
	s.HoldLease(time.Time{})
	return s, s.Reload(ctx)
}

// HoldLease says that the coordinator counts the gateway as running until some time.
func (s *Source) HoldLease(until time.Time) { s.leaseEnd.Store(&until) }

// Current returns the latest map.
func (s *Source) Current() *Map { return s.current.Load() }

// Reload returns once the current map is at least as new as the call. Calls that wait together share one reading.
func (s *Source) Reload(ctx context.Context) error {
	called := time.Now()
	ctx, cancel := context.WithTimeout(ctx, loadLimit)
	defer cancel()
	select {
	case s.loading <- struct{}{}:
		defer func() { <-s.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.Current().ReadSince(called) {
		return nil
	}
	loaded, err := s.load(ctx)
	if err != nil {
		return s.cluster.Coordinator().Wrap(fmt.Errorf("read the gateway's map: %w", err))
	}
	s.current.Store(loaded)
	return nil
}

// find looks up what may have been added since the map was read.
func find[K comparable, V any](ctx context.Context, s *Source, among func(*Map) map[K]V, key K) (V, bool) {
	if _, known := among(s.Current())[key]; !known {
		_ = s.Reload(ctx) // it then stays unknown
	}
	found, known := among(s.Current())[key]
	return found, known
}

// Peer returns what another gateway has registered.
func (s *Source) Peer(ctx context.Context, id int32) (queries.ListGatewayPeersRow, bool) {
	return find(ctx, s, func(m *Map) map[int32]queries.ListGatewayPeersRow { return m.Peers }, id)
}

// SchemaName returns the name of one of the application's schemas, or "".
func (s *Source) SchemaName(ctx context.Context, id int32) string {
	name, _ := find(ctx, s, func(m *Map) map[int32]string { return m.Schemas }, id)
	return name
}

func (s *Source) load(ctx context.Context) (m *Map, err error) {
	m = &Map{began: time.Now(), Links: map[topology.NodeID]cluster.Link{}, Schemas: map[int32]string{}, Peers: map[int32]queries.ListGatewayPeersRow{}}
	q := s.cluster.Queries
	// The claims are read first. A job that has none has then either ended, or waits for this gateway.
	m.trustedUntil = *s.leaseEnd.Load()
	if m.claims, err = loadClaims(ctx, q); err != nil {
		return nil, err
	}
	// They count at once, even if the rest cannot be read.
	interim := *s.Current()
	interim.claims = m.claims.including(interim.claims).onFamilies(interim.Catalog)
	s.current.Store(&interim)
	if err := s.loadLinks(ctx, m, &interim); err != nil {
		return nil, err
	}
	schemas, err := q.ListSchemaNumbers(ctx)
	if err != nil {
		return nil, err
	}
	for _, schema := range schemas {
		m.Schemas[schema.ID] = schema.Name
	}
	peers, err := q.ListGatewayPeers(ctx)
	if err != nil {
		return nil, err
	}
	for _, peer := range peers {
		m.Peers[peer.ID] = peer
	}
	if m.Catalog, err = loadCatalog(ctx, s.cluster, interim.Catalog); err != nil {
		return nil, err
	}
	m.claims = m.onFamilies(m.Catalog)
	return m, nil
}
