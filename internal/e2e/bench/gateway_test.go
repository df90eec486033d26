//go:build full

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// gatewayBench is a cluster with a gateway, a distributed table t of 32 shards, and a plain table with the same rows.
type gatewayBench struct {
	*rig.Cluster
	t       *testing.T
	gateway *rig.Gateway
}

func newGatewayBench(t *testing.T, settings localpg.Settings) gatewayBench {
	t.Helper()
	options, gateway := rig.Options{Workers: 3, Flags: []string{"--analyze-every", "0"}, CoordinatorSettings: settings}, rig.GatewayOptions{Process: true}
	if *full {
		gateway = rig.GatewayOptions{Program: rig.Build(t)}
		options.Program, options.WorkerSettings = gateway.Program, localpg.Settings{"shared_buffers": "128MB"}
	}
	b := gatewayBench{Cluster: rig.New(t, options), t: t}
	for _, table := range []string{"t", "plain"} {
		b.Owner.Exec(fmt.Sprintf(`CREATE TABLE %s (k int, id bigint, n int, PRIMARY KEY (k, id)); CREATE INDEX ON %[1]s (id);
			INSERT INTO %[1]s SELECT i, i, 0 FROM generate_series(1, %d) i;
			CREATE TABLE %[1]s_log (k int, n int); CREATE TABLE %[1]s_serial (k int, id bigserial)`, table, keys()))
	}
	form := rig.MembersForm("t/k", "t_log/k", "t_serial/k")
	form.Set("shards", sized("32", "3"))
	b.Succeed("/distributions", form)
	for _, node := range b.Nodes() {
		node.Exec("VACUUM ANALYZE")
	}
	b.gateway = b.NewGateway(gateway)
	return b
}

