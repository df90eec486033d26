package handlers

import (
	"context"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/app/hub"
	"github.com/shardhelm/shardhelm/views"
)

// Live is the websocket: for one job, for a page that has a topic of its own, or for the cluster as a whole.
func (c *Console) Live(w http.ResponseWriter, r *http.Request) error {
	topic, source := "cluster", c.liveCluster
	switch query := r.URL.Query(); {
	case query.Has("job"):
		id, err := parseID("job", query.Get("job"))
		if err != nil {
			return err
		}
		if _, err := c.Runner.Get(r.Context(), id); err != nil {
			return err
		}
		topic, source = views.JobPath(id), func(ctx context.Context) (hub.View, error) { return c.liveJob(ctx, id) }
	case query.Get("page") == "recovery":
		topic, source = "recovery", c.liveRecovery
	case query.Get("page") == "gateway":
		topic, source = "gateway", c.liveGateway
	case query.Get("page") == "drift":
		topic, source = "drift", c.liveDrift
	case query.Get("page") == "statements":
		topic, source = "statements", c.liveStatements
	}
	if !websocket.IsWebSocketUpgrade(r) {
		return &statusError{http.StatusBadRequest, "This address is a websocket."}
	}
	user := auth.UserOf(r.Context())
	ctx, release := c.Auth.While(r.Context(), user)
	defer release()
	// Each role has its own topic, because roles see different buttons and a topic is rendered with its first browser's user.
	c.Hub.Serve(w, r.WithContext(ctx), topic+" for "+string(user.Role), source)
	return nil
}

func (c *Console) liveCluster(ctx context.Context) (hub.View, error) {
	overview, err := c.overview(ctx)
	if err != nil {
		return hub.View{}, err
	}
	if overview.CoordinatorDown() {
		return renderLive(ctx, views.LiveWithoutCoordinator(overview))
	}
	newest, err := c.listJobs(ctx, 0)
	if err != nil {
		return hub.View{}, err
	}
	return renderLive(ctx, views.LiveCluster(overview, newest.Jobs))
}

func (c *Console) liveRecovery(ctx context.Context) (hub.View, error) {
	recovery, err := c.Status.Recovery(ctx)
	if err != nil {
		return hub.View{}, err
	}
	return renderLive(ctx, views.LiveRecovery(recovery))
}

func (c *Console) liveDrift(ctx context.Context) (hub.View, error) {
	if _, err := c.Cluster.Nodes(ctx); err != nil || c.Drift.Last() == nil {
		return hub.View{}, err
	}
	return renderLive(ctx, views.LiveDrift(*c.Drift.Last()))
}

func (c *Console) liveStatements(ctx context.Context) (hub.View, error) {
	statements, err := c.Status.Statements(ctx)
	if err != nil {
		return hub.View{}, err
	}
	return renderLive(ctx, views.LiveStatements(statements))
}

func (c *Console) liveGateway(ctx context.Context) (hub.View, error) {
	state, err := c.Status.Gateways(ctx)
	if err != nil {
		return hub.View{}, err
	}
	return renderLive(ctx, views.LiveGateway(state))
}

func (c *Console) liveJob(ctx context.Context, id int64) (hub.View, error) {
	job, err := c.Runner.Get(ctx, id)
	if err != nil {
		return hub.View{}, err
	}
	view := c.jobView(job)
	if view.SQLGrows() {
		if view.Excerpt, err = c.Runner.SQLExcerpt(ctx, id, shownJobSQL); err != nil {
			return hub.View{}, err
		}
	}
	return renderLive(ctx, views.LiveJob(view))
}

func renderLive(ctx context.Context, live views.Live) (hub.View, error) {
	view := hub.View{HTML: map[string]string{}, Cells: live.Cells}
	for _, fragment := range live.Fragments {
		var html strings.Builder
		if err := fragment.Content.Render(ctx, &html); err != nil {
			return hub.View{}, err
		}
		view.HTML[fragment.ID] = html.String()
	}
	return view, nil
}
