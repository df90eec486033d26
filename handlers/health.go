package handlers

import (
	"context"
	"net/http"
	"time"
)

const readyTimeout = 2 * time.Second

type health struct {
	Status string `json:"status"`
}

// Healthy answers as long as the process runs.
func (c *Console) Healthy(w http.ResponseWriter, _ *http.Request) error {
	return sendJSON(w, http.StatusOK, health{Status: "ok"})
}

// Ready says whether the metadata can be read. It gives no reason, since it needs no sign-in.
func (c *Console) Ready(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	if _, err := c.Cluster.Nodes(ctx); err != nil {
		return sendJSON(w, http.StatusServiceUnavailable, health{Status: "the coordinator does not answer"})
	}
	return sendJSON(w, http.StatusOK, health{Status: "ok"})
}
