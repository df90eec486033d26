package workers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// linkTuning is what makes postgres_fdw fast enough to carry an application.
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
		return conn.Run(ctx,
			"CREATE EXTENSION IF NOT EXISTS postgres_fdw SCHEMA shardhelm",
			dropLink(w.node.ID),
			"CREATE SERVER "+server+" FOREIGN DATA WRAPPER postgres_fdw "+cluster.ServerOptions("", append(options, linkTuning...)),
			// One mapping for all: with one per user, a view or a SECURITY DEFINER
			// function would open a second remote transaction and miss its caller's writes.
			"CREATE USER MAPPING FOR PUBLIC SERVER "+server+" "+cluster.ServerOptions("", credentials),
			"CREATE FOREIGN TABLE "+topology.LinkProbe(w.node.ID).String()+" (cluster_id text, node_id integer) SERVER "+server+
				" OPTIONS (schema_name 'shardhelm', table_name 'identity')",
			fmt.Sprintf("CREATE FOREIGN TABLE shardhelm.copy_link_%d (rel text, former text, latter text) SERVER %s "+
				"OPTIONS (schema_name 'shardhelm', table_name 'copy_changes')", w.node.ID, server),
		)
	})
}

func dropLink(id topology.NodeID) string {
	return "DROP SERVER IF EXISTS " + topology.LinkServer(id) + " CASCADE"
}

func (w worker) createLinkRole(ctx context.Context, conn *cluster.Conn, password string) error {
	role := w.run.Cluster.LinkRole(w.node.ID)
	verifier, err := scramVerifier(password)
	if err != nil {
		return err
	}
	exists, err := conn.Q.RoleExists(ctx, role)
	if err != nil {
		return err
	}
	verb := "CREATE"
	if exists {
		verb = "ALTER"
	}
	return conn.Run(ctx,
		verb+" ROLE "+role+" LOGIN PASSWORD "+sqltext.Literal(verifier),
		// As a member, the console can see what the links' sessions are doing.
		"GRANT "+role+" TO SESSION_USER",
		"GRANT CONNECT ON DATABASE "+sqltext.Ident(conn.Config().Database)+" TO "+role,
		"GRANT USAGE ON SCHEMA shardhelm TO "+role,
		"GRANT SELECT ON shardhelm.identity TO "+role,
		"GRANT "+linkPrivilege(w.node)+" TO "+role,
	)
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
		err = conn.Run(ctx, "RESET ROLE",
			"ALTER USER MAPPING FOR PUBLIC SERVER "+topology.LinkServer(w.node.ID)+" OPTIONS (ADD password_required 'false')")
		if err != nil {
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

// readThroughLink reads as the application will: postgres_fdw is more lenient with a superuser.
func (w worker) readThroughLink(ctx context.Context, conn *cluster.Conn, superuser bool) error {
	conn.MarkNotReusable() // by the link that it opens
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

// linkPrivilege is what a link may do on a node, other than use shards.
func linkPrivilege(node cluster.Node) string {
	if node.ID == topology.CoordinatorID {
		return "INSERT, SELECT ON shardhelm.draws"
	}
	return "INSERT ON shardhelm.copy_changes"
}
