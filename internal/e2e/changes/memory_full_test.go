//go:build full

package changes

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// scriptShape is a script that repeats an item, with the item's number in place of each #.
type scriptShape struct {
	name, start, item, end string
	// check counts the items that have had their effect. It is empty if they have none.
	check string
}

const countOfRows = "SELECT count(*) FROM t WHERE id > 0"

var scriptShapes = []scriptShape{
	{name: "inserts", item: "INSERT INTO t VALUES (#, #, 'row number #');\n", check: countOfRows},
	{name: "block", start: "DO $$ BEGIN\n", item: "INSERT INTO t VALUES (#, #, 'row number #');\n", end: "END $$", check: countOfRows},
	{name: "rows", start: "INSERT INTO t VALUES (1, -1, '')", item: ",\n(#, #, 'row #')", check: countOfRows},
	{name: "backfills", item: "UPDATE t SET v = 'the row with the number #' WHERE k = # AND id = #;\n"},
	{name: "list", start: "UPDATE t SET n = 1 WHERE id IN (0", item: ",#", end: ")"},
	{name: "tiny", item: "SELECT 1;  "},
	{name: "comments", item: "--\n"},
	{name: "newlines", item: "\n"},
	markup,
	controlCharacters,
}

// JSON spells each of these characters with six bytes. For a control character, so does PostgreSQL.
var (
	markup            = scriptShape{name: "markup", start: "SELECT '", item: "<", end: "'"}
	controlCharacters = scriptShape{name: "control characters", start: "SELECT '", item: "\x01", end: "'"}
)

func (s scriptShape) file(size int) (file []byte, items int) {
	for file = []byte(s.start); ; items++ {
		item := strings.ReplaceAll(s.item, "#", strconv.Itoa(items+1))
		if len(file)+len(item)+len(s.end) > size {
			return append(file, s.end...), items
		}
		file = append(file, item...)
	}
}

func newMemoryCluster(t *testing.T, program string) *rig.Cluster {
	t.Helper()
	c := rig.New(t, rig.Options{Program: program})
	c.Owner.Exec("CREATE TABLE t (k bigint, id bigint, v text, n int, PRIMARY KEY (k, id))")
	c.Distribute("t", "k", 32)
	return c
}

func startFile(c *rig.Cluster, file []byte) int64 {
	return c.Upload("/changes", url.Values{"accept": {verdict.AcceptAll}}, "large.sql", file).Started()
}

// awaitLong waits for a job to succeed, for as long as the test may run.
func awaitLong(c *rig.Cluster, id int64) {
	for !rig.Decode[jobs.Job](c.Get(fmt.Sprintf("/jobs/%d?wait=%s", id, rig.Patience))).State.Ended() {
		continue
	}
	c.Await(id, jobs.Succeeded)
}

func wantLittleMemory(t *testing.T, c *rig.Cluster) {
	t.Helper()
	const most = 512 << 20
	peak := c.Command.PeakMemory()
	if t.Logf("the console's peak was %d MB", peak>>20); peak > most {
		t.Errorf("that is more than %d MB", most>>20)
	}
}

func TestAnyScriptIsPlannedAndRunInLittleMemory(t *testing.T) {
	program := rig.Build(t)
	for _, size := range []int{1 << 20, script.MaxBytes} {
		for _, shape := range scriptShapes {
			t.Run(fmt.Sprintf("%d MB of %s", size>>20, shape.name), func(t *testing.T) {
				c := newMemoryCluster(t, program)
				file, items := shape.file(size)
				plan := rig.Decode[change.Plan](c.Upload("/changes/plan", nil, "large.sql", file).Want(http.StatusOK))
				if len(plan.Problems) > 0 || shape.name == "tiny" && len(plan.Steps[0].Statements) != items {
					t.Fatalf("the plan has the problems %v, or lacks statements", plan.Problems)
				}
				saved := c.Pages().Upload("/changes/plan", nil, "large.sql", file)
				address := saved.Header.Get("Location")
				c.Pages().Get(address+"/edit").Want(http.StatusOK, "Keep large.sql")
				if len(plan.Steps[0].Statements) == 0 {
					c.Follow(saved).Want(http.StatusOK, "no statement to run")
					awaitLong(c, startFile(c, file))
				} else {
					c.Follow(saved).Want(http.StatusOK, ">Run<")
					awaitLong(c, c.Start(address+"/run"))
				}
				if shape.check != "" {
					c.Owner.Want(strconv.Itoa(items), shape.check)
				}
				wantLittleMemory(t, c)
			})
		}
	}
}

func TestLargeScriptsTakeTurns(t *testing.T) {
	c := newMemoryCluster(t, rig.Build(t))
	list := scriptShape{start: "SELECT 1 IN (0", item: ",#", end: ")"}
	// The parser gets all of this one, since its items differ in more than a constant.
	varied := scriptShape{start: "DO $$ BEGIN IF false THEN PERFORM 1 IN (0", item: ",a#", end: "); END IF; END $$"}
	var sending sync.WaitGroup
	for _, load := range []struct {
		shape       scriptShape
		size, count int
	}{
		{list, script.MaxBytes, 3},
		{markup, script.MaxBytes, 2},
		{controlCharacters, script.MaxBytes, 2},
		{varied, 650 << 10, 4},
		{varied, change.LargeBytes - 1<<10, 12},
	} {
		file, _ := load.shape.file(load.size)
		for range load.count {
			sending.Go(func() {
				c.Follow(c.Pages().Post("/changes/plan", url.Values{"sql": {string(file)}})).Want(http.StatusOK, ">Run<")
				awaitLong(c, startFile(c, file))
			})
		}
	}
	sending.Wait()
	wantLittleMemory(t, c)
}
