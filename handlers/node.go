package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/views"
)

// nodeChange is the answer to a request that changed how a node is reached.
type nodeChange struct {
	Name string `json:"name"`
	links.Outcome
}

// Node shows one node, with its links.
func (c *Console) Node(w http.ResponseWriter, r *http.Request) error {
	node, err := c.Status.Node(r.Context(), pathValue(r, "name"))
	if err != nil {
		return err
	}
	return answer(w, r, node, views.Node(node, views.Form{}, views.NodeNews(r.URL.Query().Get("done"))))
}

// Readdress gives a worker another URL or link address, and answers once every router uses it.
func (c *Console) Readdress(w http.ResponseWriter, r *http.Request, f *Form) error {
	request := links.Request{Name: pathValue(r, "name"), URL: f.text("url")}
	if f.values.Has("link_address") {
		request.LinkAddress = new(f.text("link_address"))
	}
	change := links.Change{Requests: []links.Request{request}, Accepted: f.list("accept"), By: actor(r)}
	f.values.Set("url", withoutPassword(request.URL))
	if request.URL != "" {
		f.values.Set(views.HadURL, "on")
	} else if f.values.Has(views.HadURL) {
		f.reject("url", "Type the URL again. The console never sends its password back.")
	}
	return c.nodeChanged(w, r, f, views.Readdressed, func() (links.Outcome, error) { return links.Readdress(r.Context(), c.Cluster, change) })
}

// RotateLink gives a node's link a new password.
func (c *Console) RotateLink(w http.ResponseWriter, r *http.Request, f *Form) error {
	return c.nodeChanged(w, r, f, views.Rotated, func() (links.Outcome, error) {
		return links.Rotate(r.Context(), c.Cluster, pathValue(r, "name"), actor(r))
	})
}

// SetDraining marks a worker as one that gets no new shards, or lifts that mark.
func (c *Console) SetDraining(w http.ResponseWriter, r *http.Request, f *Form) error {
	draining := f.onOff("draining", true)
	return c.nodeChanged(w, r, f, "", func() (links.Outcome, error) {
		return links.Outcome{}, c.Workers.SetDraining(r.Context(), pathValue(r, "name"), draining, actor(r))
	})
}

// AcceptLoss takes a node that has gone back in time as it is.
func (c *Console) AcceptLoss(w http.ResponseWriter, r *http.Request, f *Form) error {
	return c.nodeChanged(w, r, f, "", func() (links.Outcome, error) {
		return links.Outcome{}, c.Workers.AcceptLoss(r.Context(), pathValue(r, "name"), actor(r))
	})
}

// nodeChanged runs a change unless the form has a problem, and leads back to the node's page.
func (c *Console) nodeChanged(w http.ResponseWriter, r *http.Request, f *Form, news views.NodeNews, change func() (links.Outcome, error)) error {
	name, failure := pathValue(r, "name"), f.err()
	if failure == nil {
		var outcome links.Outcome
		if outcome, failure = change(); failure == nil {
			return done(w, r, nodeChange{name, outcome}, news.Path(name))
		}
	}
	node, err := c.Status.Node(r.Context(), name)
	if err != nil {
		return failure
	}
	return refused(w, r, failure, f, func(typed views.Form) templ.Component { return views.Node(node, typed, "") })
}
