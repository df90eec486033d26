package nodes

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

func readDoc(t *testing.T, name string) string {
	t.Helper()
	doc, err := os.ReadFile("../../../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(doc)
}

// documentedIn returns the block of code in a page of the manual that holds a text.
func documentedIn(t *testing.T, page, text string) string {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(readDoc(t, page), -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	t.Fatalf("no block of code holds %q", text)
	return ""
}

// psql runs a script with variables, each "name=value", and returns what it prints.
func psql(t *testing.T, url, script string, variables ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), rig.Program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", url)
	for _, variable := range variables {
		command.Args = append(command.Args, "-v", variable)
	}
	command.Stdin = strings.NewReader(script)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return strings.TrimSpace(string(output))
}

// decideAndHold lets a prepared job record its decision. The holder is next in line
// for the attempt's lock, so that the console's own recovery takes the attempt to be alive.
func decideAndHold(t *testing.T, c *rig.Cluster, prepared *rig.Trap, holder *rig.DB) {
	t.Helper()
	held := rig.Background(holder, `SELECT pg_advisory_lock(hashtextextended('shardhelm ' || regexp_replace(gid, ':\d+$', ''), 0)) FROM pg_prepared_xacts`)
	c.Coordinator.Until("SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
	decided := c.Trap(fault.AfterDecision)
	prepared.Release()
	decided.Wait()
	if err := <-held; err != nil {
		t.Fatal(err)
	}
}

func TestInDoubtTransactionsAreShownAndSettledByHand(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Process: true})
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 2)
	for _, committed := range []bool{false, true} {
		column := fmt.Sprintf("c_%t", committed)
		trap := c.Trap(fault.AfterPrepare)
		id := c.Start("/changes", "sql", "ALTER TABLE t ADD "+column+" int")
		trap.Wait()
		holder := c.Coordinator.Session()
		if committed {
			decideAndHold(t, c, trap, holder)
		}
		rig.Eventually(t, "every node's transaction, with its decision", func() bool {
			shown := map[string]bool{}
			for _, doubt := range rig.Decode[status.Recovery](c.Get("/recovery")).InDoubt {
				if doubt.Job == id && doubt.Committed == committed {
					shown[doubt.Node] = true
				}
			}
			return len(shown) == len(c.Nodes())
		})
		c.KillConsole()
		holder.Exec("SELECT pg_advisory_unlock_all()")

		for _, node := range append(c.Nodes()[1:], c.Coordinator) {
			for _, gid := range node.Rows(documentedIn(t, "operations.md", "pg_prepared_xacts")) {
				node.As(rig.ConsoleRole).Exec(psql(t, c.Coordinator.URLFor(rig.ConsoleRole), documentedIn(t, "operations.md", "commit_records"), "gid="+gid))
			}
			node.Want(fmt.Sprint(committed), "SELECT (count(*) > 0)::text FROM pg_attribute WHERE attname = $1", column)
		}
		c.NoLeftovers()
		c.StartConsole()
		c.Await(id, jobs.Succeeded)
		c.App.Want("0", "SELECT count("+column+") FROM t")
	}
}

func TestRecoveryListsLeftovers(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(rig.SmallTable)
	await := func(want string) (leftovers []status.Leftover) {
		t.Helper()
		rig.Eventually(t, "the leftovers "+want, func() bool {
			leftovers = rig.Decode[status.Recovery](c.Get("/recovery")).Leftovers
			var got []string
			for _, l := range leftovers {
				got = append(got, fmt.Sprintf("%s of %d %t", l.Kind, l.Job, l.Fix != ""))
			}
			return strings.Join(got, ", ") == want
		})
		return leftovers
	}
	id := c.StartStreaming("table", "t", "key", "k", "shards", "2")
	publication := await("publication of 2 false, replication slot of 2 false, stage schema of 2 false")[0].Name
	c.CutOver(id)

	c.Coordinator.Exec("CREATE PUBLICATION " + publication + "; CREATE PUBLICATION other; CREATE SCHEMA shardhelm_stage_99_1")
	c.Coordinator.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", publication)
	for _, leftover := range await("publication of 2 true, replication slot of 2 true, stage schema of 99 true, old table of 2 false")[:3] {
		c.Coordinator.Exec(leftover.Fix)
	}
	await("old table of 2 false")
	c.Get("/metrics").Want(http.StatusOK, `shardhelm_node_in_doubt_transactions{node="coordinator"} 0`)
}

