package clustermap

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

func sampleCatalog() *Catalog {
	c := &Catalog{
		functions: map[string][]queries.ListFunctionTraitsRow{}, plainRelations: map[string]bool{"t": true, "locked": true}, lockedByCode: map[string]bool{"locked": true},
	}
	for _, f := range []queries.ListFunctionTraitsRow{
		{Schema: "pg_catalog", Name: "lower", Immutable: true, Shared: true},
		{Schema: "other", Name: "lower", Immutable: true},
		{Schema: "pg_catalog", Name: "to_char", Shared: true},
		{Schema: "pg_catalog", Name: "table_to_xml", Shared: true},
		{Schema: "pg_catalog", Name: "random", Volatile: true, Shared: true},
		{Schema: "public", Name: "nextval", Volatile: true},
	} {
		c.functions[f.Name] = append(c.functions[f.Name], f)
	}
	return c
}

func TestDoesOnlyWhatItSays(t *testing.T) {
	for sql, want := range map[string]bool{
		"WITH w AS (SELECT lower('a'), random()) SELECT FROM w, t": true,
		"SELECT nextval('s')": false, "SELECT unknown()": false, "SELECT FROM t, unknown": false,
	} {
		if sampleCatalog().DoesOnlyWhatItSays(script.ReadRequests(sql)[0]) != want {
			t.Errorf("for %s it is not %t", sql, want)
		}
	}
}

func TestLockOn(t *testing.T) {
	for sql, want := range map[string][2]script.LockStrength{
		"UPDATE t SET n = 1":                                {script.ForNoKeyUpdate, ""},
		"UPDATE locked SET n = 1":                           {script.ForNoKeyUpdate, script.ForNoKeyUpdate},
		"SELECT nextval('s')":                               {script.ForNoKeyUpdate, ""},
		"SELECT FROM t, locked FOR KEY SHARE":               {script.ForKeyShare, script.ForKeyShare},
		"SELECT FROM t FOR /* */ UPDATE":                    {},
		"DELETE FROM t":                                     {},
		"SELECT unknown()":                                  {},
		"SELECT nextval('SELECT FROM t for update')":        {},
		"DO 'BEGIN PERFORM FROM t FOR UPDATE; END'":         {},
		"UPDATE t SET v = 'for update'":                     {script.ForNoKeyUpdate, ""},
		"WITH d AS (DELETE FROM locked) UPDATE t SET n = 1": {script.ForNoKeyUpdate, ""},
		"FETCH c": {},
	} {
		c, r := sampleCatalog(), script.ReadRequests(sql)[0]
		if got := [2]script.LockStrength{c.LockOn(r, "t"), c.LockOn(r, "locked")}; got != want {
			t.Errorf("%s locks %q, want %q", sql, got, want)
		}
	}
}

func TestRunsOnWorkers(t *testing.T) {
	for name, want := range map[sqltext.Name][2]bool{
		{Name: "lower"}: {true, false}, {Schema: "pg_catalog", Name: "lower"}: {true, true}, {Name: "to_char"}: {true, true},
		{Name: "table_to_xml"}: {}, {Name: "unknown"}: {}, {Schema: "public", Name: "random"}: {},
	} {
		usual, wider := Scope{sampleCatalog(), []string{"pg_catalog", "public"}}, Scope{sampleCatalog(), []string{"pg_catalog", "other"}}
		if got := [2]bool{usual.RunsOnWorkers(name), wider.RunsOnWorkers(name)}; got != want {
			t.Errorf("%s runs on workers: %v, want %v", name, got, want)
		}
	}
}
