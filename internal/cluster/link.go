package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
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

// InterimLinkRole names the role as which they sign in while that one gets a new password.
func (c *Cluster) InterimLinkRole(id topology.NodeID) string { return c.LinkRole(id) + "_interim" }

// SetCoordinatorLinkAddress says at which host:port routing workers reach the coordinator. Call it before any job runs.
func (c *Cluster) SetCoordinatorLinkAddress(address string) { c.coordinator.linkAddress = address }

// forwardedOptions are the options of a node's URL that its link gets as they are.
var forwardedOptions = append([]string{
	"sslrootcert", "sslsni", "sslnegotiation", "channel_binding", "require_auth", "tcp_user_timeout", "target_session_attrs",
}, libpqOptions...)

// optionSince holds the major version that brought an option, or one value of it.
var optionSince = map[string]int{"require_auth": 16, "sslrootcert=system": 16, "sslnegotiation": 17}

// consoleOptions sign the console's own role in. A link has another role, and a password.
var consoleOptions = []string{"sslcert", "sslkey", "sslcertmode", "krbsrvname", "krbspn"}

// FollowsURL reports whether an option of a link says where it goes or how it is secured. The others only tune it.
func FollowsURL(option string) bool {
	return slices.Contains(forwardedOptions, option) || slices.Contains([]string{"host", "port", "dbname", "sslmode"}, option)
}

// LinkAddress returns the host:port, or several with commas, at which routers find the node. It is empty if they use the URL's.
func (n Node) LinkAddress() string { return n.linkAddress }

// SplitLinkAddress returns the hosts and the ports of a link address.
func SplitLinkAddress(address string) (hosts, ports []string, err error) {
	for one := range strings.SplitSeq(address, ",") {
		host, port, err := net.SplitHostPort(strings.TrimSpace(one))
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || len(host) > 255 || number == 0 {
			return nil, nil, errors.New("the link address must be host:port, or several with commas between them")
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	return hosts, ports, nil
}

// LinkOptions returns, as "name=value", the foreign server options that say where the worker is and how to secure a connection.
func (n Node) LinkOptions() ([]string, error) {
	options, err := n.wantedLinkOptions()
	return slices.DeleteFunc(options, n.tooNew), err
}

func (n Node) wantedLinkOptions() ([]string, error) {
	config, err := n.config()
	if err != nil {
		return nil, err
	}
	hosts, ports, err := SplitLinkAddress(cmp.Or(n.linkAddress, strings.Join(addressesOf(&config.Config), ",")))
	if err != nil {
		return nil, err
	}
	options := []string{"host=" + strings.Join(hosts, ","), "port=" + strings.Join(ports, ","), "dbname=" + config.Database, "sslmode=" + sslMode(&config.Config)}
	for _, name := range forwardedOptions {
		value := n.parameter(name)
		switch {
		case name == "sslrootcert":
			value = cmp.Or(n.linkRootCertificate, value)
		case name == "channel_binding" && config.ChannelBinding != "prefer":
			value = config.ChannelBinding
		case name == "require_auth":
			value = config.RequireAuth
		case name == "target_session_attrs" && len(hosts) > 1 && (value == "" || value == "any"):
			value = "primary"
		}
		if value != "" {
			options = append(options, name+"="+value)
		}
	}
	return options, nil
}

func (n Node) tooNew(option string) bool {
	name, _, _ := strings.Cut(option, "=")
	return n.routerVersion != 0 && n.routerVersion < max(optionSince[name], optionSince[option])
}

// LinkLacks returns the options of the node's URL that a link cannot have on the coordinator's version of PostgreSQL.
func (n Node) LinkLacks() []string {
	options, _ := n.wantedLinkOptions() // a URL that cannot be read has none
	return slices.DeleteFunc(options, func(option string) bool { return !n.tooNew(option) })
}

// ConsoleOptions names the options of the node's URL that are for the console's role alone.
func (n Node) ConsoleOptions() []string {
	return slices.DeleteFunc(slices.Clone(consoleOptions), func(name string) bool { return n.parameter(name) == "" })
}

// WithOtherRoots returns the node once for each place where a router's server may have the public certificate authorities. The
// console finds them by itself, and libpq must be told. It returns none if the URL names a file of its own.
func (n Node) WithOtherRoots() (nodes []Node) {
	if roots := n.parameter("sslrootcert"); !n.VerifiesCertificate() || roots != "" && roots != "system" {
		return nil
	}
	for _, n.linkRootCertificate = range []string{"system", "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"} {
		if !n.tooNew("sslrootcert=" + n.linkRootCertificate) {
			nodes = append(nodes, n)
		}
	}
	return nodes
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

// At returns the node as it would be at another URL, unless that is empty, and link address.
func (n Node) At(url, linkAddress string) (Node, error) {
	if url != "" && url != n.url {
		n.url, n.linkRootCertificate = url, ""
	}
	n.linkAddress = linkAddress
	_, err := n.config()
	return n, err
}

// HasURLOf reports whether the console connects to both in the same way.
func (n Node) HasURLOf(other Node) bool { return n.url == other.url }

// Program returns the connection string and the environment with which one of PostgreSQL's programs signs in as the console does.
// The former holds no password.
func (n Node) Program() (connection string, environment []string, err error) {
	config, err := n.config()
	if err != nil {
		return "", nil, err
	}
	n.linkAddress, n.linkRootCertificate = "", ""
	options, err := n.wantedLinkOptions()
	options = append(options, "user="+config.User)
	for _, name := range n.ConsoleOptions() {
		options = append(options, name+"="+n.parameter(name))
	}
	for i, option := range options {
		name, value, _ := strings.Cut(option, "=")
		options[i] = name + "='" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(value) + "'"
	}
	return strings.Join(options, " "), []string{"PGPASSWORD=" + config.Password, "PGOPTIONS=" + n.parameter("options")}, err
}
