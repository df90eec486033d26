package change

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// orders has three shards: two on worker 1, and one on worker 2.
var (
	orders = topology.Table{ID: 1, GroupID: 1, SchemaID: 1, Shards: 3, Key: "k", Name: sqltext.Name{Schema: "public", Name: "orders"}}

	orderPlacements = []topology.NodeID{1, 1, 2}
)

// effectOf stands in for a rehearsal, and goes by the beginning of the statement.
func effectOf(sql string) effect {
	starts := func(prefix string) bool { return strings.HasPrefix(sql, prefix) }
	onShards := effect{place: OnShards, txnKind: preparedTxn, tables: topology.Tables{orders}, locksPerShard: 1}
	switch {
	case starts("ALTER TABLE orders"):
		onShards.lock = lockwait.AccessExclusive
	case starts("UPDATE orders"):
		onShards.lock, onShards.scans = lockwait.RowExclusive, true
	case starts("VACUUM"):
		onShards.txnKind = noTxn
	case starts("INSERT INTO orders"):
		return effect{place: ThroughRouters, txnKind: unpreparedTxn}
	case starts("ALTER TYPE"):
		return effect{place: OnWorkers, txnKind: preparedTxn}
	default:
		return effect{place: OnCoordinator}
	}
	return onShards
}

func mustParse(t *testing.T, text string) script.Script {
	t.Helper()
	parsed, err := script.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// cutScript returns a script's steps, each statement's effect, and the text of any refusals.
func cutScript(t *testing.T, text string) (steps []step, effects []effect, refusals string) {
	t.Helper()
	parsed := mustParse(t, text)
	s := &session{workers: []topology.NodeID{1, 2}, groups: map[int32]topology.Group{1: {Placements: orderPlacements}}}
	c := cutter{session: s, autocommit: parsed.Autocommit, temporary: map[string]int{}}
	for i := range parsed.Len() {
		e := effectOf(parsed.SQL(i))
		if err := c.add(parsed.Statement(i), &e); err != nil {
			refusals += err.Error()
		}
		effects = append(effects, e)
	}
	steps, err := c.finish()
	if err != nil {
		refusals += err.Error()
	}
	return steps, effects, refusals
}

const (
	alterSQL    = "ALTER TABLE orders ADD c int;\n"
	backfillSQL = "UPDATE orders SET c = 1;\n"
	routedSQL   = "INSERT INTO orders VALUES (1);\n"
	localSQL    = "CREATE TABLE local (id int);\n"
	noTxnHeader = "-- +goose NO TRANSACTION\n"
)

func TestScriptsAreCutIntoTheFewestSteps(t *testing.T) {
	for _, test := range []struct{ name, sql, want string }{
		{"empty", "", "atomic 0-0"},
		{"one transaction", localSQL + alterSQL + backfillSQL, "atomic 0-3"},
		{"COMMIT ends a step", alterSQL + "COMMIT;" + alterSQL, "atomic 0-2, atomic 2-3"},
		{"a second COMMIT adds none", alterSQL + "COMMIT; COMMIT; SET work_mem = '1GB'", "atomic 0-4"},
		{"a local statement joins a routed step", localSQL + routedSQL + localSQL, "routed 0-3"},
		{"links and lanes do not mix", alterSQL + routedSQL + alterSQL, "atomic 0-1, routed 1-2, atomic 2-3"},
		{"a statement outside a transaction", localSQL + "VACUUM orders;" + localSQL, "atomic 0-1, concurrent 1-2, atomic 2-3"},
		{"a setting joins the next step", alterSQL + "SET work_mem = '1GB'; VACUUM orders", "atomic 0-1, concurrent 1-3"},
		{"new enum values commit first", "ALTER TYPE e ADD VALUE 'a'; ALTER TYPE e ADD VALUE 'b';" + alterSQL, "atomic 0-2, atomic 2-3"},
		{"autocommit", noTxnHeader + alterSQL + alterSQL, "atomic 0-1, atomic 1-2"},
		{"BEGIN under autocommit", noTxnHeader + "BEGIN;" + alterSQL + alterSQL + "COMMIT;" + localSQL, "atomic 0-4, atomic 4-5"},
	} {
		steps, _, refusals := cutScript(t, test.sql)
		var got []string
		for _, st := range steps {
			got = append(got, fmt.Sprintf("%s %d-%d", st.Kind, st.From, st.To))
		}
		if strings.Join(got, ", ") != test.want || refusals != "" {
			t.Errorf("%s: got %q %s, want %s", test.name, got, refusals, test.want)
		}
	}
}

func TestCuttingRefusesWhatCannotSpanSteps(t *testing.T) {
	for _, test := range []struct{ sql, want string }{
		{localSQL + "BEGIN;" + alterSQL, "Line 2: this BEGIN has no COMMIT"},
		{"BEGIN; COMMIT AND CHAIN", "Line 1: this BEGIN has no COMMIT"},
		{"CREATE TEMP TABLE x (id int); COMMIT;\nSELECT * FROM x", "Line 2: temporary table x is made in an earlier step"},
		{"CREATE TEMP TABLE x (id int); SELECT * FROM x", ""},
		{"CREATE TEMP TABLE x (id int); COMMIT; SELECT * FROM public.x", ""},
		{"SET CONSTRAINTS ALL DEFERRED;\n" + alterSQL + routedSQL, "Line 1: SET CONSTRAINTS does not reach"},
		{routedSQL + "SET CONSTRAINTS ALL IMMEDIATE", "Line 2: SET CONSTRAINTS does not reach"},
		{"SET CONSTRAINTS ALL DEFERRED; COMMIT;" + routedSQL, ""},
	} {
		if _, _, got := cutScript(t, test.sql); !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", test.sql, got, test.want)
		}
	}
}

