package link

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// passedOn is the startup parameter by which a gateway marks a link that it passes to another.
const passedOn = "shardhelm.passed_on"

// Fingerprint returns what a gateway registers of its certificate, so that the others can recognize it.
func Fingerprint(config *tls.Config) []byte {
	if config == nil {
		return []byte{}
	}
	sum := sha256.Sum256(config.Certificates[0].Certificate[0])
	return sum[:]
}

// peer returns where another gateway has registered its link listener. What came encrypted is passed on encrypted.
func (l *Listener) peer(ctx context.Context, id int32, encrypted bool) (cluster.Endpoint, error) {
	registered, known := l.Maps.Peer(ctx, id)
	if !known {
		return cluster.Endpoint{}, errors.New("it is not registered")
	}
	endpoint := cluster.Endpoint{Network: "tcp", Address: registered.LinkAddress}
	if encrypted {
		endpoint.TLS = &tls.Config{
			InsecureSkipVerify: true, //nolint:gosec // the certificate must be the registered one, whoever has signed it
			VerifyConnection: func(state tls.ConnectionState) error {
				if sum := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(sum[:], registered.Certificate) {
					return errors.New("its certificate is not the one that it has registered")
				}
				return nil
			},
		}
	}
	return endpoint, nil
}

// passToOwner joins a link to the gateway of its client, which asks for the password.
func (l *Listener) passToOwner(ctx context.Context, conn *wire.Conn, startup *pgproto3.StartupMessage, owner int32) error {
	peer, err := l.dialOwner(ctx, startup, owner, conn.Encrypted())
	if err != nil {
		return wire.Fatalf(pgerrcode.SQLClientUnableToEstablishSQLConnection, "this link belongs to another gateway, which cannot be reached: %s", pgerr.Describe(err))
	}
	defer peer.Close()
	startup.Parameters[passedOn] = "on"
	peer.Send(startup)
	if err := errors.Join(peer.Flush(), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	return pipe(l.Draining, conn, peer)
}

func (l *Listener) dialOwner(ctx context.Context, startup *pgproto3.StartupMessage, owner int32, encrypted bool) (*wire.Conn, error) {
	if startup.Parameters[passedOn] != "" {
		return nil, errors.New("its --advertise address leads to another gateway")
	}
	endpoint, err := l.peer(ctx, owner, encrypted)
	if err != nil {
		return nil, err
	}
	peer, _, err := wire.Dial(ctx, endpoint)
	if err != nil {
		return nil, fmt.Errorf("check its --advertise: %w", err)
	}
	return peer, nil
}

// CancelElsewhere passes a client's cancel request to every other gateway, since its key does not say which has the client.
// No gateway has the ID 0, which marks such a request.
func (l *Listener) CancelElsewhere(ctx context.Context, request *pgproto3.CancelRequest) {
	passed := &pgproto3.CancelRequest{SecretKey: append(binary.BigEndian.AppendUint32(nil, request.ProcessID), request.SecretKey...)}
	running, _ := l.Cluster.Queries.ListGateways(ctx) // a cancel request has no answer
	var passing sync.WaitGroup
	for _, other := range running {
		if endpoint, err := l.peer(ctx, other.ID, len(other.Certificate) > 0); err == nil && other.ID != l.Gateway {
			passing.Go(func() { _ = wire.Cancel(ctx, passed, endpoint) })
		}
	}
	passing.Wait()
}
