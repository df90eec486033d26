package localpg

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports come from below the range of outgoing connections, one of which could
// otherwise take a server's port while it restarts.
const (
	lowestPort = 20000
	portCount  = 12000
)

// choosePort returns the port of the last run if it is free, or else another.
func (d serverDir) choosePort(ctx context.Context) (int, error) {
	if saved, err := os.ReadFile(d.path("port")); err == nil {
		if port, err := strconv.Atoi(string(saved)); err == nil && portIsFree(ctx, port) {
			return port, nil
		}
	}
	for range 100 {
		if port := lowestPort + rand.N(portCount); portIsFree(ctx, port) {
			return port, os.WriteFile(d.path("port"), []byte(strconv.Itoa(port)), 0o600)
		}
	}
	return 0, errors.New("found no free port on " + loopback)
}

func portIsFree(ctx context.Context, port int) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address(port))
	return err == nil && listener.Close() == nil
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
