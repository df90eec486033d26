package readiness

import (
	"context"
	"errors"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// readMembers reads the definition of every member that is a table of the application.
func (s *survey) readMembers(ctx context.Context) error {
	for i, asked := range s.Members {
		if slices.ContainsFunc(s.Members[:i], func(m Member) bool { return m.Name == asked.Name }) {
			s.refuse(verdict.Problemf("duplicate_table", "%s is named twice.", asked.Name).At(asked.field()))
			continue
		}
		m, err := s.readMember(ctx, asked)
		if errors.Is(err, verdict.ErrNotFound) {
			err = verdict.Problemf("unknown_table", "There is no table %s.", asked.Name).At(asked.field()).Err()
		}
		if err == nil {
			s.members, s.report.Tables = append(s.members, m), append(s.report.Tables, m.family...)
		} else if err := s.report.Absorb(err); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) readMember(ctx context.Context, asked Member) (*member, error) {
	oid, kind, err := catalog.Find(ctx, s.conn.Q, asked.Name)
	if err != nil {
		return nil, err
	}
	if err := s.checkEligible(asked, kind); err != nil {
		return nil, err
	}
	defs, err := catalog.ReadFamily(ctx, s.conn.Q, oid)
	if err != nil {
		return nil, err
	}
	m := &member{Member: asked, dependents: map[uint32]catalog.Dependents{}}
	if !m.Reference() {
		for _, t := range defs {
			if m.dependents[t.OID], err = catalog.ReadDependents(ctx, s.conn.Q, t.OID); err != nil {
				return nil, err
			}
		}
		m.keyType, err = rules.KeyTypeOf(defs[0], m.Key, s.server.Encoding)
	}
	m.setFamily(defs, len(s.report.Tables))
	return m, s.report.Absorb(err)
}

// setFamily makes the member's family from its definitions, with IDs that follow those of the earlier tables of the report.
func (m *member) setFamily(defs []catalog.Table, earlier int) {
	ids := map[uint32]int32{}
	for i, def := range defs {
		ids[def.OID] = -int32(earlier + i + 1)
		t := topology.Table{
			ID: ids[def.OID], ParentID: ids[def.ParentOID], Name: def.Name, Partitioned: def.Kind == catalog.Partitioned, Key: m.Key, KeyType: m.keyType,
		}
		if !m.Reference() {
			t.GroupID = -1
		}
		m.family = append(m.family, ddl.Member{Table: t, Def: def})
	}
}

// checkEligible refuses a relation that is distributed already, or is no table of the application.
func (s *survey) checkEligible(asked Member, kind string) error {
	name := asked.Name
	known, isKnown := s.known.Find(name)
	var p verdict.Problem
	switch {
	case isKnown && known.Active() && known.Reference():
		p = verdict.Problemf("already_distributed", "%s is a reference table already.", name)
	case isKnown && known.Active():
		p = verdict.Problemf("already_distributed", "%s is distributed already, by %s.", name, sqltext.Ident(known.Key))
	case isKnown && known.JobID != s.Job:
		p = inProgress(known.JobID, name)
	case ddl.IsHiddenSchema(name.Schema) || name.Schema == "pg_catalog" || name.Schema == "information_schema":
		p = verdict.Problemf("system_table", "%s is not one of the application's tables.", name)
	case kind == catalog.PlainView || kind == catalog.MaterializedView:
		p = verdict.Problemf("not_a_table", "%s is a view. Distribute the tables that it reads.", name)
	case kind != catalog.Ordinary && kind != catalog.Partitioned:
		p = verdict.Problemf("not_a_table", "%s is not an ordinary or a partitioned table.", name)
	default:
		return nil
	}
	return p.At(asked.field()).Err()
}

// checkQueuedJobs refuses a table that a queued job is going to distribute.
func (s *survey) checkQueuedJobs(ctx context.Context) error {
	for _, m := range s.members {
		queued, err := s.conn.Q.FindConflictingJobs(ctx, queries.FindConflictingJobsParams{Kind: Kind, Claims: []string{jobs.TableClaim(m.Name)}})
		if err != nil {
			return err
		}
		if len(queued) > 0 && queued[0] != s.Job {
			s.refuse(inProgress(queued[0], m.Name).At(m.field()))
		}
	}
	return nil
}

func inProgress(job int64, name sqltext.Name) verdict.Problem {
	return verdict.Problemf("job_in_progress", "Job %d is distributing %s already. Wait for it or cancel it.", job, name)
}

// checkEmpty finds out whether all tables are empty, in which case the job copies nothing.
func (s *survey) checkEmpty(ctx context.Context) error {
	if s.Manual || len(s.members) == 0 {
		return nil
	}
	for _, leaf := range ordinaryTables(s.report.Tables) {
		if !leaf.Def.Logged {
			return nil // it may be another session's temporary table, which cannot be read
		}
		if found, err := s.exists(ctx, "SELECT FROM ONLY "+leaf.Name.String()); err != nil || found {
			return err
		}
	}
	s.report.Empty = true
	return nil
}
