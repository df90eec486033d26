package change

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// AcceptSetting holds the hazards that a gateway's client accepts. A script may set it too, to no effect.
const AcceptSetting = "shardhelm.accept"

// ClientSettings are those of a client's settings that its script runs with.
var ClientSettings = append([]string{"search_path", "default_tablespace", "default_table_access_method", "check_function_bodies"}, semanticSettings...)

// Client is the session of a gateway's client, whose query string a job runs.
type Client struct {
	// Role owns what the script creates, and must own what it changes.
	Role string `json:"role"`
	// Settings holds the value of each of ClientSettings, and of its custom settings.
	Settings []Setting `json:"settings"`
	// Jobs holds the session's earlier jobs that have made distributed tables.
	Jobs []int64 `json:"jobs,omitempty"`
}

// Setting is one of PostgreSQL's.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Result is what a client is told of a statement that has run.
type Result struct {
	Tag string `json:"tag"`
	// HadRows says that it returned rows, which the job has thrown away.
	HadRows bool `json:"had_rows,omitempty"`
}

// Results returns, by their indexes, the results of those statements of a client's job whose tags do not follow from their text.
func (s *Service) Results(ctx context.Context, id int64) (map[int]Result, error) {
	saved, err := jobs.CheckpointOf[checkpoint](ctx, s.runner, id)
	return saved.Results, err
}

// become gives the session its client's role and settings.
func (s *session) become(ctx context.Context) error {
	if s.client == nil {
		return nil
	}
	console, err := s.q.DescribeServer(ctx)
	if err != nil {
		return err
	}
	if member, err := s.q.CanSetRole(ctx, queries.CanSetRoleParams{Member: console.Role, Role: s.client.Role}); err != nil {
		return err
	} else if !member {
		return verdict.Problemf("ownership", "The console's role %s may not act as role %s, so it cannot run that role's migrations.",
			sqltext.Ident(console.Role), sqltext.Ident(s.client.Role)).WithAdminFix(joinStatements(ddl.FixOwnership(s.client.Role, console.Role, false))).Err()
	}
	s.settings.role = s.client.Role
	for _, setting := range s.client.Settings {
		// The script's statements on templates run as the console's role.
		if setting.Name == "search_path" {
			setting.Value = strings.ReplaceAll(setting.Value, `"$user"`, sqltext.Ident(s.client.Role))
		}
		if IsCustomSetting(setting.Name) {
			s.settings.named = appendNew(s.settings.named, setting.Name)
		}
		if err := s.q.SetLocal(ctx, queries.SetLocalParams(setting)); err != nil {
			return fmt.Errorf("set %s: %w", setting.Name, err)
		}
	}
	return nil
}

// checkClientRole keeps a client's SET ROLE to the roles that it could have set by itself.
func (s *session) checkClientRole(ctx context.Context) error {
	if s.client == nil {
		return nil
	}
	if s.settings.role == "" {
		s.settings.role = s.client.Role
	}
	member, err := s.q.CanSetRole(ctx, queries.CanSetRoleParams{Member: s.client.Role, Role: s.settings.role})
	if err == nil && !member {
		return rejectedf(pgerrcode.InsufficientPrivilege, "permission denied to set role %q", s.settings.role)
	}
	return err
}

// clientMay reports whether a client's role has a privilege on a table, or owns it if the privilege is empty. The console's role
// does the work on templates and shards, so PostgreSQL does not ask.
func (s *session) clientMay(ctx context.Context, r relation, privilege string) (bool, error) {
	if s.client == nil || !r.exists() || s.madeByScript(r.table) || r.managed() && r.table.Router == s.templates[r.table.ID].OID {
		return true, nil
	}
	return s.q.RoleMay(ctx, queries.RoleMayParams{Role: s.settings.role, Relation: max(r.table.Router, r.oid), Privilege: privilege})
}

// checkClientPrivileges refuses a statement on tables that a client could not alter, or refer to, by itself.
func (op *operation) checkClientPrivileges(ctx context.Context) error {
	owned := op.Targets
	switch cmd := op.Command.(type) {
	case script.CreateTable:
		owned = cmd.Parents
	case script.Definition, script.CreateTrigger, script.Query:
		return nil // these run as the client's role
	}
	for _, name := range owned {
		r, kind := op.names[name], "table"
		if r.index {
			kind = "index"
		}
		if may, err := op.clientMay(ctx, r, ""); err != nil {
			return err
		} else if !may {
			return rejectedf(pgerrcode.InsufficientPrivilege, "must be owner of %s %s", kind, name.Name)
		}
	}
	for _, name := range op.References {
		if may, err := op.clientMay(ctx, op.names[name], "REFERENCES"); err != nil {
			return err
		} else if !may {
			return rejectedf(pgerrcode.InsufficientPrivilege, "permission denied for table %s", name.Name)
		}
	}
	return nil
}

// clientOwnsAll reports whether a client owns every table that the statement names.
func (op *operation) clientOwnsAll(ctx context.Context) (bool, error) {
	for _, r := range op.names {
		if may, err := op.clientMay(ctx, r, ""); err != nil || !may {
			return false, err
		}
	}
	return true, nil
}

// CauseOf returns the error that PostgreSQL would have given for a failure of a query string, or nil if it has none.
func CauseOf(err error, query string) *jobs.Cause {
	if refusal, ok := errors.AsType[*verdict.RefusedError](err); ok {
		err = refusal.Problems[0].Cause
	}
	if _, gaveUp := errors.AsType[*lockwait.GaveUpError](err); gaveUp {
		return &jobs.Cause{Code: pgerrcode.LockNotAvailable, Message: "canceling statement due to lock timeout"}
	}
	pg, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return nil
	}
	cause := &jobs.Cause{
		Code: pg.Code, Message: script.MaskPasswords(ddl.WithoutHiddenSchemas(pg.Message)), Detail: ddl.WithoutHiddenSchemas(pg.Detail), Hint: pg.Hint,
		Table: pg.TableName, Column: pg.ColumnName, Constraint: pg.ConstraintName,
	}
	if !ddl.IsHiddenSchema(pg.SchemaName) {
		cause.Schema = pg.SchemaName
	}
	if placed, ok := errors.AsType[*statementError](err); ok && pg.Position > 0 {
		cause.Position = placed.at.In(query)
	}
	return cause
}
