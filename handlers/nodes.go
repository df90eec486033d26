package handlers

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
	"github.com/shardhelm/shardhelm/views"
)

type nodeList struct {
	Nodes []status.Node `json:"nodes"`
}

// nodeRef is the answer to a request that changed a node, by a job if it took one.
type nodeRef struct {
	Name string `json:"name"`
	Job  int64  `json:"id,omitempty"`
}

// The forms that add a worker, remove one, and switch one's routing.
var (
	WorkerForm = JobForm{
		read: func(_ *http.Request, f *Form) (plans.Request, error) {
			request := workers.Request{Name: f.text("name"), URL: f.text("url"), LinkAddress: f.text("link_address"), Routing: f.onOff("routing", false)}
			f.values.Set("url", withoutPassword(request.URL))
			return plans.Request{AddWorker: &request}, nil
		},
		page: func(c *Console, ctx context.Context, typed views.Form) (templ.Component, error) {
			nodes, err := c.Status.Nodes(ctx)
			return views.Nodes(nodes, typed), err
		},
	}
	RemovalForm = JobForm{read: func(r *http.Request, _ *Form) (plans.Request, error) {
		return plans.Request{RemoveWorker: new(pathValue(r, "name"))}, nil
	}}
	RoutingForm = JobForm{read: func(r *http.Request, f *Form) (plans.Request, error) {
		return plans.Request{Routing: &workers.RoutingRequest{Name: pathValue(r, "name"), On: f.onOff("routing", true)}}, nil
	}}
)

// Nodes lists the nodes.
func (c *Console) Nodes(w http.ResponseWriter, r *http.Request) error {
	nodes, err := c.Status.Nodes(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, nodeList{Nodes: nodes}, views.Nodes(nodes, prefilled(r)))
}

// ChangeNode returns the handler that starts a form's job in one call, and answers once the node is changed.
func (c *Console) ChangeNode(j JobForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error { return c.changeNode(w, r, j, f) })
}

// RemoveNode removes a worker, and answers once it is gone. It ignores the request's body.
func (c *Console) RemoveNode(w http.ResponseWriter, r *http.Request) error {
	return c.changeNode(w, r, RemovalForm, &Form{})
}

func (c *Console) changeNode(w http.ResponseWriter, r *http.Request, j JobForm, f *Form) error {
	request, id, err := c.startJob(r, j, f)
	if err == nil {
		err = c.Workers.Finish(r.Context(), id)
	}
	if err != nil {
		return c.formRefused(w, r, j, f, err)
	}
	node := nodeRef{Name: pathValue(r, "name"), Job: id}
	if request.AddWorker != nil {
		node.Name = request.AddWorker.Name
	}
	return done(w, r, node, string(views.NodesSection))
}

// withoutPassword returns a URL without its password. It returns "" if it cannot be sure to have removed the password.
func withoutPassword(text string) string {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Host == "" {
		return ""
	}
	if parsed.User != nil {
		parsed.User = url.User(parsed.User.Username())
	}
	rest := strings.ToLower(parsed.Path + parsed.RawQuery + parsed.Fragment)
	if strings.Contains(rest, "@") || strings.Contains(rest, "password") {
		return ""
	}
	return parsed.String()
}
