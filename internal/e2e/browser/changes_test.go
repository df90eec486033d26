package browser

import (
	"net/url"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

func TestBrowserPlansAndRunsAChange(t *testing.T) {
	l := lab.New(t, rig.Options{})
	b := signedInBrowser(t, l.URL)
	b.Open(l.URL + "/changes/new?sql=" + url.QueryEscape("ALTER TABLE t ADD email text UNIQUE -- </textarea><b>"))
	b.Press("Plan")
	b.See("must include the key k")
	if typed := b.Eval("document.getElementById('sql').value"); !strings.HasSuffix(typed, "</textarea><b>") {
		t.Errorf("the form now holds %q", typed)
	}
	b.Look("change-refused")

	const sql = "ALTER TABLE t ADD email text DEFAULT 'none', ADD any_at timestamptz DEFAULT now();\nUPDATE t SET email = v || '@example.com';\nCREATE INDEX ON t (email);"
	b.Fill("sql", sql)
	b.Press("Plan")
	b.See("One step", "On 4 placements of public.t", "ACCESS EXCLUSIVE", "CONCURRENTLY")
	b.Look("change-plan")
	b.Press("Run")
	b.See(change.HazardBlockingIndex)
	b.Click("input[value=blocking_index]")
	b.Press("Run")
	b.See("succeeded")
	l.Twin.Exec(sql)
	l.Compare("a change from the browser")
}
