package routing

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
	"github.com/shardhelm/shardhelm/queries"
)

// Link gives a routing worker the coordinator's links, to all nodes and to itself, and no others.
// They sign in as the same roles, so a worker's shards need no further grants. They never go through a gateway.
func Link(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn) error {
	return changeLinks(ctx, c, conn, conn.Node, func(have, want []queries.ListLinksRow) []string {
		statements := slices.Concat([]string{ddl.InstallWrapper}, relink(have, want), []string{ddl.CreateDrawLink()})
		for _, link := range want {
			id, _ := topology.ParseLinkServer(link.Server)
			statements = append(statements, ddl.CreateLinkProbe(id))
		}
		return statements
	})
}

// Follow gives the links that a routing worker has the addresses and the passwords of the coordinator's. It may run beside any job.
func Follow(ctx context.Context, c *cluster.Cluster, router cluster.Node) error {
	pool, err := c.ControlPool(ctx, router)
	if err != nil {
		return err
	}
	return router.Wrap(changeLinks(ctx, c, pool, router, func(have, want []queries.ListLinksRow) (statements []string) {
		for _, link := range diff.Match(have, want, serverOf) {
			if !link.Extra() && !link.Missing() {
				statements = append(statements, follow(*link.Have, *link.Want)...)
			}
		}
		return statements
	}))
}

type beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// changeLinks reads the coordinator's links only once it has the router's to itself, so the last to write has read the newest.
func changeLinks(ctx context.Context, c *cluster.Cluster, db beginner, router cluster.Node, change func(have, want []queries.ListLinksRow) []string) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.LockUntilCommit(ctx, "the links"); err != nil {
			return fmt.Errorf("lock the links: %w", err)
		}
		want, err := WantedLinks(ctx, c, router)
		if err != nil {
			return err
		}
		have, err := q.ListLinks(ctx)
		if err != nil {
			return fmt.Errorf("list the links of %s: %w", router, err)
		}
		return execAll(ctx, tx, change(have, want))
	})
}

func execAll(ctx context.Context, db queries.DBTX, statements []string) (err error) {
	if len(statements) > 0 {
		_, err = db.Exec(ctx, strings.Join(statements, ";\n"))
	}
	return err
}

// WantedLinks returns the links that a routing worker should have.
func WantedLinks(ctx context.Context, c *cluster.Cluster, router cluster.Node) ([]queries.ListLinksRow, error) {
	want, err := c.Queries.ListLinks(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the coordinator's links: %w", c.Coordinator().Wrap(err))
	}
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return nil, err
	}
	for l := range want {
		link := &want[l]
		if link.Options, err = withoutGateway(*link, nodes); err != nil {
			return nil, err
		}
		for i, option := range link.Options {
			if strings.HasPrefix(option, "application_name=") {
				link.Options[i] += topology.LinkOriginSeparator + router.Name
			}
		}
	}
	return want, nil
}

func serverOf(link queries.ListLinksRow) string { return link.Server }

// follow returns the statements that give a link another's address and credentials.
func follow(have, want queries.ListLinksRow) []string {
	return append(aim(have, Address(want.Options)), setOptions(ddl.AlterUserMapping, want.Server, have.Credentials, want.Credentials)...)
}

// Address returns, in order, those of a link's options that follow from its node's URL.
func Address(options []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(options)), func(option string) bool { return !cluster.FollowsURL(optionName(option)) })
}

// Credentials returns the role as which a link signs in, and its password.
func Credentials(link queries.ListLinksRow) (role, password string) {
	for _, option := range link.Credentials {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "user":
			role = value
		case "password":
			password = value
		}
	}
	return role, password
}

// relink returns the statements that turn the links that a worker has into the wanted ones.
func relink(have, want []queries.ListLinksRow) []string {
	var statements []string
	for _, link := range diff.Match(have, want, serverOf) {
		switch have, want := link.Have, link.Want; {
		case link.Extra():
			statements = append(statements, ddl.DropLink(have.Server))
		case link.Missing():
			statements = append(statements, ddl.CreateLink(want.Server, want.Options, want.Credentials)...)
		default:
			statements = slices.Concat(statements, aim(*have, want.Options),
				setOptions(ddl.AlterUserMapping, want.Server, have.Credentials, want.Credentials))
		}
	}
	return statements
}

// setOptions adds or changes the wanted "name=value" options, and leaves any others.
func setOptions(alter func(server, verb string, options ...string) string, server string, have, want []string) []string {
	var statements []string
	for _, option := range diff.Match(have, want, optionName) {
		if option.Missing() {
			statements = append(statements, alter(server, "ADD", *option.Want))
		} else if !option.Extra() && *option.Have != *option.Want {
			statements = append(statements, alter(server, "SET", *option.Want))
		}
	}
	return statements
}

func optionName(option string) string { return strings.SplitN(option, "=", 2)[0] }

// Unlink drops all links of a worker that no longer routes.
func Unlink(ctx context.Context, conn *cluster.Conn) error {
	links, err := conn.Q.ListLinks(ctx)
	if err != nil {
		return fmt.Errorf("list the links of %s: %w", conn.Node, err)
	}
	return conn.Run(ctx, relink(links, nil)...)
}

// Readdress records where a worker now answers, and points the coordinator's link there.
func Readdress(ctx context.Context, tx pgx.Tx, moved cluster.Node) error {
	if err := FollowSwitch(ctx, tx, moved); err != nil {
		return err
	}
	return moved.RecordAddress(ctx, tx)
}

// ReaddressCoordinator gives the coordinator's link to itself, which routing workers copy, the coordinator's present address.
func ReaddressCoordinator(ctx context.Context, c *cluster.Cluster) error {
	return c.Transact(ctx, func(tx pgx.Tx) error {
		if err := queries.New(tx).LockUntilCommit(ctx, "the coordinator's link"); err != nil {
			return fmt.Errorf("lock the coordinator's link: %w", err)
		}
		return AimLinks(ctx, tx, "", cluster.Nodes{c.Coordinator()})
	})
}
