package workers

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
)

// linkTuning holds the options that make postgres_fdw fast enough for an application's queries.
var linkTuning = []string{
	"batch_size=500",
	"fetch_size=1000",
	"async_capable=true",
	"parallel_commit=true",
	"connect_timeout=5",
	"application_name=" + topology.LinkSessionPrefix + "%p",
}

// createLink gives the link a new password each time, so that only the user mapping ever holds it.
func (w worker) createLink(ctx context.Context) error {
	w.run.SetActivity("Creating the link to %s.", w.node)
	password := rand.Text()
	if err := w.run.On(ctx, w.node, func(conn *cluster.Conn) error { return w.createLinkRole(ctx, conn, password) }); err != nil {
		return err
	}
	options, err := w.node.LinkOptions()
	if err != nil {
		return err
	}
	server := topology.LinkServer(w.node.ID)
	credentials := []string{"user=" + w.run.Cluster.LinkRole(w.node.ID), "password=" + password}
	return w.run.On(ctx, w.run.Cluster.Coordinator(), func(conn *cluster.Conn) error {
		return conn.Run(ctx, slices.Concat(
			[]string{ddl.InstallWrapper, ddl.DropLink(server)}, ddl.CreateLink(server, append(options, linkTuning...), credentials),
			[]string{ddl.CreateLinkProbe(w.node.ID), ddl.CreateCopyLink(w.node.ID)})...)
	})
}

func (w worker) createLinkRole(ctx context.Context, conn *cluster.Conn, password string) error {
	role := w.run.Cluster.LinkRole(w.node.ID)
	verifier, err := scramVerifier(password)
	if err != nil {
		return err
	}
	exists, err := conn.Q.RoleExists(ctx, role)
	if err != nil {
		return fmt.Errorf("look for the link's role: %w", err)
	}
	return conn.Run(ctx, ddl.CreateLinkRole(w.node.ID, conn.Config().Database, role, verifier, exists)...)
}

// probeWorkerLink probes the link as it goes straight to the worker, which it must be able to whenever the gateway is switched off.
// With the gateway on, it then probes the link through that.
func (w worker) probeWorkerLink(ctx context.Context) error {
	c := w.run.Cluster
	if err := w.probeLink(ctx); err != nil {
		return err
	}
	if err := c.Transact(ctx, func(tx pgx.Tx) error { return routing.FollowSwitch(ctx, tx, w.node) }); err != nil {
		return err
	}
	gateway, err := c.Queries.GetGatewayLinkAddress(ctx)
	if err != nil || gateway == "" {
		return err
	}
	if err := w.run.On(ctx, c.Coordinator(), func(conn *cluster.Conn) error { return w.readThroughLink(ctx, conn, false) }); err != nil {
		return fmt.Errorf("the coordinator's server cannot reach %s through the gateway at %s. The error was on the %w", w.node, gateway, err)
	}
	return nil
}

func (w worker) probeLink(ctx context.Context) error {
	w.run.SetActivity("Reading from %s through the link.", w.node)
	err := w.run.On(ctx, w.run.Cluster.Coordinator(), func(conn *cluster.Conn) error {
		server, err := conn.Q.DescribeServer(ctx)
		if err != nil {
			return err
		}
		err = w.readThroughLink(ctx, conn, server.Superuser)
		if !server.Superuser || !asksNoPassword(err) {
			return err
		}
		w.run.Note("%s asks for no password, so the link is allowed to sign in without one", w.node)
		if err := conn.Run(ctx, "RESET ROLE", ddl.AlterUserMapping(topology.LinkServer(w.node.ID), "ADD", "password_required=false")); err != nil {
			return err
		}
		return w.readThroughLink(ctx, conn, true)
	})
	switch {
	case err == nil:
		return nil
	case asksNoPassword(err):
		return fmt.Errorf("%s lets the link in without a password, which postgres_fdw allows only to superusers. "+
			"Make its pg_hba.conf ask the coordinator's address for scram-sha-256", w.node)
	}
	return fmt.Errorf("the coordinator's server cannot use its link to %s. Check the link address, and that the worker's "+
		"pg_hba.conf admits all roles from the coordinator's address. The error was on the %w", w.node, err)
}

// readThroughLink reads the worker's identity as an ordinary role, since postgres_fdw lets a superuser do what the application may not.
func (w worker) readThroughLink(ctx context.Context, conn *cluster.Conn, superuser bool) error {
	conn.MarkNotReusable() // The session keeps the remote connection that it opens.
	if superuser {
		if err := conn.Run(ctx, "SET ROLE pg_read_all_data"); err != nil {
			return err
		}
	}
	var reached cluster.Identity
	err := conn.QueryRow(ctx, "SELECT cluster_id, node_id FROM "+topology.LinkProbe(w.node.ID).String()).Scan(&reached.Cluster, &reached.Node)
	if err == nil && reached != w.identity() {
		return errors.New("the link leads to another database")
	}
	return err
}

func asksNoPassword(err error) bool {
	return pgerr.HasCode(err, pgerrcode.ProhibitedSQLStatementAttemptedSQLRoutineException)
}

// scramVerifier returns an ASCII password as PostgreSQL stores it (RFC 5803),
// so that the password itself cannot reach the worker's log.
func scramVerifier(password string) (string, error) {
	const iterations = 4096
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // never fails
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	sign := func(message string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(message))
		return mac.Sum(nil)
	}
	storedKey := sha256.Sum256(sign("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(storedKey[:]), encode(sign("Server Key"))), nil
}
