package cluster

import (
	"context"
	"crypto/tls"

	"github.com/jackc/pgx/v5/pgconn"
)

// Endpoint is one way to reach a node's server. It holds no credentials.
type Endpoint struct {
	Network, Address string
	// TLS is nil for a connection without it.
	TLS *tls.Config
}

// Endpoints returns the ways to reach the node, in the order in which its URL says to try them.
func (n Node) Endpoints() ([]Endpoint, error) {
	config, err := n.config()
	if err != nil {
		return nil, err
	}
	var endpoints []Endpoint
	for _, way := range append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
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
	config.User, config.Password, config.RuntimeParams = l.Role, l.Password, settings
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
