package link

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// scramIterations is PostgreSQL's default.
const scramIterations = 4096

// verifiers holds what SCRAM needs of each link's password, which takes milliseconds to derive.
type verifiers struct {
	mu       sync.Mutex
	byWorker map[topology.NodeID]verifier
}

type verifier struct {
	password    string
	credentials scram.StoredCredentials
}

func (v *verifiers) of(link cluster.Link) (scram.StoredCredentials, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if known, found := v.byWorker[link.Node.ID]; found && known.password == link.Password {
		return known.credentials, nil
	}
	client, err := scram.SHA256.NewClient(link.Role, link.Password, "")
	if err != nil {
		return scram.StoredCredentials{}, err
	}
	credentials, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: rand.Text(), Iters: scramIterations})
	if err == nil {
		if v.byWorker == nil {
			v.byWorker = map[topology.NodeID]verifier{}
		}
		v.byWorker[link.Node.ID] = verifier{link.Password, credentials}
	}
	return credentials, err
}

// signIn demands the password of the link that a startup packet names.
func (l *Listener) signIn(ctx context.Context, conn *wire.Conn, startup *pgproto3.StartupMessage) (cluster.Link, error) {
	link, known := l.workerOf(ctx, startup)
	if !known || link.Password == "" {
		return link, wire.Fatalf(pgerrcode.InvalidAuthorizationSpecification, "this address takes only the links of the gateway's own coordinator").
			WithHint("Applications connect to the gateway's --listen address.")
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 {
		conn.Send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30})
	}
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) { return l.verifiers.of(link) })
	if err != nil {
		return link, err
	}
	conversation := server.NewConversation()
	refusal := wire.Fatalf(pgerrcode.InvalidPassword, "password authentication failed for user %q", link.Role)

	var first pgproto3.SASLInitialResponse
	if err := conn.Ask(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{wire.SCRAM}}, &first); err != nil {
		return link, err
	}
	challenge, err := conversation.Step(string(first.Data))
	if err != nil {
		return link, refusal
	}
	var proof pgproto3.SASLResponse
	if err := conn.Ask(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)}, &proof); err != nil {
		return link, err
	}
	signature, err := conversation.Step(string(proof.Data))
	if err != nil || !conversation.Valid() {
		return link, refusal
	}
	conn.Send(&pgproto3.AuthenticationSASLFinal{Data: []byte(signature)}, &pgproto3.AuthenticationOk{})
	return link, nil
}
