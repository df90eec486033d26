package cluster

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// LinkRole names the role as which routers sign in to a worker.
func (c *Cluster) LinkRole(id topology.NodeID) string {
	return fmt.Sprintf("%s%s_%d", topology.LinkRolePrefix, c.ID, id)
}

// SetCoordinatorLinkAddress says at which host:port routing workers reach the coordinator. Call it before any job runs.
func (c *Cluster) SetCoordinatorLinkAddress(address string) { c.coordinator.linkAddress = address }

// LinkOptions returns, as "name=value", the foreign server options that say where the worker is.
func (n Node) LinkOptions() ([]string, error) {
	config, err := n.config()
	if err != nil {
		return nil, err
	}
	host, port := config.Host, strconv.Itoa(int(config.Port))
	if n.linkAddress != "" {
		if host, port, err = net.SplitHostPort(n.linkAddress); err != nil {
			return nil, fmt.Errorf("the link address must be host:port: %w", err)
		}
	}
	options := []string{"host=" + host, "port=" + port, "dbname=" + config.Database}
	options = append(options, "sslmode="+sslMode(&config.Config))
	if roots := cmp.Or(n.parameter("sslrootcert"), os.Getenv("PGSSLROOTCERT")); roots != "" {
		options = append(options, "sslrootcert="+roots)
	}
	return options, nil
}

// LinkOptionsThrough is LinkOptions for a link that goes to a gateway at host:port. It demands TLS if the worker's own
// link does. It does not verify the gateway's certificate, since a managed service's authority would not sign that.
func (n Node) LinkOptionsThrough(gateway string) ([]string, error) {
	config, err := n.config()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(gateway)
	mode := sslMode(&config.Config)
	if n.VerifiesCertificate() {
		mode = "require"
	}
	return []string{"host=" + host, "port=" + port, "dbname=" + topology.LinkServer(n.ID), "sslmode=" + mode}, err
}

// VerifiesCertificate reports whether connections to the node check who has signed its certificate.
func (n Node) VerifiesCertificate() bool {
	config, err := n.config()
	return err == nil && strings.HasPrefix(sslMode(&config.Config), "verify-")
}

// sslMode derives the mode from the driver's configuration, so that a link is as safe as the console's own connection whether a URL, an
// environment variable or a service file set the mode.
func sslMode(config *pgconn.Config) string {
	mixed := slices.ContainsFunc(config.Fallbacks, func(other *pgconn.FallbackConfig) bool {
		return (other.TLSConfig == nil) != (config.TLSConfig == nil)
	})
	switch secure := config.TLSConfig; {
	case secure == nil && mixed:
		return "allow"
	case secure == nil:
		return "disable"
	case mixed:
		return "prefer"
	case !secure.InsecureSkipVerify:
		return "verify-full"
	case secure.VerifyPeerCertificate != nil || secure.VerifyConnection != nil:
		return "verify-ca"
	}
	return "require"
}

// parameter reads a connection parameter that the driver does not keep, from a URL or from "name=value" pairs.
func (n Node) parameter(name string) string {
	if _, query, ok := strings.Cut(n.url, "?"); ok {
		if values, err := url.ParseQuery(query); err == nil && values.Has(name) {
			return values.Get(name)
		}
	}
	for pair := range strings.FieldsSeq(n.url) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return strings.Trim(value, "'")
		}
	}
	return ""
}

// AtURL returns the node as it would be at the given URL, and whether that is another than it has.
func (n Node) AtURL(url string) (moved Node, changed bool) {
	changed, n.url = n.url != url, url
	return n, changed
}
