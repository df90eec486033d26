package change

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

func TestAnEnvironmentBecomesSQL(t *testing.T) {
	const deferred = "SET CONSTRAINTS ALL DEFERRED"
	env := &environment{names: []string{"TimeZone", "search_path"}, values: []string{"UTC", `"it's"`}, constraints: deferred}
	const local = `SELECT pg_catalog.set_config('TimeZone', 'UTC', true), pg_catalog.set_config('search_path', '"it''s"', true)`
	forSession, policy := strings.ReplaceAll(local, "true", "false"), lockwait.Policy{Timeout: 2 * time.Second}
	for _, test := range []struct{ got, want []string }{
		{env.statements(true), []string{local, deferred}},
		{standalone{settings: env}.preamble(policy), []string{forSession}},
		{standalone{settings: env, blocking: true}.preamble(policy), []string{forSession, "SET lock_timeout = 2000"}},
		{standalone{}.preamble(policy), nil},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
	if env.repeatedBy(env) {
		t.Error("SET CONSTRAINTS must be sent again")
	}
}

func TestSettingsThatAScriptCannotChange(t *testing.T) {
	for sql, refused := range map[string]bool{
		"SET lock_timeout = 0":                             false,
		"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE":     false,
		"SELECT set_config('application_name', 'x', true)": false,
		"SET shardhelm.copies = off":                       true,
		"SET SESSION AUTHORIZATION app":                    true,
		"SET session_replication_role = replica":           true,
		"SET standard_conforming_strings = OFF":            true,
	} {
		op := new(session).operation(mustParse(t, sql).Statement(0))
		setting, _ := op.Command.(script.Setting)
		if err := op.set(t.Context(), setting); (err != nil) != refused || !refused && op.out.place != Nowhere {
			t.Errorf("%s: got %v on %s", sql, err, op.out.place)
		}
	}
}
