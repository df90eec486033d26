//go:build full

package browser

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserLeadsThroughALargeReport(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	tables := rig.Size(17, 140)
	c.Owner.Exec("CREATE TABLE tenants (id serial PRIMARY KEY, slug text UNIQUE); CREATE TABLE t0 (id serial PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants, token text UNIQUE)")
	for i := 1; i < tables-1; i++ {
		c.Owner.Exec(fmt.Sprintf("CREATE TABLE t%d (id serial PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants, parent int REFERENCES t%d, name text, UNIQUE (parent, name))", i, i/3))
	}
	b := signedInBrowser(t, c.URL+"/distributions/new?table=tenants")
	atStep := func(title string) {
		t.Helper()
		b.Until(fmt.Sprintf(`document.querySelector("[aria-current=step]").innerText === %q`, title))
	}
	b.Fill("key", "id")
	b.Fill("shards", "2")
	b.Press("Check readiness")
	atStep("1. Choose the family")
	b.See("public.tenants is proposed as a reference table, so that it keeps tenants_slug_key")
	b.Look("report family")
	b.Press("Take these tables along")
	atStep("2. Review the losses")
	b.See("Gives up uniqueness across tenants", "the same token", "1 of them with a loss, and has been rehearsed")
	b.Until(`!document.body.innerText.includes("t1_pkey")`)
	b.Look("report losses")
	b.Press("Open all fixes as one schema change")
	b.Eval(tickEveryHazard)
	b.Press("Run")
	awaitState(b, "succeeded")
	b.Press("back to that plan")
	b.Reload()
	atStep("4. Distribute")
	b.See("Given up by the fixes that have run", "Gives up uniqueness across tenants")
	b.Look("report fixed")
	b.Eval(tickEveryHazard)
	b.Press("Run")
	awaitState(b, "succeeded")
	c.Coordinator.Want(fmt.Sprint(tables), "SELECT count(*) FROM shardhelm.tables")
}