func TestAStepCountsItsLocks(t *testing.T) {
	const coordinator = topology.CoordinatorID
	for _, test := range []struct {
		sql   string
		locks topology.Counts
		heavy []int32
	}{
		{localSQL, topology.Counts{}, nil},
		{alterSQL, topology.Counts{coordinator: 4, 1: 2, 2: 1}, nil},
		{alterSQL + alterSQL, topology.Counts{coordinator: 4, 1: 4, 2: 2}, nil},
		{backfillSQL + backfillSQL, topology.Counts{coordinator: 4, 1: 2, 2: 1}, []int32{1}},
		{"VACUUM orders", topology.Counts{coordinator: 4, 1: 1, 2: 1}, nil},
		{"ALTER TYPE e RENAME TO f", topology.Counts{1: 1, 2: 1}, nil},
	} {
		if steps, _, _ := cutScript(t, test.sql); !maps.Equal(steps[0].Locks, test.locks) || !slices.Equal(steps[0].Heavy, test.heavy) {
			t.Errorf("%s: got %+v", test.sql, steps)
		}
	}
}

func TestAStatementShowsTheLockThatItsStepHolds(t *testing.T) {
	_, effects, _ := cutScript(t, alterSQL+backfillSQL+"COMMIT;"+backfillSQL)
	if effects[1].lock != lockwait.AccessExclusive || effects[3].lock != lockwait.RowExclusive {
		t.Errorf("got %s and %s", effects[1].lock, effects[3].lock)
	}
}

func TestBackfillsJoinARoutedBlock(t *testing.T) {
	for _, test := range []struct {
		sql  string
		want []int
	}{
		{"BEGIN;" + backfillSQL + routedSQL + backfillSQL + "COMMIT", []int{1, 3}},
		{backfillSQL + routedSQL + "COMMIT", nil},
		{"BEGIN;" + backfillSQL + "COMMIT", nil},
		{"BEGIN;" + alterSQL + backfillSQL + routedSQL + "COMMIT", nil},
		{"BEGIN; COMMIT AND CHAIN;" + backfillSQL + routedSQL + "COMMIT", []int{2}},
	} {
		parsed, w := mustParse(t, test.sql), routedBackfills{found: map[int]bool{}}
		for i := range parsed.Len() {
			w.add(i, parsed.Statement(i), effectOf(parsed.SQL(i)))
		}
		if got := slices.Sorted(maps.Keys(w.found)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.sql, got, test.want)
		}
	}
}

func TestCapacityIsThatOfTheMostDemandingStep(t *testing.T) {
	nodes := cluster.Nodes{{ID: topology.CoordinatorID, Name: "c"}, {ID: 1, Name: "w1"}, {ID: 2, Name: "w2"}}
	// Each need is written as connections/prepared transactions/locks.
	for _, test := range []struct {
		steps []step
		want  string
	}{
		{[]step{{Kind: Atomic}}, "c 2/0/0"},
		{[]step{{Kind: Atomic, Locks: topology.Counts{topology.CoordinatorID: 4, 2: 3}}}, "c 2/1/4, w2 1/1/3"},
		{[]step{{Kind: Concurrent, Locks: topology.Counts{1: 1}}}, "c 2/0/0, w1 1/0/1"},
		{[]step{{Kind: Atomic, Locks: topology.Counts{1: 9}}, {Kind: Concurrent, Locks: topology.Counts{1: 1, 2: 1}}}, "c 2/1/0, w1 1/1/9, w2 1/0/1"},
	} {
		var got []string
		for _, need := range capacityNeeds(nodes, test.steps...) {
			got = append(got, fmt.Sprintf("%s %d/%d/%d", need.Node.Name, need.Connections, need.Prepared, need.Locks))
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("got %q, want %s", got, test.want)
		}
	}
}
