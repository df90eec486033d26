package session

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// linkNameSetting gives a session's links their application_name. It needs no privilege, and one from the startup packet outlasts DISCARD ALL.
const linkNameSetting = "postgres_fdw.application_name"

func refuseToken() *wire.Error {
	return wire.Errorf(pgerrcode.CantChangeRuntimeParam, "parameter %q cannot be changed through a gateway", linkNameSetting).
		WithHint("The gateway uses it to recognize the session's connections to the workers.")
}

// open signs a client in to the coordinator, which decides who gets in.
func (srv *Server) open(ctx context.Context, client *wire.Conn, startup *pgproto3.StartupMessage) (*Session, error) {
	if err := srv.checkStartup(startup.Parameters); err != nil {
		return nil, err
	}
	coordinator, endpoint, err := srv.dial(ctx)
	if err != nil {
		return nil, wire.Fatalf(pgerrcode.CannotConnectNow, "the gateway cannot reach the coordinator: %s", pgerr.Describe(err))
	}
	s := &Session{
		server: srv, ctx: ctx, client: client, coordinator: coordinator, endpoint: endpoint, migrates: srv.Migrations.Admits(startup.Parameters["user"]),
		parameters: map[string]string{}, statements: map[string]*prepared{}, portals: map[string]*statement{},
	}
	defer context.AfterFunc(srv.Draining, coordinator.Interrupt)()
	s.token, s.linkName = srv.NewToken()
	maps.Copy(startup.Parameters, cluster.StartupParameters(map[string]string{"options": startup.Parameters["options"], linkNameSetting: s.linkName}))
	coordinator.Send(startup)
	err = coordinator.SetDeadline(time.Now().Add(wire.SignInLimit))
	if err == nil {
		err = s.signIn(startup.Parameters["user"])
	}
	if err = errors.Join(err, coordinator.SetDeadline(time.Time{}), client.SetDeadline(time.Time{})); err != nil {
		_ = coordinator.Close()
		return nil, err
	}
	s.workers = srv.NewTransaction(ctx, s.key.ProcessID)
	return s, nil
}

func (srv *Server) dial(ctx context.Context) (*wire.Conn, cluster.Endpoint, error) {
	endpoints, err := srv.Coordinator(ctx)
	if err != nil {
		return nil, cluster.Endpoint{}, err
	}
	return wire.Dial(ctx, endpoints...)
}

func (srv *Server) checkStartup(parameters map[string]string) error {
	if replication, asked := parameters["replication"]; asked && !slices.Contains([]string{"false", "off", "no", "0"}, sqltext.Fold(replication)) {
		return wire.Fatalf(pgerrcode.FeatureNotSupported, "a gateway takes no replication connections").WithHint("Connect to the node itself.")
	}
	if database := cmp.Or(parameters["database"], parameters["user"]); database != srv.Database {
		return wire.Fatalf(pgerrcode.InvalidCatalogName, "database %q is not the one that this gateway serves", database)
	}
	for name, value := range parameters {
		if sqltext.Fold(name) == linkNameSetting || name == "options" && strings.Contains(sqltext.Fold(value), linkNameSetting) {
			return refuseToken()
		}
	}
	return nil
}

// signIn passes the start of the session on, up to its first ReadyForQuery.
func (s *Session) signIn(user string) error {
	askedForPassword := false
	for {
		if err := s.coordinator.Flush(); err != nil {
			return err
		}
		h, err := s.coordinator.Next()
		if err != nil {
			return err
		}
		switch h.Type {
		case wire.Authentication:
			var asked bool
			asked, err = s.authenticate(h, user, askedForPassword)
			askedForPassword = askedForPassword || asked
		case wire.BackendKeyData:
			var key pgproto3.BackendKeyData
			err = s.coordinator.Decode(h, wire.SmallLimit, &key)
			s.key = pgproto3.CancelRequest(key)
			s.client.Send(&key)
		case wire.ErrorResponse:
			refusal, err := s.coordinator.ReadError(h)
			return cmp.Or(err, error(refusal))
		case wire.ReadyForQuery:
			return s.readStatus(h)
		default:
			err = s.relay(h)
		}
		if err != nil {
			return err
		}
	}
}

