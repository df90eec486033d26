package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/gateways"
	"github.com/shardhelm/shardhelm/views"
)

// Gateway shows the switch and the running gateways.
func (c *Console) Gateway(w http.ResponseWriter, r *http.Request) error {
	state, err := c.Status.Gateways(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, state, views.Gateway(state, prefilled(r)))
}

// Statements shows what the gateways' statements cost, and which path each takes.
func (c *Console) Statements(w http.ResponseWriter, r *http.Request) error {
	statements, err := c.Status.Statements(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, statements, views.Statements(statements))
}

// SwitchGateway points the coordinator's links at a gateway or back at the workers, and answers once they go there.
func (c *Console) SwitchGateway(w http.ResponseWriter, r *http.Request, f *Form) error {
	// An empty address switches the gateway off, so a misspelt field must not pass for one.
	if !f.values.Has(gateways.Field) {
		f.reject(gateways.Field, "The field %s is missing. Send it empty to switch the gateway off.", gateways.Field)
	}
	request := gateways.Request{LinkAddress: f.text(gateways.Field), Accepted: f.list("accept"), By: actor(r)}
	failure := f.err()
	if failure == nil {
		failure = gateways.Switch(r.Context(), c.Cluster, request)
	}
	state, err := c.Status.Gateways(r.Context())
	switch {
	case err != nil:
		return err
	case failure != nil:
		return refused(w, r, failure, f, func(typed views.Form) templ.Component { return views.Gateway(state, typed) })
	}
	return done(w, r, state, string(views.GatewaySection))
}
