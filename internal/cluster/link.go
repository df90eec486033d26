package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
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

// sslMode reads the mode back from what the driver made of it, so that a link is as
// safe as the console's own connection whether a URL, a variable or a file set it.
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

// parameter reads what the driver consumes without keeping, from a URL or from "name=value" pairs.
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

// ServerOptions turns "name=value" entries into the inside of an OPTIONS clause,
// each after the given verb, which may be empty.
func ServerOptions(verb string, entries []string) string {
	options := make([]string, len(entries))
	for i, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		options[i] = verb + " " + sqltext.Ident(name) + " " + sqltext.Literal(value)
	}
	return "OPTIONS (" + strings.TrimSpace(strings.Join(options, ",")) + ")"
}

// Readdress records that a worker now answers at another URL.
func (c *Cluster) Readdress(ctx context.Context, node Node, url string) error {
	if node.url == url {
		return nil
	}
	c.Disconnect(node)
	node.url = url
	options, err := node.LinkOptions()
	if err != nil {
		return err
	}
	return c.Transact(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "ALTER SERVER "+topology.LinkServer(node.ID)+" "+ServerOptions("SET", options)); err != nil {
			return err
		}
		return queries.New(tx).SetWorkerURL(ctx, queries.SetWorkerURLParams{ID: int32(node.ID), URL: url})
	})
}

// ReaddressCoordinator points the coordinator's link to itself, which routing workers copy, at where it is now.
func (c *Cluster) ReaddressCoordinator(ctx context.Context) error {
	want, err := c.coordinator.LinkOptions()
	if err != nil {
		return err
	}
	want = want[:2] // the host and the port
	return c.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.LockUntilCommit(ctx, "the coordinator's link"); err != nil {
			return err
		}
		links, err := q.ListLinks(ctx)
		// Altering a server makes every session that uses it reconnect, so one that is right is left alone.
		if err != nil || !slices.ContainsFunc(links, func(l queries.ListLinksRow) bool {
			return l.Server == topology.LinkServer(topology.CoordinatorID) && (!slices.Contains(l.Options, want[0]) || !slices.Contains(l.Options, want[1]))
		}) {
			return err
		}
		_, err = tx.Exec(ctx, "ALTER SERVER "+topology.LinkServer(topology.CoordinatorID)+" "+ServerOptions("SET", want))
		return err
	})
}
