package handlers

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/observe/status"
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

// Nodes lists the nodes.
func (c *Console) Nodes(w http.ResponseWriter, r *http.Request) error {
	nodes, err := c.Status.Nodes(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, nodeList{Nodes: nodes}, views.Nodes(nodes, views.Form{}))
}

// AddNode adds a worker, and answers once it is usable.
func (c *Console) AddNode(w http.ResponseWriter, r *http.Request, f *Form) error {
	request := workers.Request{
		Name: f.text("name"), URL: f.text("url"), LinkAddress: f.text("link_address"), Routing: f.onOff("routing", false), By: actor(r),
	}
	if err := f.err(); err != nil {
		return c.nodeRefused(w, r, err, f)
	}
	id, err := c.Workers.Start(r.Context(), request)
	return c.finishNodeJob(w, r, f, nodeRef{Name: request.Name, Job: id}, err)
}

// RemoveNode removes a worker, and answers once it is gone.
func (c *Console) RemoveNode(w http.ResponseWriter, r *http.Request) error {
	name := pathValue(r, "name")
	id, err := c.Workers.Remove(r.Context(), name, actor(r))
	return c.finishNodeJob(w, r, &Form{}, nodeRef{Name: name, Job: id}, err)
}

// SwitchRouting turns a worker's routing on or off, and answers once that is done.
func (c *Console) SwitchRouting(w http.ResponseWriter, r *http.Request, f *Form) error {
	name, on := pathValue(r, "name"), f.onOff("routing", true)
	if err := f.err(); err != nil {
		return err
	}
	id, err := c.Workers.SetRouting(r.Context(), name, on, actor(r))
	return c.finishNodeJob(w, r, &Form{}, nodeRef{Name: name, Job: id}, err)
}

// finishNodeJob waits for the job that changes a node, unless err says that it was not started, and answers with the outcome.
func (c *Console) finishNodeJob(w http.ResponseWriter, r *http.Request, f *Form, node nodeRef, err error) error {
	if err == nil {
		err = c.Workers.Finish(r.Context(), node.Job)
	}
	if err != nil {
		return c.nodeRefused(w, r, err, f)
	}
	return done(w, r, node, "/nodes")
}

func (c *Console) nodeRefused(w http.ResponseWriter, r *http.Request, refusal error, f *Form) error {
	nodes, err := c.Status.Nodes(r.Context())
	if err != nil {
		return err
	}
	// The URL comes back without its password, or not at all.
	if f.values.Has("url") {
		f.values.Set("url", withoutPassword(f.raw("url")))
	}
	return refused(w, r, refusal, f, func(typed views.Form) templ.Component { return views.Nodes(nodes, typed) })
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
