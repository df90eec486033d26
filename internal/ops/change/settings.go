package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

var (
	// semanticSettings affect the value of an expression, so lanes always take the coordinator's values.
	semanticSettings = []string{
		"TimeZone", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "lc_monetary", "xmloption", "array_nulls",
		"default_text_search_config",
	}
	// resourceSettings keep each worker's own values, unless the script sets them.
	resourceSettings = []string{"statement_timeout", "work_mem", "maintenance_work_mem", "max_parallel_maintenance_workers"}
	// jobSettings belong to the job: its lock policy, its transactions and its connection.
	jobSettings = []string{
		"lock_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout", "transaction_timeout", "client_encoding",
		"application_name", "synchronous_commit", "transaction", "session characteristics", "transaction_isolation",
	}
)

const noRole = "none"

// IsCustomSetting reports whether a setting is an application's or an extension's own, which an expression on a shard may read.
func IsCustomSetting(name string) bool {
	prefix, _, qualified := strings.Cut(name, ".")
	return qualified && prefix != "shardhelm" && prefix != "postgres_fdw"
}

// settings is what a script has done to its session.
type settings struct {
	// role is taken only around the script's own local statements: it has no rights on templates or metadata.
	role string
	// named holds the resourceSettings and the custom settings that the script has set.
	named []string
	// constraints is the latest SET CONSTRAINTS ALL.
	constraints string
	temporary   map[string]bool
	// current caches the environment. It is nil until that is needed.
	current *environment
}

// environment is the settings under which a worker runs its part of a statement.
type environment struct {
	path          []string
	names, values []string
	constraints   string
}

// statements returns what applies the environment, to a transaction or to a session.
func (e *environment) statements(local bool) []string {
	calls := make([]string, len(e.names))
	for i, name := range e.names {
		calls[i] = fmt.Sprintf("pg_catalog.set_config(%s, %s, %t)", sqltext.Literal(name), sqltext.Literal(e.values[i]), local)
	}
	statements := []string{"SELECT " + strings.Join(calls, ", ")}
	if e.constraints != "" && local {
		statements = append(statements, e.constraints)
	}
	return statements
}

// repeatedBy reports whether applying another environment after this one would change nothing.
func (e *environment) repeatedBy(other *environment) bool {
	return e.constraints == "" && other.constraints == "" && slices.Equal(e.names, other.names) && slices.Equal(e.values, other.values)
}

func (s *session) environment(ctx context.Context) (*environment, error) {
	if s.settings.current != nil {
		return s.settings.current, nil
	}
	env := &environment{names: slices.Concat(semanticSettings, s.settings.named), constraints: s.settings.constraints}
	err := s.asScriptRole(ctx, func() (err error) {
		if env.path, err = s.q.CurrentSchemas(ctx); err == nil {
			env.values, err = s.q.ReadSettings(ctx, env.names)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the session's settings: %w", err)
	}
	env.names, env.values = append(env.names, "search_path"), append(env.values, sqltext.Idents(env.path))
	s.settings.current = env
	return env, nil
}

// asScriptRole runs work as the role that the script has set.
func (s *session) asScriptRole(ctx context.Context, work func() error) error {
	if s.settings.role == "" {
		return work()
	}
	if err := s.q.SetLocal(ctx, queries.SetLocalParams{Name: "role", Value: s.settings.role}); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return s.q.SetLocal(ctx, queries.SetLocalParams{Name: "role", Value: noRole})
}

func (op *operation) set(ctx context.Context, setting script.Setting) error {
	switch name := setting.Name; {
	case slices.Contains(jobSettings, name), name == AcceptSetting:
		op.out.place, op.out.note = Nowhere, "The job keeps its own value of this setting."
		return nil
	case strings.HasPrefix(name, "shardhelm."), name == "session_authorization", name == "session_replication_role",
		name == "standard_conforming_strings" && slices.Contains([]string{"off", "false", "no"}, strings.ToLower(setting.Value)):
		return refusef("setting", "a script cannot set %s.", name)
	case slices.Contains(resourceSettings, name), IsCustomSetting(name):
		op.settings.named = appendNew(op.settings.named, name)
	}
	op.out.rehearsed = true
	if err := op.send(ctx, op.Render(script.Substitution{})); err != nil {
		return err
	}
	op.clearCaches()
	if setting.Name != "role" {
		return nil
	}
	role, err := op.q.ReadSettings(ctx, []string{"role"})
	if err != nil {
		return err
	}
	if op.settings.role = role[0]; role[0] == noRole {
		op.settings.role = ""
	}
	if err := op.checkClientRole(ctx); err != nil {
		return err
	}
	// The role is reset for the whole session. Otherwise the script's role would return, and run the console's COMMIT PREPARED.
	return op.exec(ctx, "SET role = "+noRole)
}

// forgetSettings makes a rehearsal's session what the next file will find.
func (s *session) forgetSettings(ctx context.Context) error {
	s.settings, s.cursors = settings{temporary: map[string]bool{}}, cursors{}
	s.clearCaches()
	return s.exec(ctx, append([]string{"RESET ALL"}, rehearsalSettings...)...)
}

// replay repeats the settings that a file's statements before an index made, and that still hold there.
func (s *session) replay(ctx context.Context, f file, before int) error {
	s.label = f.label
	for st := range f.script.Settings(before) {
		if _, err := s.apply(ctx, st); err != nil {
			return err
		}
	}
	return nil
}

func (op *operation) setConstraints(ctx context.Context, cmd script.SetConstraints) error {
	mode := " IMMEDIATE"
	if cmd.Deferred {
		mode = " DEFERRED"
	}
	if len(cmd.Names) == 0 {
		op.settings.constraints, op.settings.current = op.String(), nil
		return op.exec(ctx, op.String())
	}
	env, err := op.environment(ctx)
	if err != nil {
		return err
	}
	for _, name := range cmd.Names {
		templates := op.templateOIDs(op.tables.Where(func(t topology.Table) bool {
			return !t.Reference() && (t.Name.Schema == name.Schema || name.Schema == "" && slices.Contains(env.path, t.Name.Schema))
		}))
		having, err := op.q.ListConstrainedRelations(ctx, queries.ListConstrainedRelationsParams{Name: name.Name, Oids: templates})
		if err != nil {
			return fmt.Errorf("look up constraint %s: %w", name, err)
		}
		if len(having) == 0 && !op.rehearsal {
			if err := op.exec(ctx, "SET CONSTRAINTS "+name.String()+mode); err != nil {
				return err
			}
		}
		for _, t := range op.withTemplates(having) {
			if err := op.markChanged(ctx, t); err != nil {
				return err
			}
			op.onShards(t, func(index int) []string {
				return []string{"SET CONSTRAINTS " + ddl.Shard(t, index).Sibling(name.Name).String() + mode}
			})
		}
	}
	return nil
}