// authenticate handles one of the coordinator's authentication messages, and reports whether it asked for a password.
func (s *Session) authenticate(h wire.Header, user string, askedBefore bool) (asked bool, err error) {
	body, err := s.coordinator.Body(h, wire.SmallLimit)
	if err != nil || len(body) < 4 {
		return false, cmp.Or(err, error(wire.Violationf("the coordinator has sent an invalid authentication request")))
	}
	var question pgproto3.Message = &verbatim{wire.Authentication, body}
	switch binary.BigEndian.Uint32(body) {
	case pgproto3.AuthTypeOk:
		// The coordinator sees the gateway's address, so a rule that trusts that address would let everybody in.
		if address, isTCP := s.client.RemoteAddr().(*net.TCPAddr); !askedBefore && (!isTCP || !address.IP.IsLoopback()) {
			return false, wire.Fatalf(pgerrcode.InvalidAuthorizationSpecification, "the coordinator has asked user %q for no password, which a gateway allows only on loopback", user).
				WithHint("Make the coordinator's pg_hba.conf ask the gateway's address for scram-sha-256.")
		}
		s.client.Send(question)
		return false, nil
	case pgproto3.AuthTypeSASLFinal:
		s.client.Send(question)
		return false, nil
	case pgproto3.AuthTypeSASL:
		var offer pgproto3.AuthenticationSASL
		if err := offer.Decode(body); err != nil {
			return false, err
		}
		// A client that could bind its channel says so, which a server that has offered binding takes for a downgrade.
		if slices.Contains(offer.AuthMechanisms, wire.SCRAM+"-PLUS") && s.client.Encrypted() {
			return true, s.signInWithPassword()
		}
		offer.AuthMechanisms = slices.DeleteFunc(offer.AuthMechanisms, func(mechanism string) bool { return strings.HasSuffix(mechanism, "-PLUS") })
		question = &offer
	case pgproto3.AuthTypeCleartextPassword, pgproto3.AuthTypeMD5Password, pgproto3.AuthTypeSASLContinue:
	default:
		return false, wire.Fatalf(pgerrcode.FeatureNotSupported, "the coordinator asks for GSSAPI or SSPI, which a gateway cannot pass on")
	}
	answer := &verbatim{kind: wire.Password}
	if err := s.client.Ask(question, answer); err != nil {
		return false, err
	}
	s.coordinator.Send(answer)
	return true, nil
}

// signInWithPassword asks the client for its password inside TLS, and proves that to the coordinator.
func (s *Session) signInWithPassword() error {
	var answer pgproto3.PasswordMessage
	if err := s.client.Ask(&pgproto3.AuthenticationCleartextPassword{}, &answer); err != nil {
		return err
	}
	proof, err := scram.SHA256.NewClient("", answer.Password, "")
	if err != nil {
		// PostgreSQL takes a password that cannot be normalized as it is.
		if proof, err = scram.SHA256.NewClientUnprepped("", answer.Password, ""); err != nil {
			return err
		}
	}
	conversation := proof.WithMinIterations(1).NewConversation()
	first, err := conversation.Step("")
	if err != nil {
		return err
	}
	var challenge pgproto3.AuthenticationSASLContinue
	if err := s.askCoordinator(&pgproto3.SASLInitialResponse{AuthMechanism: wire.SCRAM, Data: []byte(first)}, &challenge); err != nil {
		return err
	}
	final, err := conversation.Step(string(challenge.Data))
	if err != nil {
		return err
	}
	var signature pgproto3.AuthenticationSASLFinal
	if err := s.askCoordinator(&pgproto3.SASLResponse{Data: []byte(final)}, &signature); err != nil {
		return err
	}
	_, err = conversation.Step(string(signature.Data))
	return err
}

func (s *Session) askCoordinator(credentials, reply pgproto3.Message) error {
	s.coordinator.Send(credentials)
	if err := s.coordinator.Flush(); err != nil {
		return err
	}
	h, err := s.coordinator.Next()
	if err != nil {
		return err
	}
	if h.Type == wire.ErrorResponse {
		refusal, err := s.coordinator.ReadError(h)
		return cmp.Or(err, error(refusal))
	}
	return s.coordinator.Decode(h, wire.SmallLimit, reply)
}

// verbatim is a message that is passed on as it is.
type verbatim struct {
	kind byte
	body []byte
}

func (m *verbatim) Decode(body []byte) error {
	m.body = body
	return nil
}

func (m *verbatim) Encode(buffer []byte) ([]byte, error) {
	return append(wire.Header{Type: m.kind, Length: len(m.body)}.Append(buffer), m.body...), nil
}
