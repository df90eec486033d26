package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/pflag"
)

const defaultAddress = "127.0.0.1:8080"

// endpoint is where a console serves, and where browsers find it.
type endpoint struct {
	address, publicURL string
	certificate
}

// certificate names the files that a listener needs for TLS.
type certificate struct{ certFile, keyFile string }

func (c *certificate) addFlags(flags *pflag.FlagSet, purpose string) {
	flags.StringVar(&c.certFile, "tls-cert", "", "PEM `file` of the certificate chain with which to "+purpose)
	flags.StringVar(&c.keyFile, "tls-key", "", "PEM `file` of that certificate's key")
}

func (e *endpoint) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&e.address, "listen", defaultAddress, "`address` to serve the console on")
	flags.StringVar(&e.publicURL, "public-url", "", "`URL` at which browsers find the console, if a proxy or a container stands between")
	e.certificate.addFlags(flags, "serve HTTPS")
}

// open checks the settings and binds the address.
func (e *endpoint) open(ctx context.Context) (net.Listener, error) {
	var err error
	if e.publicURL, err = originOf(e.publicURL); err != nil {
		return nil, err
	}
	secure, err := e.tlsConfig()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", e.address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	return listener, nil
}

// tlsConfig returns nil without a certificate.
func (c *certificate) tlsConfig() (*tls.Config, error) {
	switch {
	case c.certFile == "" && c.keyFile == "":
		return nil, nil
	case c.certFile == "" || c.keyFile == "":
		return nil, errors.New("give --tls-cert and --tls-key together")
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// originOf returns a public URL, if there is one, as a browser writes it in the header Origin.
func originOf(publicURL string) (string, error) {
	if publicURL == "" {
		return "", nil
	}
	parsed, err := url.Parse(strings.ToLower(strings.TrimSuffix(publicURL, "/")))
	if err == nil && parsed.Host != "" && parsed.String() == parsed.Scheme+"://"+parsed.Host {
		switch parsed.Scheme {
		case "http":
			return strings.TrimSuffix(parsed.String(), ":80"), nil
		case "https":
			return strings.TrimSuffix(parsed.String(), ":443"), nil
		}
	}
	return "", errors.New("--public-url must look like https://console.example.com, without a path")
}

// localURL returns where a client on this machine finds a console that listens at an address.
func localURL(address string, secure bool) string {
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort("localhost", port)
	}
	if secure {
		return "https://" + address
	}
	return "http://" + address
}
