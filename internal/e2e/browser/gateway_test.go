package browser

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserSwitchesTheGateway(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	b := signedInBrowser(t, c.URL+"/gateway")
	b.See("No gateway is running", "go straight to the workers")

	g := c.NewGateway(rig.GatewayOptions{})
	b.See(g.Address, "Takes links at "+g.LinkAddress)
	b.Fill("link_address", g.Address)
	b.Press("Probe and switch on")
	b.See("Nothing was started or changed", "cannot reach worker-1 through "+g.Address)
	if typed := b.Value("link_address"); typed != g.Address {
		t.Errorf("the refused form holds %q", typed)
	}
	b.Fill("link_address", g.LinkAddress)
	b.DoubleClick("Probe and switch on")
	b.See("links go to " + g.LinkAddress)

	g.As(rig.AppRole).Session().Exec("SELECT 1")
	b.Until(`document.querySelector("#gateways dd").innerText === "1"`)
	b.Look("gateway")
	b.Press("Switch off")
	b.See("gateway_clients", "links go to "+g.LinkAddress)
	b.Look("gateway-hazard")
	b.Click("input[name=accept]")
	b.Press("Switch off anyway")
	b.See("Switched off, with clients connected")
	c.Coordinator.Want("2", "SELECT count(*) FROM shardhelm.events WHERE kind = 'gateway'")
}

func TestBrowserShowsStatements(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int, note text)")
	c.Distribute("t", "k", 2)
	b := signedInBrowser(t, c.URL+"/statements")
	b.See("No gateway is running")
	g := c.NewGateway(rig.GatewayOptions{})
	g.SwitchOn()
	b.See("No statement has come")

	client := g.As(rig.AppRole).Session()
	client.Exec(`SELECT note AS "<b>bold</b>" FROM t WHERE k = 1 AND note = 'a secret'`)
	client.Exec("SELECT count(*) FROM t")
	b.See(`SELECT note AS "<b>bold</b>" FROM t WHERE k = ? AND note = ?`, "Compare k of public.t with a value", "50% of the gateways' statements")
	b.Look("statements")
	b.Reload()
	b.See("SELECT count(*) FROM t")
	b.Open(c.URL + "/")
	b.See("50% of the gateways' statements")
}
