package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/migration"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// pendingJob is a query string that must run as a job.
type pendingJob struct {
	migration.Request
	// settings holds those of the session that the job needs, and all that its transaction may have set.
	settings map[string]string
	// joins says that it points a local table's foreign key at a distributed table.
	joins bool
}

// findJob returns nil unless a query string has DDL that concerns the workers. It refuses such DDL from any but a migration role.
func (s *Session) findJob(query string, requests []*script.Request) (*pendingJob, error) {
	var definitions []script.Statement
	var changesPath bool
	for _, r := range requests {
		_, sets := r.Settings["search_path"]
		if changesPath = changesPath || sets; r.ChangesCatalog && !r.Unparsed {
			if st, err := script.ParseStatement(r.SQL, 1); err == nil {
				definitions = append(definitions, st)
			}
		}
	}
	names := migration.Names(definitions)
	if len(names) == 0 || s.status == wire.InFailed {
		return nil, nil
	}
	kinds, err := s.kindsOf(names, changesPath)
	if err != nil {
		return nil, err
	}
	concerns := func(uses ...migration.Use) int {
		return slices.IndexFunc(names, func(n migration.Name) bool {
			return slices.Contains(uses, n.Use) && (kinds[n] == "distributed" || kinds[n] != "" && n.Use != migration.Refers)
		})
	}
	needed := concerns(migration.Defines, migration.Refers, migration.Redefines)
	if needed < 0 && concerns(migration.Adorns) < 0 {
		return nil, nil
	}
	job, err := s.describeJob(query, requests)
	switch {
	case err != nil:
		return nil, err
	case job.settings["transaction_read_only"] == "on", job.By == "" && needed < 0:
		return nil, nil // the coordinator refuses the one, and runs the other
	case job.By == "":
		return nil, s.refuse(migration.NotAdmitted(job.Client.Role, names[needed].Name))
	case s.parameters["client_encoding"] != "UTF8" && !isASCII(query):
		return nil, s.refuse(notSupported(&script.RefusalError{
			Message: "a change that concerns the workers can have characters outside ASCII only in UTF-8", Hint: "Set client_encoding to UTF8.",
		}))
	}
	job.joins = concerns(migration.Refers) >= 0 && concerns(migration.Defines) < 0
	return job, s.checkTemporaryNames(query)
}

// checkTemporaryNames refuses a query string that may name one of the session's temporary objects. A job runs in another session,
// where the same name could mean a permanent one.
func (s *Session) checkTemporaryNames(query string) error {
	answers, err := s.ask("SELECT pg_catalog.to_json(ARRAY(SELECT relname FROM pg_catalog.pg_class WHERE relnamespace = pg_catalog.pg_my_temp_schema() " +
		"UNION SELECT typname FROM pg_catalog.pg_type WHERE typnamespace = pg_catalog.pg_my_temp_schema()))")
	if err != nil {
		return err
	}
	var temporary []string
	if err := scanJSON(s, answers[0], 0, &temporary); err != nil {
		return err
	}
	if refusal := migration.NamesTemporary(query, temporary); refusal != nil {
		return s.refuse(refusal)
	}
	return nil
}

// kindsOf says of each name whether the workers have it: as "distributed", "reference" or "shared".
func (s *Session) kindsOf(names []migration.Name, inAnySchema bool) (map[migration.Name]string, error) {
	lookups := make([]string, len(names))
	for i, n := range names {
		relation, schemas, bare := "pg_catalog.to_regclass("+sqltext.Literal(n.String())+")", "pg_catalog.current_schemas(false)", sqltext.Literal(n.Name.Name)
		if n.Schema != "" {
			schemas = "ARRAY[" + sqltext.Literal(n.Schema) + "]::pg_catalog.name[]"
		} else if inAnySchema {
			relation, schemas = "NULL", "NULL"
		}
		if lookups[i] = fmt.Sprintf("shardhelm_gateway.kind_of(%s, %s, %s)", relation, schemas, bare); n.Use == migration.Redefines {
			lookups[i] = "CASE WHEN shardhelm_gateway.is_shared(" + bare + ") THEN 'shared' END"
		}
	}
	answers, err := s.ask("SELECT pg_catalog.to_json(ARRAY[" + strings.Join(lookups, ", ") + "])")
	if err != nil {
		return nil, err
	}
	var found []string
	err = scanJSON(s, answers[0], 0, &found)
	kinds := map[migration.Name]string{}
	for i, kind := range found {
		kinds[names[i]] = kind
	}
	return kinds, err
}

// describeJob reads the session's roles and settings. By is empty unless one of the roles is a migration role.
func (s *Session) describeJob(query string, requests []*script.Request) (*pendingJob, error) {
	wanted := slices.Concat(change.ClientSettings, s.namedSettings, migration.SettingsRead(query),
		[]string{change.AcceptSetting, "role", "session_authorization", "lock_timeout", "statement_timeout", "transaction_read_only", "transaction_isolation"})
	for i, name := range wanted {
		wanted[i] = sqltext.Literal(name)
	}
	answers, err := s.ask("SELECT pg_catalog.json_object_agg(name, pg_catalog.current_setting(name, true)) FROM (SELECT name FROM pg_catalog.pg_settings " +
		"WHERE source = 'session' UNION SELECT pg_catalog.unnest(ARRAY[" + strings.Join(wanted, ", ") + "])) AS named WHERE pg_catalog.current_setting(name, true) IS NOT NULL")
	if err != nil {
		return nil, err
	}
	job := &pendingJob{Request: migration.Request{Query: query, Client: change.Client{Jobs: s.joinedBy}}}
	if err := scanJSON(s, answers[0], 0, &job.settings); err != nil {
		return nil, err
	}
	login, accepted := job.settings["session_authorization"], job.settings[change.AcceptSetting]
	if job.Client.Role = job.settings["role"]; job.Client.Role == "none" {
		job.Client.Role = login
	}
	for _, role := range []string{job.Client.Role, login} {
		if s.server.Migrations.Admits(role) {
			job.By = role
		}
	}
	for _, name := range slices.Sorted(maps.Keys(job.settings)) {
		if slices.Contains(change.ClientSettings, name) || change.IsCustomSetting(name) {
			job.Client.Settings = append(job.Client.Settings, change.Setting{Name: name, Value: job.settings[name]})
		}
	}
	job.Accept = strings.FieldsFunc(strings.ToLower(migration.Accepted(requests, accepted)), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	job.LockTimeout = parseTimeout(job.settings["lock_timeout"])
	return job, nil
}

// showKeys makes a migration role's query of the catalog find the keys of distributed tables.
func (s *Session) showKeys(st *statement, from source) error {
	parsed, err := script.ParseStatement(st.SQL, 1)
	if err != nil {
		return nil //nolint:nilerr // it runs as it is
	}
	if st.rewritten.SQL = parsed.WithKeyCatalogs("shardhelm_gateway"); st.rewritten.SQL == "" || !from.prepared {
		return nil
	}
	described := s.send(wire.Describe, &pgproto3.Describe{ObjectType: wire.OfStatement, Name: from.name})
	err = s.drain()
	st.arguments.types = described.parameterTypes
	return err
}
