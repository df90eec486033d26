package backup

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// RestorePointKind is the kind of the job that makes a restore point.
const RestorePointKind = "restore point"

// checkLimit is how long a node has to answer while a restore point is planned.
const checkLimit = 5 * time.Second

// validName is what can stand in postgresql.conf as it is.
var validName = regexp.MustCompile(`^[A-Za-z0-9_.:+-]([A-Za-z0-9_.:+ -]{0,61}[A-Za-z0-9_.:+-])?$`)

// Service plans and starts restore points.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kind of job.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	runner.Register(jobs.Kind{Name: RestorePointKind, Open: openRestorePoint})
	return &Service{cluster: c, runner: runner}
}

// RestorePoint asks for a restore point on every node.
type RestorePoint struct {
	Name  string          `json:"name"`
	Locks lockwait.Policy `json:"locks"`
}

// Plan says whether every node can take the restore point.
func (s *Service) Plan(ctx context.Context, r RestorePoint) (verdict.Summary, error) {
	plan := verdict.NewSummary("Make restore point " + r.Name)
	if !validName.MatchString(r.Name) {
		plan.Problems = append(plan.Problems, verdict.Problemf("bad_name", "A name is 1 to 63 letters, digits, spaces and the characters _ . : + -").At("name"))
		return plan, nil
	}
	if err := plan.Absorb(refuseUsedName(ctx, s.cluster.Queries, plan.Title)); err != nil {
		return plan, err
	}
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return plan, err
	}
	for _, node := range nodes {
		plan.Problems = append(plan.Problems, s.checkNode(ctx, node)...)
	}
	plan.Sayf("Writes to distributed and reference tables pause for a moment, in which every node marks its WAL with the name %s.", r.Name)
	return plan, nil
}

func refuseUsedName(ctx context.Context, q *queries.Queries, title string) error {
	used, err := q.HasJobTitled(ctx, queries.HasJobTitledParams{Kind: RestorePointKind, Title: title})
	if used {
		return verdict.Problemf("name_taken", "That name has been used. A recovery stops at the first point that has it, so choose another.").At("name").Err()
	}
	return err
}

func (s *Service) checkNode(ctx context.Context, node cluster.Node) []verdict.Problem {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	switch allowed, err := cluster.Query(ctx, s.cluster, node, func(q *queries.Queries) (bool, error) { return q.CanMakeRestorePoint(ctx) }); {
	case err != nil:
		return []verdict.Problem{verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err))}
	case !allowed:
		return []verdict.Problem{verdict.Problemf("privilege", "Role %s may not make restore points on %s. Only a superuser can allow that, "+
			"so on a managed service use \"shardhelm export\" instead.", node.Role(), node).WithAdminFix(ddl.AllowRestorePoints(node.Role()) + ";")}
	}
	return nil
}

// Start queues the job that makes a restore point.
func (s *Service) Start(ctx context.Context, r RestorePoint, by jobs.Requester) (int64, error) {
	plan, err := s.Plan(ctx, r)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[RestorePoint]{
		Kind: RestorePointKind, Title: plan.Title, By: by, Spec: r,
		// These keep the set of nodes, and of routers, as it is.
		Shared: []string{jobs.CopiesClaim, jobs.RoutingClaim},
		Record: func(tx pgx.Tx, _ *RestorePoint) error { return refuseUsedName(ctx, queries.New(tx), plan.Title) },
	})
}

// pointCheckpoint is saved only once some node may have the point.
type pointCheckpoint struct {
	// Timeline is the coordinator's, and is set once every worker has the point.
	Timeline string `json:"timeline"`
	Began    bool   `json:"began"`
	Done     bool   `json:"done"`
}

func openRestorePoint(_ context.Context, run *jobs.Run) (jobs.Work, error) {
	request, err := jobs.Spec[RestorePoint](run)
	return jobs.Work{
		Phases: []jobs.Phase{{Name: "mark", Run: func(ctx context.Context) error { return request.run(ctx, run) }}},
		Committed: func(context.Context) (bool, error) {
			saved, err := jobs.Checkpoint[pointCheckpoint](run)
			return saved.Done, err
		},
	}, err
}

func (r RestorePoint) run(ctx context.Context, run *jobs.Run) error {
	saved, err := jobs.Checkpoint[pointCheckpoint](run)
	if err != nil || saved.Done {
		return err
	}
	if saved.Began {
		return r.resume(ctx, run, saved)
	}
	nodes, err := run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	wanted := make([]jobs.ConnRequest, len(nodes))
	for i, node := range nodes {
		wanted[i].Node = node
	}
	conns, err := run.ConnectAll(ctx, wanted...)
	if err != nil {
		return err
	}
	defer cluster.ReleaseAll(ctx, conns...)
	barrier := Barrier{Cluster: run.Cluster, Conns: conns, Locks: r.Locks, Waiting: func(reason string) { run.SetActivity("%s", reason) }}
	if err := barrier.Hold(ctx, func(ctx context.Context) error { return r.mark(ctx, run, conns) }); err != nil {
		return err
	}
	return jobs.Save(ctx, run, pointCheckpoint{Began: true, Done: true})
}

// mark leaves the coordinator for last, so that a cluster which is recovered to the point finds this job all but done.
func (r RestorePoint) mark(ctx context.Context, run *jobs.Run, conns []*cluster.Conn) error {
	mark := func(conn *cluster.Conn) error {
		point, err := conn.Q.MakeRestorePoint(ctx, r.Name)
		if err == nil {
			run.Note("%s has the point at %s, in WAL file %s", conn.Node, point.Position, point.WALFile)
		}
		return conn.Node.Wrap(err)
	}
	timeline, err := conns[0].Q.GetTimeline(ctx)
	if err != nil {
		return conns[0].Node.Wrap(err)
	}
	if err := jobs.Save(ctx, run, pointCheckpoint{Began: true}); err != nil {
		return err
	}
	if err := cluster.OnEach(conns[1:], mark); err != nil {
		return err
	}
	if err := jobs.Save(ctx, run, pointCheckpoint{Began: true, Timeline: timeline}); err != nil {
		return err
	}
	return mark(conns[0])
}

// resume never marks again, since a recovery would stop at the first mark on some nodes and at the second on others.
func (r RestorePoint) resume(ctx context.Context, run *jobs.Run, saved pointCheckpoint) error {
	timeline, err := run.Cluster.Queries.GetTimeline(ctx)
	if err != nil {
		return run.Cluster.Coordinator().Wrap(err)
	}
	if saved.Timeline == "" || timeline == saved.Timeline {
		return fmt.Errorf("it was interrupted, so not every node may have the point %s. Do not recover to it, and make another under a new name", r.Name)
	}
	run.Note("The coordinator is on a new timeline, as it is after a recovery to this point. If it has failed over instead, make another point")
	return nil
}
