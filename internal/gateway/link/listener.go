// Package link takes the connections that the coordinator's postgres_fdw opens. It hands a client's link to that client's
// transaction, or to the gateway that has it, and joins any other link to its worker.
package link

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// gatewayMark follows the part of a link's application_name that a real server shows. So a token stays secret when
// a link goes straight to a worker, or to a foreign server of the application's own.
var gatewayMark = strings.Repeat(" ", sqltext.MaxIdentBytes) + "gateway "

// NewToken returns the secret by which the links of one client find its gateway, and there its transaction. It
// also returns the value of postgres_fdw.application_name that makes them carry it.
func NewToken(gateway int32) (token, linkName string) {
	token = fmt.Sprintf("%d %s", gateway, rand.Text())
	return token, topology.LinkSessionPrefix + "%p" + gatewayMark + token
}

// tokenIn returns the token in an application_name, and the gateway that it names.
func tokenIn(application string) (token string, gateway int32, found bool) {
	_, token, found = strings.Cut(application, gatewayMark)
	number, _, _ := strings.Cut(token, " ")
	id, err := strconv.ParseInt(number, 10, 32)
	return token, int32(id), found && err == nil
}

// Listener serves links.
type Listener struct {
	*remote.Workers
	// Gateway is this gateway's ID. Its links get it as their process ID, so that a cancel request finds its way back.
	Gateway int32
	TLS     *tls.Config
	// Find returns the transaction of the client that has a token, or nil.
	Find func(token string) *remote.Transaction
	// CancelDirect is given a client's cancel request that has arrived at another gateway.
	CancelDirect func(*pgproto3.CancelRequest) bool
	// Draining ends when the gateway is asked to stop.
	Draining context.Context

	// cancels holds a func(context.Context) for each link, by its secret key.
	cancels   sync.Map
	verifiers verifiers
}

// Serve serves one connection until it ends.
func (l *Listener) Serve(ctx context.Context, raw net.Conn) error {
	opening, conn, err := wire.Accept(ctx, raw, l.TLS)
	defer conn.Close()
	switch {
	case err != nil:
	case opening.Cancel != nil:
		return l.cancel(ctx, opening.Cancel, conn.Encrypted())
	default:
		err = l.serveLink(ctx, conn, opening.Startup)
	}
	conn.Goodbye(err)
	return err
}

func (l *Listener) serveLink(ctx context.Context, conn *wire.Conn, startup *pgproto3.StartupMessage) error {
	application := startup.Parameters["application_name"]
	token, owner, isToken := tokenIn(application)
	if isToken && owner != l.Gateway {
		return l.passToOwner(ctx, conn, startup, owner)
	}
	link, err := l.signIn(ctx, conn, startup)
	if err != nil {
		return err
	}
	if !isToken {
		return l.pipeToWorker(ctx, conn, link.Node.ID, application)
	}
	t := l.Find(token)
	if t == nil {
		return wire.Fatalf(pgerrcode.SQLServerRejectedEstablishmentOfSQLConnection, "the gateway has no client for this link")
	}
	attached := t.Attach(link.Node.ID)
	// postgres_fdw asks only whether the server is older than any that Shardhelm supports.
	parameters := map[string]string{
		"server_version": strconv.Itoa(cluster.OldestVersion), "client_encoding": l.Maps.Current().Encoding,
		"standard_conforming_strings": "on", "integer_datetimes": "on",
	}
	forget, err := l.ready(conn, parameters, func(context.Context) { attached.Cancel() })
	defer forget()
	if err != nil {
		return err
	}
	return attached.Serve(conn)
}

// pipeToWorker gives a link that belongs to no gateway's client a connection of its own, as it would have without a gateway.
func (l *Listener) pipeToWorker(ctx context.Context, conn *wire.Conn, id topology.NodeID, application string) error {
	bare, _, err := l.Maps.Connect(ctx, id, map[string]string{"application_name": application, "client_encoding": l.Maps.Current().Encoding})
	if err != nil {
		return wire.Fatalf(pgerrcode.SQLClientUnableToEstablishSQLConnection, "the gateway could not connect to %s", pgerr.Describe(err))
	}
	worker, endpoint, key := pool.Frame(bare)
	defer worker.Close()
	forget, err := l.ready(conn, bare.ParameterStatuses, func(ctx context.Context) { _ = wire.Cancel(ctx, &key, endpoint) }) // nobody can be told
	defer forget()
	if err != nil {
		return err
	}
	return pipe(l.Draining, conn, worker)
}

// ready ends a link's start, and has cancel called for each cancel request until forget is called.
func (l *Listener) ready(conn *wire.Conn, parameters map[string]string, cancel func(context.Context)) (forget func(), err error) {
	secret := make([]byte, keyBytes)
	for taken := true; taken; {
		_, _ = rand.Read(secret) // never fails
		_, taken = l.cancels.LoadOrStore(binary.BigEndian.Uint32(secret), cancel)
	}
	forget = func() { l.cancels.Delete(binary.BigEndian.Uint32(secret)) }
	for name, value := range parameters {
		conn.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	conn.Send(&pgproto3.BackendKeyData{ProcessID: uint32(l.Gateway), SecretKey: secret}, &pgproto3.ReadyForQuery{TxStatus: wire.Idle})
	if err := conn.Flush(); err != nil {
		return forget, err
	}
	return forget, conn.SetDeadline(time.Time{})
}

// keyBytes is the length of a cancel key in protocol 3.0. A gateway that passes a request on makes its key longer, so that it is passed on once.
const keyBytes = 4

func (l *Listener) cancel(ctx context.Context, request *pgproto3.CancelRequest, encrypted bool) error {
	owner := int32(request.ProcessID)
	if owner == 0 && len(request.SecretKey) > keyBytes {
		l.CancelDirect(&pgproto3.CancelRequest{ProcessID: binary.BigEndian.Uint32(request.SecretKey), SecretKey: request.SecretKey[keyBytes:]})
		return nil
	}
	if owner == l.Gateway {
		stored, _ := l.cancels.Load(binary.BigEndian.Uint32(request.SecretKey))
		if cancel, found := stored.(func(context.Context)); found {
			cancel(ctx)
		}
		return nil
	}
	if len(request.SecretKey) != keyBytes {
		return nil
	}
	endpoint, err := l.peer(ctx, owner, encrypted)
	if err != nil {
		return err
	}
	request.SecretKey = append(request.SecretKey, 0)
	return wire.Cancel(ctx, request, endpoint)
}

// workerOf returns the link that a startup packet asks for, with the role that it names and that role's password.
func (l *Listener) workerOf(ctx context.Context, startup *pgproto3.StartupMessage) (cluster.Link, bool) {
	worker, named := topology.ParseLinkServer(startup.Parameters["database"])
	role := startup.Parameters["user"]
	if !named || role != l.Cluster.LinkRole(worker) && role != l.Cluster.InterimLinkRole(worker) {
		return cluster.Link{}, false
	}
	link, known := l.Maps.Link(ctx, worker)
	link.Role, link.Password = role, l.Maps.Password(ctx, worker, role)
	return link, known
}
