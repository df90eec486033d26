//go:build full

package distribution

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
)

func TestPgbenchOnARoutingWorker(t *testing.T) {
	c := rig.New(t, rig.Options{Workers: 3})
	createBenchTable(c)
	routed := c.Route(c.Workers[0])
	c.App.Exec("INSERT INTO test (x, y) VALUES (0, 0)")
	copying := c.Trap(fault.AfterSlotCreated)
	id := c.Start("/distributions", "table", "test", "key", "x")
	copying.Wait()
	c.App.Exec("DELETE FROM test")
	load, cutover := startInserts(t, routed.URL), c.Trap(fault.AfterCutoverLock)
	c.Owner.Until("SELECT last_value > 5000 FROM test_z_seq")
	copying.Release()
	load.throughCutover(c, id, cutover, c.Workers[0])
	wantAllInserts(c)
}
