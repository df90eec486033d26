package readiness

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// setTimeouts bounds each statement. Outside its rehearsal a survey opens no transaction, so it holds no lock for longer than one statement.
const setTimeouts = "SET lock_timeout = '1s'; SET statement_timeout = '20s'"

// survey holds what has been read and found while one request is checked.
type survey struct {
	Request
	cluster *cluster.Cluster
	conn    *cluster.Conn
	server  queries.DescribeServerRow
	nodes   cluster.Nodes
	known   topology.Tables
	// members holds those of the request's tables that could be read.
	members     []*member
	foreignKeys []*foreignKey
	objects     []sharedobj.Object
	// failing says of some fixes why they would fail.
	failing map[string]string
	report  Report
}

// member is a table of the request with its definition.
type member struct {
	Member
	// family holds the table and its partitions.
	family ddl.Family
	// dependents holds what is bound to each table of a sharded member's family, by its OID.
	dependents map[uint32]catalog.Dependents
	// keyType is empty unless the key is usable.
	keyType shardkey.Type
}

func (m *member) root() catalog.Table { return m.family[0].Def }

// definitions yields each table of the members' families, with the member that it belongs to.
func definitions(members ...*member) iter.Seq2[*member, catalog.Table] {
	return func(yield func(*member, catalog.Table) bool) {
		for _, m := range members {
			for _, t := range m.family {
				if !yield(m, t.Def) {
					return
				}
			}
		}
	}
}

// ordinaryTables leaves out partitioned tables and, unlike Family.Leaves, foreign partitions, which are refused.
func ordinaryTables(family ddl.Family) ddl.Family {
	return family.Where(func(m ddl.Member) bool { return m.Def.Kind == catalog.Ordinary })
}

func runSteps(ctx context.Context, c *cluster.Cluster, r Request, steps []step) (Report, error) {
	s := &survey{Request: r, cluster: c, failing: map[string]string{}, report: Report{
		Verdict: verdict.New(), Capacity: []capacity.Check{}, Links: []capacity.Check{},
	}}
	if s.checkLimits(); len(s.report.Problems) > 0 {
		return s.report, nil
	}
	var err error
	if s.conn, err = c.Connect(ctx, c.Coordinator(), cluster.Session{Name: "shardhelm readiness"}); err != nil {
		return Report{}, err
	}
	defer s.conn.Release(ctx)
	for _, run := range slices.Concat([]step{(*survey).readCluster}, steps) {
		if err = run(s, ctx); err != nil {
			break
		}
	}
	if pgerr.HasCode(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected) {
		err = s.reportLockHolders(ctx)
	}
	if pgerr.Code(err) != "" && !pgerr.IsUnreachable(err) && ctx.Err() == nil {
		s.refuse(verdict.Problemf(rehearsal.CodeRejected, "The tables cannot be examined, so the report is not complete: %s.", pgerr.Describe(err)))
		err = nil
	}
	noteLosses(s.report.Problems)
	s.markFailingFixes()
	s.report.Fixes = strings.Join(allFixes(s.report.Problems), "\n\n")
	if err != nil {
		return s.report, fmt.Errorf("check the tables: %w", c.Coordinator().Wrap(err))
	}
	return s.report, nil
}

func (s *survey) checkLimits() {
	if len(s.Members) == 0 {
		s.refuse(verdict.Problemf("no_table", "Name a table to distribute.").At("table"))
	}
	if len(s.Members) > MaxMembers {
		s.refuse(verdict.Problemf("too_many_tables", "One job takes at most %d tables, not %d.", MaxMembers, len(s.Members)).At("table"))
	}
	if s.Shards < 0 || s.Shards > MaxShards {
		s.refuse(verdict.Problemf("shard_count", "The number of shards must be from 1 to %d, not %d.", MaxShards, s.Shards).At("shards"))
	}
}

func (s *survey) readCluster(ctx context.Context) (err error) {
	if err := s.conn.Run(ctx, setTimeouts); err != nil {
		return err
	}
	if s.server, err = s.conn.Q.DescribeServer(ctx); err != nil {
		return err
	}
	if s.known, err = topology.LoadTables(ctx, s.conn.Q); err != nil {
		return err
	}
	s.nodes, err = s.cluster.Nodes(ctx)
	return err
}

// reportLockHolders adds a problem that names the sessions whose locks kept the survey from reading a table.
func (s *survey) reportLockHolders(ctx context.Context) error {
	oids := []uint32{}
	for _, m := range s.Members {
		if oid, _, err := catalog.Find(ctx, s.conn.Q, m.Name); err == nil {
			oids = append(oids, oid)
		}
	}
	lockers, err := s.conn.Q.ListExclusiveLockers(ctx, oids)
	sentences := []string{"A table or a view is locked, so the report is not complete."}
	for _, l := range lockers {
		who, does := fmt.Sprintf("Session %d (role %s, application %q)", l.PID, l.Role, l.Application), "holds"
		if l.PID == 0 {
			who = "A prepared transaction"
		}
		if !l.Granted {
			does = "waits for"
		}
		sentences = append(sentences, fmt.Sprintf("%s %s an exclusive lock on %s.", who, does, l.Relation))
	}
	s.refuse(verdict.Problemf(transfer.CodeLocked, "%s Check again once it has let go.", strings.Join(sentences, " ")))
	return err
}

// refuse adds those problems that the report does not have yet.
func (s *survey) refuse(problems ...verdict.Problem) {
	for _, p := range problems {
		if !slices.Contains(s.report.Problems, p) {
			s.report.Problems = append(s.report.Problems, p)
		}
	}
}

func (s *survey) warn(code, format string, args ...any) {
	s.report.Hazards = append(s.report.Hazards, verdict.Hazard{Code: code, Message: fmt.Sprintf(format, args...)})
}

// sharded returns the members that are not reference tables.
func (s *survey) sharded() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), (*member).Reference)
}

// references returns the members that are to become reference tables.
func (s *survey) references() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !m.Reference() })
}

// memberOf returns the member that a table is, or is a partition of, or nil.
func (s *survey) memberOf(name sqltext.Name) *member {
	for _, m := range s.members {
		if slices.Contains(m.family.Names(), name) {
			return m
		}
	}
	return nil
}

// exists reports whether a query finds a row. If the query is not permitted or times out, it assumes that there is one.
func (s *survey) exists(ctx context.Context, query string) (found bool, err error) {
	err = s.conn.QueryRow(ctx, "SELECT "+ownQuery+" EXISTS ("+query+")").Scan(&found)
	if isUnreadable(ctx, err) {
		return true, nil
	}
	return found, err
}

// isUnreadable reports whether reading rows failed because of a missing privilege, a timeout, or a function in an index that does not work in
// this session. The rehearsal reports the last.
func isUnreadable(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (pgerrcode.IsSyntaxErrororAccessRuleViolation(pgerr.Code(err)) ||
		pgerr.HasCode(err, pgerrcode.InvalidSchemaName, pgerrcode.QueryCanceled))
}
