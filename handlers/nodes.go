package handlers

import (
	"net/http"

	"github.com/shardhelm/shardhelm/internal/enroll"
)

// AddNode answers when the worker is usable.
func (c *Console) AddNode(w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	request := enroll.Request{Name: f.text("name"), URL: f.text("url"), LinkAddress: f.text("link_address"), Routing: f.onOff("routing", false), By: actor(r)}
	if err := f.err(); err != nil {
		return err
	}
	id, err := c.Enroll.Start(r.Context(), request)
	if err == nil {
		err = c.Enroll.Finish(r.Context(), id)
	}
	if err != nil {
		return err
	}
	return done(w, r, jobRef{ID: id}, "/nodes")
}

// RemoveNode answers when the worker is gone.
func (c *Console) RemoveNode(w http.ResponseWriter, r *http.Request) error {
	id, err := c.Enroll.Remove(r.Context(), pathValue(r, "name"), actor(r))
	if err == nil {
		err = c.Enroll.Finish(r.Context(), id)
	}
	if err != nil {
		return err
	}
	return done(w, r, jobRef{ID: id}, "/nodes")
}
