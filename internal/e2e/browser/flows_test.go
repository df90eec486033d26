package browser

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

const tickEveryHazard = `document.querySelectorAll("input[name=accept]").forEach((box) => box.checked = true)`

// awaitState waits for the websocket to bring a job's page to a state.
func awaitState(b *rig.Browser, state string) {
	b.Until(fmt.Sprintf(`document.querySelector(".status").dataset.state === %q`, state))
}

func runChange(b *rig.Browser, sql string) {
	b.Press("New change")
	b.Fill("sql", sql)
	b.Press("Plan")
	b.Eval(tickEveryHazard)
	b.Look("change plan")
	b.Press("Run")
}

func TestBrowserWithoutScripts(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 4)
	b := rig.NewBrowser(t)
	b.DisableScripts()
	b.Open(c.URL + "/tables/t")
	b.Fill("key", rig.Token)
	b.Press("Sign in")

	b.Press("Drop the old table…")
	b.Look("plan drop")
	b.Click("input[value=drops_old_table]")
	b.Press("Run")
	c.Coordinator.Until("SELECT old_table IS NULL FROM shardhelm.tables")

	b.Press("New change")
	b.Fill("sql", "ALTER TABLE t ADD c int")
	b.Press("Plan")
	b.Press("Run")
	c.Owner.Until("SELECT count(*) = 1 FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'c'")
	if connected := b.Eval("document.body.dataset.connected"); connected != "undefined" {
		t.Errorf("the page's script ran: connected is %s", connected)
	}
}
