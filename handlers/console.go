// Package handlers holds one file per page. A handler reads a form, calls a service under internal, and renders the answer as a
// page or as JSON. Handlers hold no SQL and no rules.
package handlers

import (
	"log/slog"
	"net/http"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/app/demo"
	"github.com/shardhelm/shardhelm/internal/app/hub"
	"github.com/shardhelm/shardhelm/internal/app/sso"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
)

// Console holds what the handlers call.
type Console struct {
	Log     *slog.Logger
	Cluster *cluster.Cluster
	Runner  *jobs.Runner
	Auth    *auth.Service
	Status  *status.Reader
	Hub     *hub.Hub
	// PublicURL is the origin at which browsers find the console, if the operator has named it.
	PublicURL string
	// SSO is nil without single sign-on.
	SSO *sso.Provider
	// Load is nil outside the demo.
	Load *demo.Load

	// Plans plans and starts every kind of job. The other services have pages of their own.
	Plans   *plans.Service
	Workers *workers.Service
	Changes *change.Service
	Drift   *drift.Service
}

// Handler answers a request, or returns an error before it has written anything.
type Handler func(http.ResponseWriter, *http.Request) error

// Handle turns a handler's errors into answers.
func (c *Console) Handle(handler Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := handler(w, r); err != nil {
			c.fail(w, r, err)
		}
	}
}
