package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Endpoint is one way to reach a node's server. It holds no credentials.
type Endpoint struct {
	Network, Address string
	// TLS is nil for a connection without it.
	TLS *tls.Config
}

// CoordinatorEndpoints returns a function that says how to reach the coordinator now. Of several hosts, that is the one to which the
// pool is connected, since a server stays the primary for as long as its sessions last.
func (c *Cluster) CoordinatorEndpoints() (func(context.Context) ([]Endpoint, error), error) {
	all, err := c.coordinator.endpoints()
	oneHost := !slices.ContainsFunc(all, func(e Endpoint) bool { return e.Address != all[0].Address })
	return func(ctx context.Context) ([]Endpoint, error) {
		if oneHost {
			return all, nil
		}
		primary, err := c.primaryAddress(ctx)
		if err != nil {
			return nil, err
		}
		var leading []Endpoint
		for _, e := range all {
			if e.leadsTo(ctx, primary) {
				e.Address = primary
				leading = append(leading, e)
			}
		}
		if len(leading) == 0 {
			return nil, fmt.Errorf("no host in the coordinator's URL has the address %s any more", primary)
		}
		return leading, nil
	}, err
}

func (c *Cluster) primaryAddress(ctx context.Context) (address string, err error) {
	// After a failover, each of the pool's connections may be dead.
	for range coordinatorPoolSize + 1 {
		var connected bool
		err = c.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			connected, address = true, conn.Conn().PgConn().Conn().RemoteAddr().String()
			return conn.Ping(ctx)
		})
		if err == nil || !connected {
			break
		}
	}
	return address, err
}

func (e Endpoint) leadsTo(ctx context.Context, address string) bool {
	host, port, err := net.SplitHostPort(e.Address)
	if err != nil || e.Address == address {
		return e.Address == address
	}
	resolved, _ := net.DefaultResolver.LookupHost(ctx, host) // a name that cannot be resolved leads nowhere
	return slices.ContainsFunc(resolved, func(ip string) bool { return net.JoinHostPort(ip, port) == address })
}

// endpoints returns the ways to reach the node, in the order in which its URL says to try them.
func (n Node) endpoints() ([]Endpoint, error) {
	config, err := n.config()
	if err != nil {
		return nil, err
	}
	var endpoints []Endpoint
	for _, way := range waysOf(&config.Config) {
		endpoint := Endpoint{TLS: way.TLSConfig.Clone()}
		endpoint.Network, endpoint.Address = pgconn.NetworkAddress(way.Host, way.Port)
		if endpoint.TLS != nil {
			// The console's certificate must not sign anybody else in.
			endpoint.TLS.Certificates, endpoint.TLS.GetClientCertificate = nil, nil
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

// Database returns the name of the node's database.
func (n Node) Database() string {
	config, err := n.config()
	if err != nil {
		return ""
	}
	return config.Database
}

// Link is what it takes to sign in to a worker as its link's role.
type Link struct {
	Node           Node
	Role, Password string
}

// String returns the worker's name, so that formatting a link never shows its password.
func (l Link) String() string { return l.Node.Name }

// Connect signs in with the given settings and no others, and returns the bare connection.
func (l Link) Connect(ctx context.Context, settings map[string]string) (*pgconn.HijackedConn, error) {
	config, err := l.Node.config()
	if err != nil {
		return nil, l.Node.Wrap(err)
	}
	config.User, config.Password, config.RuntimeParams = l.Role, l.Password, StartupParameters(settings)
	// A pooled session is read-only by default, which target_session_attrs=read-write would take for a standby.
	if config.ValidateConnect != nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, l.Node.Wrap(err)
	}
	// After a slow write, the driver reads in the background, and would take the first reply.
	if err := conn.SyncConn(ctx); err != nil {
		_ = conn.Close(ctx)
		return nil, l.Node.Wrap(err)
	}
	bare, err := conn.Hijack()
	return bare, l.Node.Wrap(err)
}
