//go:build full

package gateway

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func runProgram(t *testing.T, input, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Program(name), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
	return string(output)
}

func TestPostgreSQLsOwnClients(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	first, second := c.UseGateways(rig.GatewayOptions{})
	url := second.URLFor(rig.OwnerRole)
	runProgram(t, "", "pgbench", "--initialize", "--quiet", url)
	c.Succeed("/distributions", rig.MembersForm("pgbench_accounts/aid", "pgbench_tellers/tid", "pgbench_history/aid", "pgbench_branches"))
	const balanced = `SELECT count(DISTINCT total), (SELECT count(*) FROM pgbench_history) FROM (SELECT sum(abalance) FROM pgbench_accounts
		UNION ALL SELECT sum(tbalance) FROM pgbench_tellers UNION ALL SELECT sum(bbalance) FROM pgbench_branches UNION ALL SELECT sum(delta) FROM pgbench_history) s (total)`
	transactions := 0
	bench := func(t *testing.T, url, protocol string) {
		t.Helper()
		output := runProgram(t, "", "pgbench", "--no-vacuum", "--client", "8", "--transactions", "25", "--protocol", protocol, url)
		if transactions += 200; !strings.Contains(output, "processed: 200/200") {
			t.Errorf("pgbench printed:\n%s", output)
		}
		c.Owner.Want(fmt.Sprintf("1|%d", transactions), balanced)
	}
	for _, protocol := range []string{"simple", "extended", "prepared"} {
		t.Run("pgbench, "+protocol, func(t *testing.T) { bench(t, url, protocol) })
	}
	t.Run("pgbench behind PgBouncer", func(t *testing.T) { bench(t, rig.StartPgBouncer(t, first.Address, "transaction", 3), "extended") })

	t.Run("psql", func(t *testing.T) {
		const script = "\\set ON_ERROR_STOP on\n\\d pgbench_tellers\n\\dt\nBEGIN;\n\\copy pgbench_tellers (tid, bid) from stdin\n11\t1\n\\.\n" +
			"INSERT INTO pgbench_tellers VALUES (11, 1, 5) ON CONFLICT (tid) DO UPDATE SET filler = 'upserted';\n\\set FETCH_COUNT 4\n" +
			"SELECT tid, trim(filler) FROM pgbench_tellers ORDER BY 1;\n\\copy pgbench_tellers (tid) to stdout\nROLLBACK;\n\\lo_import /dev/null\n"
		output := runProgram(t, script, "psql", "--no-psqlrc", "--no-align", url)
		for _, want := range []string{"Partition key: HASH (tid)", "COPY 1", "INSERT 0 1", "11|upserted\n(11 rows)", "\n10\n", "ROLLBACK", "lo_import"} {
			if !strings.Contains(output, want) {
				t.Errorf("psql's output lacks %q:\n%s", want, output)
			}
		}
	})

	t.Run("pg_dump", func(t *testing.T) {
		// Newer releases write a random key into each dump, and the gateways' leases change every second.
		random := regexp.MustCompile(`(?m)^\\(un)?restrict .*$`)
		dump := func(url string) string {
			return random.ReplaceAllString(runProgram(t, "", "pg_dump", "--exclude-table-data", "shardhelm.*", "--exclude-table-data", "shardhelm_old_*.*", url), "")
		}
		if direct, through := dump(c.Coordinator.URLFor(rig.ConsoleRole)), dump(second.URLFor(rig.ConsoleRole)); direct != through || !strings.Contains(direct, "COPY public.pgbench_branches") {
			t.Errorf("the dump has %d bytes from the coordinator, and %d through the gateway", len(direct), len(through))
		}
		runProgram(t, "", "pg_dump", "--format", "directory", "--jobs", "2", "--file", filepath.Join(t.TempDir(), "dump"), second.URLFor(rig.ConsoleRole))
	})
}
