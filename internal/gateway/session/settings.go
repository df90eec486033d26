package session

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// settingsLast is how long settings are trusted. A trigger or a reload of the server's configuration changes them unseen.
const settingsLast = time.Second

// freshness says whether something that was read from the client's session still holds.
type freshness struct {
	// readAt is zero once a statement may have changed it.
	readAt time.Time
	// changedInTransaction says that the end of the transaction, or of a savepoint, may change it back.
	changedInTransaction bool
}

func (f *freshness) fresh() bool { return time.Since(f.readAt) < settingsLast }

func (f *freshness) noteChange() { f.readAt, f.changedInTransaction = time.Time{}, true }

func (f *freshness) noteRollback() {
	if f.changedInTransaction {
		f.readAt = time.Time{}
	}
}

// noteEnd is told whether the next transaction has already begun, with the characteristics of the last.
func (f *freshness) noteEnd(chained bool) {
	f.noteRollback()
	f.changedInTransaction = f.changedInTransaction && chained
}

// settings are those of the client's settings that links must follow, and that the coordinator does not report by itself.
type settings struct {
	freshness
	// repeatable says that the isolation level is above READ COMMITTED.
	repeatable  bool
	lockTimeout string
}

// ask sends queries about the session and awaits their answers. Outside a transaction it leaves none behind,
// since VACUUM, and a procedure that commits, must be the first statement of theirs.
func (s *Session) ask(queries ...string) (answers []*reply, err error) {
	first := s.status == wire.Idle && !s.started && !s.untold.direct
	for _, sql := range queries {
		answers = append(answers, s.call(sql, arguments{}))
	}
	if first {
		s.sendSync()
	}
	return answers, s.drain()
}

// refreshSettings reads the settings again if they may have changed. It uses SHOW, which takes no snapshot.
func (s *Session) refreshSettings() error {
	if s.status == wire.InFailed || s.settings.fresh() {
		return nil
	}
	answers, err := s.ask("SHOW transaction_isolation", "SHOW lock_timeout", "SHOW "+linkNameSetting)
	if err != nil {
		return err
	}
	if answers[2].text() != s.linkName {
		return refuseToken().Ending()
	}
	isolation := answers[0].text()
	s.settings.repeatable, s.settings.lockTimeout, s.settings.readAt = !strings.HasPrefix(isolation, "read "), answers[1].text(), time.Now()
	s.workers.Follow(remote.Settings{
		Repeatable: s.settings.repeatable, Serializable: isolation == "serializable",
		Links: pool.NewEnvironment(nil, map[string]string{"lock_timeout": s.settings.lockTimeout}),
	})
	return nil
}

// directSettings is all that a direct statement takes from the client's session. Anything that could change it makes it stale.
type directSettings struct {
	freshness
	direct.Context
	// keyAt is when the context was read, however stale it is now.
	keyAt time.Time
	// reason says why the session's statements are all routed.
	reason           string
	readOnly         bool
	statementTimeout time.Duration
}

// sessionState is the answer of shardhelm_gateway.describe_session.
type sessionState struct {
	Role      string            `json:"role"`
	Path      []string          `json:"path"`
	Temporary []string          `json:"temporary"`
	Settings  map[string]string `json:"settings"`
}

var describeSession = fmt.Sprintf("SELECT shardhelm_gateway.describe_session(pg_catalog.current_schemas(true), '{%s}'), shardhelm_gateway.describe_links(false)",
	strings.Join(append([]string{"transaction_read_only", "statement_timeout", "transaction_timeout", "session_replication_role", linkNameSetting}, pool.Followed[1:]...), ","))

func isTemporary(schema string) bool { return strings.HasPrefix(schema, "pg_temp_") }

func (s *Session) refreshDirectSettings() error {
	if err := s.refreshSettings(); err != nil || s.direct.fresh() {
		return err
	}
	answers, err := s.ask(describeSession)
	if err != nil {
		return err
	}
	var state sessionState
	var open links
	if err := errors.Join(scanJSON(s, answers[0], 0, &state), scanJSON(s, answers[0], 1, &open)); err != nil {
		return err
	}
	values, d := state.Settings, &s.direct
	if values["timezone_abbreviations"] == "Default" {
		delete(values, "timezone_abbreviations") // setting it reads a file
	}
	temporaryAt := slices.IndexFunc(state.Path, isTemporary)
	d.Path = slices.DeleteFunc(state.Path, isTemporary)
	d.Environment = pool.NewEnvironment(d.Path, values)
	// Sessions that have had a temporary table, and have none now, plan as those that never had one.
	if len(state.Temporary) == 0 {
		temporaryAt = -1
	}
	d.Key, d.keyAt = unique.Make(fmt.Sprintf("%q %q %d %q", state.Role, state.Temporary, temporaryAt, d.Environment[:])), time.Now()
	d.readAt, d.readOnly, d.statementTimeout, d.reason = time.Now(), values["transaction_read_only"] == "on", parseTimeout(values["statement_timeout"]), ""
	switch {
	case !open.On:
		d.reason = "The gateway is switched off."
	case values[linkNameSetting] != s.linkName || s.hasOtherLink(open):
		d.reason = "Its transaction has reached a worker without the gateway."
	case values["client_encoding"] != "UTF8":
		d.reason = "Its client_encoding is not UTF8."
	case s.server.Maps.Current().Encoding != "UTF8" && !isASCII(sqltext.Idents(d.Path)):
		d.reason = "Its search_path has characters outside ASCII, in a database that is not in UTF-8."
	case values["session_replication_role"] != "origin":
		d.reason = "Its session_replication_role is not origin."
	case parseTimeout(values["transaction_timeout"]) > 0:
		d.reason = "It has a transaction_timeout, which only the coordinator can apply."
	}
	return nil
}

// parseTimeout reads a setting as PostgreSQL shows it.
func parseTimeout(shown string) time.Duration {
	if days, err := strconv.Atoi(strings.TrimSuffix(shown, "d")); err == nil {
		return time.Duration(days) * 24 * time.Hour
	}
	timeout, _ := time.ParseDuration(strings.TrimSuffix(shown, "in")) // a server that lacks the setting shows nothing
	return timeout
}
