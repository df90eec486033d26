//go:build full

package gateway

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// temporaryFolder matches the random part of some subtests' names.
var temporaryFolder = regexp.MustCompile(`\d+/001/`)

// runPgxSuite runs the driver's own tests, from the module cache, and returns the output of each that has not passed, and "" for each that has.
func runPgxSuite(t *testing.T, url string) map[string]string {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/jackc/pgx/v5").Output()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-vet=off", "-p=1", "-parallel=4", "-timeout=10m", ".", "./pgconn", "./stdlib")
	cmd.Dir = strings.TrimSpace(string(dir))
	cmd.Env = append(os.Environ(), "PGX_TEST_DATABASE="+url, "PGX_TEST_TCP_CONN_STRING="+url)
	output, _ := cmd.Output() // some of its tests need servers that are not set up here
	results := map[string]string{}
	for events := json.NewDecoder(bytes.NewReader(output)); events.More(); {
		var event struct{ Action, Package, Test, Output string }
		if err := events.Decode(&event); err != nil {
			t.Fatal(err)
		}
		switch name := strings.TrimPrefix(event.Package, "github.com/jackc/") + "." + temporaryFolder.ReplaceAllString(event.Test, ""); {
		case event.Test == "":
		case event.Action == "pass":
			results[name] = ""
		default:
			results[name] += event.Output
		}
	}
	return results
}

func TestPgxOwnSuite(t *testing.T) {
	c := rig.New(t, rig.Options{})
	c.Coordinator.Exec(`CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE DOMAIN uint64 AS numeric(20, 0)`)
	_, g := c.UseGateways(rig.GatewayOptions{Program: rig.Build(t)})
	direct, through := runPgxSuite(t, c.Coordinator.URLFor(localpg.Superuser)), runPgxSuite(t, g.URLFor(localpg.Superuser))
	maps.DeleteFunc(direct, func(_, output string) bool { return output != "" })
	if t.Logf("%d tests pass on the coordinator", len(direct)); len(direct) < 500 {
		t.Fatal("that cannot be the whole suite")
	}
	for _, name := range slices.Sorted(maps.Keys(direct)) {
		if output, ran := through[name]; !ran || output != "" {
			t.Errorf("%s does not pass through the gateway:\n%s", name, output)
		}
	}
}