// cpuOf returns the CPU time of a process and its children, be they running or ended.
func cpuOf(t *testing.T, pid int) (total time.Duration) {
	t.Helper()
	const tick = 10 * time.Millisecond
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // it has ended, and counts for its parent
		}
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if fields[1] != strconv.Itoa(pid) && filepath.Base(filepath.Dir(file)) != strconv.Itoa(pid) {
			continue
		}
		for _, field := range fields[11:15] {
			ticks, _ := strconv.Atoi(field) // the kernel has written it
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// throughput is one run's rate, and its microseconds of CPU for each transaction.
type throughput struct{ rate, coordinator, workers, gateway float64 }

var pgbenchTotals = regexp.MustCompile(`(?s)actually processed: (\d+).*tps = ([\d.]+)`)

func (b gatewayBench) cpu() (used [3]time.Duration) {
	for i, node := range b.Nodes() {
		used[min(i, 1)] += cpuOf(b.t, node.Int(`SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)`))
	}
	used[2] = cpuOf(b.t, b.gateway.Command.PID())
	return used
}

func (b gatewayBench) run(url, protocol, script string) throughput {
	b.t.Helper()
	file := filepath.Join(b.t.TempDir(), "script")
	if err := os.WriteFile(file, fmt.Appendf(nil, "\\set i random(1, %d)\n%s\n", keys(), script), 0o600); err != nil {
		b.t.Fatal(err)
	}
	before := b.cpu()
	args := append([]string{"-n", "-c", "8", "-M", protocol, "-f", file}, sized([]string{"-T", "4"}, []string{"-t", "2"})...)
	output, err := exec.CommandContext(b.t.Context(), rig.Program("pgbench"), append(args, url)...).CombinedOutput()
	totals := pgbenchTotals.FindStringSubmatch(string(output))
	if err != nil || totals == nil {
		b.t.Fatalf("pgbench: %v\n%s", err, output)
	}
	after := b.cpu()
	count, _ := strconv.ParseFloat(totals[1], 64) // the pattern admits only numbers
	rate, _ := strconv.ParseFloat(totals[2], 64)
	each := func(i int) float64 { return float64((after[i] - before[i]).Microseconds()) / count }
	return throughput{rate, each(0), each(1), each(2)}
}

func TestGatewayThroughput(t *testing.T) {
	b := newGatewayBench(t, localpg.Settings{"shared_buffers": "128MB"})
	const read = "SELECT n FROM @ WHERE k = :i"
	const transaction = "BEGIN;\n" + read + ";\nUPDATE @ SET n = n + 1 WHERE k = :i;\nINSERT INTO @_log VALUES (:i, 1);\nCOMMIT;"
	keysOf := b.KeysByWorker("t")
	twoWorkers := fmt.Sprintf("BEGIN;\nINSERT INTO @_log VALUES (%s, :i);\nINSERT INTO @_log VALUES (%s, :i);\nCOMMIT;", keysOf[0][0], keysOf[1][0])
	// Each way has the table that it uses, and says whether the links go to the gateway meanwhile.
	type way struct {
		name, url, table string
		on               bool
	}
	router, direct := way{"router", b.Owner.URL, "t", false}, way{"gateway", b.gateway.URLFor(rig.OwnerRole), "t", true}
	plain, local := way{"plain table", b.Owner.URL, "plain", true}, way{"gateway", direct.url, "plain", true}
	bouncer := way{"PgBouncer", rig.StartPgBouncer(t, b.Coordinator.Server.Address(), "session", 8), "plain", true}
	printRow("| Work | Through | A second | Coordinator | Workers | Gateway |")
	for _, work := range []struct {
		name, protocol, script string
		ways                   []way
	}{
		{"Point read by key", "prepared", read, []way{router, direct, plain}},
		{"Transaction for one key", "prepared", transaction, []way{router, direct}},
		{"Point read by id alone", "prepared", "SELECT n FROM @ WHERE id = :i", []way{router, direct}},
		{"Point read with literals", "simple", read, []way{router, direct}},
		{"Point read of a local table", "prepared", read, []way{bouncer, local}},
		{"Insert with a serial id", "prepared", "INSERT INTO @_serial (k) VALUES (:i)", []way{router, direct}},
		{"Commit over two workers", "prepared", twoWorkers, []way{router, direct}},
		{"Routed aggregate", "prepared", "SELECT count(*) FROM @ WHERE id BETWEEN :i AND :i + 100", []way{router, direct}},
	} {
		runs := make([][]throughput, len(work.ways))
		for range sized(3, 1) {
			for i, w := range work.ways {
				b.Post("/gateway", rig.Form("link_address", map[bool]string{true: b.gateway.LinkAddress}[w.on], "accept", "all")).Want(200)
				script := strings.ReplaceAll(work.script, "@", w.table)
				// Through a router, two clients that meet on one row would fail.
				if strings.Contains(script, "UPDATE") {
					script = fmt.Sprintf("\\set i 1 + (:i - :i %% 8 + :client_id) %% %d\n%s", keys()/8*8, script)
				}
				runs[i] = append(runs[i], b.run(w.url, work.protocol, script))
			}
		}
		for i, w := range work.ways {
			slices.SortFunc(runs[i], func(a, b throughput) int { return int(a.rate - b.rate) })
			middle := runs[i][len(runs[i])/2]
			if middle.rate <= 0 {
				t.Errorf("%s through the %s was not measured", work.name, w.name)
			}
			printRow("| %s | %s | %.0f | %.1f µs | %.0f µs | %.0f µs |", work.name, w.name, middle.rate, middle.coordinator, middle.workers, middle.gateway)
		}
	}
}

var residentMemory = regexp.MustCompile(`VmRSS:\s+(\d+) kB`)

func TestGatewayMemory(t *testing.T) {
	b := newGatewayBench(t, localpg.Settings{"max_connections": sized("1100", "100")})
	b.gateway.SwitchOn()
	pool, connected := b.gateway.As(rig.OwnerRole), 0
	for _, clients := range sized([]int{100, 1000}, []int{2}) {
		for ; connected < clients; connected++ {
			pool.Session().Want("0", "SELECT n FROM t WHERE k = $1", 1+connected%keys())
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.gateway.Command.PID()))
		if err != nil {
			t.Fatal(err)
		}
		printRow("| The gateway's memory with %d clients | %s kB |", clients, residentMemory.FindSubmatch(status)[1])
	}
}
