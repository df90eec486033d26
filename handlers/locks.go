package handlers

import (
	"math"
	"net/http"

	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/views"
)

// Locks shows who blocks whom.
func (c *Console) Locks(w http.ResponseWriter, r *http.Request) error {
	locks, err := c.Status.Locks(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, locks, views.Locks(locks))
}

// Signal returns the handler that cancels a session's statement, or ends the session.
func (c *Console) Signal(signal status.Signal) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		for _, field := range []string{"node", "pid"} {
			if f.raw(field) == "" {
				f.reject(field, "The field %s is missing.", field)
			}
		}
		process := status.Process{Node: f.text("node"), PID: int32(f.integer("pid", 0, 1, math.MaxInt32))}
		request := status.SignalRequest{Signal: signal, Process: process, Began: int64(f.integer("began", 0, 0, math.MaxInt)), By: actor(r)}
		if err := f.err(); err != nil {
			return err
		}
		if err := c.Status.Send(r.Context(), request); err != nil {
			return err
		}
		c.Log.Info("signaled a session", "signal", signal, "node", process.Node, "pid", process.PID, "by", actor(r))
		return done(w, r, process, localPath(f.raw("next"), string(views.LocksSection)))
	})
}
