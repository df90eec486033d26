package workers

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const checkTimeout = 15 * time.Second

// A name appears in URLs and in metrics as it is.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Request asks for a database to become a worker.
type Request struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// LinkAddress is the host:port at which the coordinator's server reaches the
	// worker, where that differs from the one in URL.
	LinkAddress string `json:"link_address"`
	Routing     bool   `json:"routing"`
}

// candidate is what the checks know of a database that is to become a worker.
type candidate struct {
	cluster             *cluster.Cluster
	nodes               cluster.Nodes
	coordinator, worker queries.DescribeServerRow
	// hasSchema says that the database has a schema shardhelm, and identity is the node recorded there, if it can be read.
	hasSchema bool
	identity  *cluster.Identity
}

// Plan lists everything that keeps a database from becoming a worker. It changes nothing.
func (s *Service) Plan(ctx context.Context, request Request) (plan verdict.Summary, err error) {
	plan = verdict.NewSummary("Add " + request.Name)
	if plan.Verdict, err = s.check(ctx, request); err != nil || len(plan.Problems) > 0 {
		return plan, err
	}
	node, err := s.cluster.Candidate(request.Name, request.URL, "")
	plan.Sayf("%s becomes the worker %s. It gets Shardhelm's schema, a link from the coordinator, and a copy of each reference table.", node.Address(), node)
	if options := node.ConsoleOptions(); len(options) > 0 {
		plan.Sayf("The link has a role and a password of its own, so it does not use the URL's %s.", strings.Join(options, " or "))
	}
	if request.Routing {
		plan.Sayf(startsRouting, node)
	}
	return plan, err
}

func (s *Service) check(ctx context.Context, request Request) (verdict.Verdict, error) {
	v := verdict.New()
	nodes, err := s.cluster.AllNodes(ctx)
	if err != nil {
		return v, err
	}
	found := candidate{cluster: s.cluster, nodes: nodes}
	if found.coordinator, err = s.cluster.Queries.DescribeServer(ctx); err != nil {
		return v, fmt.Errorf("read the coordinator's settings: %w", err)
	}
	node, _ := s.cluster.Candidate(request.Name, request.URL, request.LinkAddress) // inspect refuses a URL that cannot be read
	v.Problems = slices.Concat(v.Problems, checkFields(request, nodes), links.CheckOptions(node))
	if err := v.Absorb(checkWrapper(ctx, s.cluster.Queries, found.coordinator, "the coordinator")); err != nil {
		return v, err
	}
	if err := found.inspect(ctx, request); err != nil {
		err = v.Absorb(err)
		return v, err
	}
	v.Problems = append(v.Problems, slices.Concat(
		checkIdentity(found), checkVersion(found), rules.CheckLocale(found.coordinator, found.worker, "the worker"), checkSettings(found), checkPrivileges(found))...)
	if len(v.Problems) > 0 {
		return v, nil
	}
	err = v.Absorb(checkTables(ctx, s.cluster, node))
	if err == nil && len(v.Problems) == 0 && request.Routing {
		err = v.Absorb(s.checkRouting(ctx, node))
	}
	return v, err
}

func checkFields(request Request, nodes cluster.Nodes) []verdict.Problem {
	var problems []verdict.Problem
	if !validName.MatchString(request.Name) {
		problems = append(problems, verdict.Problemf("bad_name",
			"A name is 1 to 63 letters, digits, dots, dashes and underscores, and starts with a letter or digit.").At("name"))
	} else if slices.ContainsFunc(nodes, func(n cluster.Node) bool { return n.Name == request.Name }) {
		problems = append(problems, nameTaken(request.Name))
	}
	return problems
}

func nameTaken(name string) verdict.Problem {
	return verdict.Problemf("name_taken", "There is already a node named %s.", name).At("name")
}

