package handlers

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

// Overview is the home page.
func (c *Console) Overview(w http.ResponseWriter, r *http.Request) error {
	overview, err := c.overview(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, overview, views.Overview(overview))
}

func (c *Console) overview(ctx context.Context) (view views.OverviewView, err error) {
	if c.Load != nil {
		view.Load = new(c.Load.Status())
	}
	if view.Overview, err = c.Status.Overview(ctx); err == nil && !view.CoordinatorDown() {
		view.Plans, err = c.Plans.List(ctx, plans.Filter{Waiting: true, Limit: plansPerPage})
	}
	return view, err
}

// Metrics is the overview for Prometheus, with the process's own metrics.
func (c *Console) Metrics(w http.ResponseWriter, r *http.Request) error {
	overview, err := c.Status.Overview(r.Context())
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(overview); err != nil {
		return err
	}
	promhttp.HandlerFor(prometheus.Gatherers{registry, prometheus.DefaultGatherer}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

// SwitchLoad starts or stops the demo's writes.
func (c *Console) SwitchLoad(w http.ResponseWriter, r *http.Request) error {
	if c.Load == nil {
		return &statusError{http.StatusNotFound, "Only the demo has a write load."}
	}
	f, err := readForm(r)
	if err != nil {
		return err
	}
	on := f.onOff("load", true)
	if err := f.err(); err != nil {
		return err
	}
	c.Load.Switch(on)
	return done(w, r, c.Load.Status(), "/")
}