func TestDocumentedHashVectors(t *testing.T) {
	t.Parallel()
	db := rig.NewDatabase(t)
	vectors := regexp.MustCompile("\\| `(\\w+)` \\| `(.*)` \\| `(\\w{16})` \\| (\\d+) \\| (\\d+) \\|").FindAllStringSubmatch(readDoc(t, "direct-access.md"), -1)
	if len(vectors) < 8 {
		t.Fatalf("found %d vectors, want one for each key type at least", len(vectors))
	}
	for i, v := range vectors {
		keyType, key := v[1], "$1::text::"+v[1]
		db.Exec(fmt.Sprintf("CREATE TABLE v%d (k %s) PARTITION BY HASH (k)", i, keyType))
		db.Want(v[3]+"|t|t", fmt.Sprintf("SELECT lpad(to_hex(%s), 16, '0'), satisfies_hash_partition('v%d'::regclass, 32, %s, %s), "+
			"satisfies_hash_partition('v%[2]d'::regclass, 7, %[5]s, %[4]s)", shardkey.Type(keyType).Hash(key, 0x7A5B22367996DCFD), i, v[4], key, v[5]), v[2])
	}
}

func TestStraightToTheShard(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(rig.SmallTable)
	c.Get("/tables/t?key=7").Refused("not_distributed")
	c.Distribute("t", "k", 7)
	for _, key := range []string{"seven", "", "%00", "%ff", "99999999999999999999", "1);--"} {
		c.Get("/tables/t?key=" + strings.ReplaceAll(key, ";", "%3B")).Refused("bad_key")
	}
	at := c.TableDetail("t?key=7").Located
	worker := c.Workers[0]
	if want := worker.Server.Address() + "/" + rig.Database; at.Address != want {
		t.Errorf("the shard is at %s, want %s", at.Address, want)
	}
	worker.Exec("CREATE ROLE app LOGIN PASSWORD '" + rig.Password + "'; " + at.Grants)
	direct := worker.As(rig.AppRole).Session()
	direct.Exec("SET search_path = " + at.Schema + "; INSERT INTO t VALUES (7) ON CONFLICT (k) DO UPDATE SET v = 'direct'")
	direct.Fails(pgerrcode.CheckViolation, "INSERT INTO t SELECT generate_series(2000, 2100)")
	c.App.Want("direct", "SELECT v FROM t WHERE k = 7")
}

func TestJanitorTendsRoutingWorkers(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 2)
	const analyzed = "SELECT reltuples = 1000 FROM pg_class WHERE oid = 'public.t'::regclass"
	c.Coordinator.Until(analyzed)
	worker := c.Workers[0]
	routed := c.Route(worker)
	c.Get("/nodes").Want(http.StatusOK, `"routing":true`)
	worker.Until(analyzed)

	c.StopConsole()
	const links = "SELECT string_agg(srvoptions::text, ' ' ORDER BY srvname) FROM pg_foreign_server"
	before := worker.Text(links)
	c.Coordinator.Exec("ALTER SERVER shardhelm_worker_0 OPTIONS (SET port '1')")
	worker.Exec("ALTER SERVER shardhelm_worker_0 OPTIONS (SET port '1'); ALTER SERVER shardhelm_worker_1 OPTIONS (SET port '1')")
	c.StartConsole()
	worker.Until("SELECT ("+links+") = $1", before)
	routed.Want("1000", "SELECT count(*) FROM t")
}