// inspect connects to the candidate and reads its settings. Every error is a refusal.
func (s *candidate) inspect(ctx context.Context, request Request) error {
	if request.URL == "" || len(request.URL) > links.MaxURLBytes {
		return verdict.Problemf("bad_url",
			"Give the database's URL, such as postgres://user:password@host:5432/database, in at most %d bytes.", links.MaxURLBytes).At("url").Err()
	}
	node, err := s.cluster.Candidate("the database", request.URL, "")
	if err != nil {
		return verdict.Problemf("bad_url", "Cannot use it: %s.", err).At("url").Err()
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := s.read(ctx, node); err != nil {
		return links.Unreachable(request.URL, node.Wrap(err))
	}
	return nil
}

func (s *candidate) read(ctx context.Context, node cluster.Node) error {
	conn, err := node.Connect(ctx, cluster.Session{})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	if s.worker, err = conn.Q.DescribeServer(ctx); err != nil {
		return err
	}
	if s.hasSchema, err = conn.Q.SchemaExists(ctx, "shardhelm"); err != nil {
		return err
	}
	identity, found, err := cluster.ReadIdentity(ctx, conn)
	if found {
		s.identity = &identity
	}
	if pgerr.HasCode(err, pgerrcode.InsufficientPrivilege) {
		return nil
	}
	return err
}

func checkIdentity(s candidate) []verdict.Problem {
	var problem verdict.Problem
	switch {
	case !s.hasSchema:
		return nil
	case s.identity == nil:
		problem = verdict.Problemf("schema_taken", "Database %s already has a schema named shardhelm that role %s cannot use. "+
			"It may be a node of this or another cluster. Use another database.", s.worker.Database, s.worker.Role)
	case s.identity.Cluster != s.cluster.ID:
		problem = verdict.Problemf("other_cluster", "Database %s is a node of another Shardhelm cluster (%s). Remove it there first.",
			s.worker.Database, s.identity.Cluster)
	case s.identity.Node == topology.CoordinatorID:
		problem = verdict.Problemf("is_coordinator", "This database is the coordinator, which cannot be its own worker. "+
			"Another database on the same server can.")
	case hasLeft(*s.identity, s.cluster, s.nodes):
		return nil
	default:
		problem = verdict.Problemf("already_added", "This database is already in the cluster, as %s.", s.nodes.Get(s.identity.Node))
	}
	return []verdict.Problem{problem.At("url")}
}

// hasLeft recognizes a worker that was removed while it was down, and so still has Shardhelm's objects.
func hasLeft(identity cluster.Identity, c *cluster.Cluster, nodes cluster.Nodes) bool {
	return identity.Cluster == c.ID && !slices.ContainsFunc(nodes, func(n cluster.Node) bool { return n.ID == identity.Node })
}

func checkVersion(s candidate) []verdict.Problem {
	switch major := cluster.Major(s.worker.VersionNumber); {
	case major < cluster.OldestVersion || major > cluster.NewestVersion:
		return []verdict.Problem{verdict.Problemf("version", "The worker runs PostgreSQL %s, and Shardhelm supports %d to %d.",
			s.worker.Version, cluster.OldestVersion, cluster.NewestVersion)}
	case major < cluster.Major(s.coordinator.VersionNumber):
		return []verdict.Problem{verdict.Problemf("version", "The worker runs PostgreSQL %s, older than the coordinator's %s, "+
			"and could not run all that the coordinator accepts. Upgrade it.", s.worker.Version, s.coordinator.Version)}
	}
	return nil
}

func checkSettings(s candidate) []verdict.Problem {
	var problems []verdict.Problem
	if s.worker.Standby {
		problems = append(problems, verdict.Problemf("standby", "The server is a standby. Give the URL of its primary.").At("url"))
	}
	if s.worker.MaxPrepared == 0 {
		problems = append(problems, verdict.Problemf("prepared_transactions",
			"The worker has max_prepared_transactions = 0, and an atomic commit needs at least 1. Raise it and restart the server.",
		).WithAdminFix(ddl.AlterSystem("max_prepared_transactions", strconv.Itoa(cluster.DefaultMaxConnections))+";"))
	}
	return problems
}

func checkPrivileges(s candidate) []verdict.Problem {
	var problems []verdict.Problem
	role := sqltext.Ident(s.worker.Role)
	if !s.worker.CanCreateRole {
		problems = append(problems, verdict.Problemf("create_role",
			"Role %s may not create roles on the worker, and the link needs one of its own.", role,
		).WithAdminFix(ddl.AllowCreateRole(s.worker.Role)+";"))
	}
	if !s.worker.CanCreateSchema {
		problems = append(problems, verdict.Problemf("create_schema",
			"Role %s may not create schemas on the worker, and each shard needs one.", role,
		).WithAdminFix(ddl.AllowCreateSchema(s.worker.Database, s.worker.Role)+";"))
	}
	return problems
}

// checkWrapper refuses unless postgres_fdw is usable on a node, or the job can make it so.
func checkWrapper(ctx context.Context, q *queries.Queries, server queries.DescribeServerRow, node string) error {
	wrapper, err := q.DescribeWrapper(ctx)
	if err != nil || wrapper.Usable {
		return err
	}
	if wrapper.Schema != "" {
		return verdict.Problemf("postgres_fdw", "Role %s may not use postgres_fdw on %s.", server.Role, node).WithAdminFix(ddl.AllowWrapper(server.Role, false) + ";").Err()
	}
	available, err := q.WrapperIsAvailable(ctx)
	switch {
	case err != nil:
		return err
	case !available:
		return verdict.Problemf("postgres_fdw", "The server of %s lacks postgres_fdw. Install PostgreSQL's contrib package there.", node).Err()
	case !server.Superuser:
		return verdict.Problemf("postgres_fdw", "postgres_fdw is not installed in the database of %s, and role %s may not install it.",
			node, server.Role).WithAdminFix(ddl.AllowWrapper(server.Role, true) + ";").Err()
	}
	return nil
}
