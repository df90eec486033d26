package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// libpqOptions are the options of a URL that the driver does not know, and would send to the server as settings.
var libpqOptions = []string{
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "gssencmode", "ssl_min_protocol_version", "ssl_max_protocol_version",
}

// unsupportedOptions are those of libpq's that the console cannot honor.
var unsupportedOptions = []string{"sslcrl", "sslcrldir", "requirepeer", "hostaddr", "load_balance_hosts", "gssdelegation", "gsslib"}

var tlsVersions = map[string]uint16{"": 0, "TLSv1": tls.VersionTLS10, "TLSv1.1": tls.VersionTLS11, "TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}

// applyLibpqOptions makes the driver do what libpq would, or returns an error that names the option.
func applyLibpqOptions(config *pgconn.Config) error {
	given := maps.Clone(config.RuntimeParams)
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return slices.Contains(libpqOptions, name) })
	for _, name := range unsupportedOptions {
		if given[name] != "" {
			return fmt.Errorf("the console does not support the URL's option %s", name)
		}
	}
	if given["gssencmode"] == "require" {
		return errors.New("the console does not support the URL's option gssencmode=require")
	}
	// A standby that comes first in the list would otherwise be taken for the node.
	if config.ValidateConnect == nil && len(addressesOf(config)) > 1 {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	oldest, oldestKnown := tlsVersions[given["ssl_min_protocol_version"]]
	newest, newestKnown := tlsVersions[given["ssl_max_protocol_version"]]
	if !oldestKnown || !newestKnown {
		return errors.New("the URL's ssl_min_protocol_version and ssl_max_protocol_version must be such as TLSv1.3")
	}
	for _, way := range waysOf(config) {
		if way.TLSConfig != nil {
			way.TLSConfig.MinVersion, way.TLSConfig.MaxVersion = oldest, newest
		}
	}
	return applyKeepAlives(config, given)
}

func applyKeepAlives(config *pgconn.Config, given map[string]string) error {
	numbers := map[string]int{"keepalives": 1}
	for name, value := range given {
		if !strings.HasPrefix(name, "keepalives") {
			continue
		}
		var err error
		if numbers[name], err = strconv.Atoi(value); err != nil {
			return fmt.Errorf("the URL's option %s must be a whole number", name)
		}
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable: numbers["keepalives"] != 0, Count: numbers["keepalives_count"],
		Idle: time.Duration(numbers["keepalives_idle"]) * time.Second, Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
	}}
	config.DialFunc = dialer.DialContext
	return nil
}

// waysOf lists each host, with TLS or without, in the order in which they are tried.
func waysOf(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

// addressesOf returns each host:port.
func addressesOf(config *pgconn.Config) (addresses []string) {
	for _, way := range waysOf(config) {
		addresses = append(addresses, net.JoinHostPort(way.Host, strconv.Itoa(int(way.Port))))
	}
	return slices.Compact(addresses)
}

var escapeOption = strings.NewReplacer(`\`, `\\`, " ", `\ `)

// StartupParameters puts settings into the parameter "options", since the proxies of some managed services drop all others.
func StartupParameters(settings map[string]string) map[string]string {
	parameters := map[string]string{}
	options := []string{settings["options"]}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		switch name {
		case "options":
		case "application_name", "client_encoding", "replication":
			parameters[name] = settings[name]
		default:
			options = append(options, "-c "+escapeOption.Replace(name+"="+settings[name]))
		}
	}
	if joined := strings.TrimLeft(strings.Join(options, " "), " "); joined != "" {
		parameters["options"] = joined
	}
	return parameters
}

// keywordValue matches one "name = value" of a connection string.
var keywordValue = regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(\S*))`)

// parameter reads an option that the driver does not keep: from a URL, from "name=value" pairs, or from its environment variable.
func (n Node) parameter(name string) string {
	value := os.Getenv("PG" + strings.ToUpper(strings.ReplaceAll(name, "_", "")))
	if authority, rest := splitURL(n.url); authority+rest != "" {
		_, query, _ := strings.Cut(rest, "?")
		values, _ := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B")) // the driver has accepted it
		return cmp.Or(values.Get(name), value)
	}
	for _, pair := range keywordValue.FindAllStringSubmatch(n.url, -1) {
		if pair[1] == name {
			value = pair[2] + pair[3]
		}
	}
	return value
}
