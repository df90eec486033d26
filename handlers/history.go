package handlers

import (
	"math"
	"net/http"

	"github.com/shardhelm/shardhelm/views"
)

// History shows who did what, when, and with which SQL.
func (c *Console) History(w http.ResponseWriter, r *http.Request, f *Form) error {
	search, before := f.text("search"), f.integer("before", 0, 0, math.MaxInt)
	if err := f.err(); err != nil {
		return err
	}
	history, err := c.Status.History(r.Context(), search, int64(before))
	if err != nil {
		return err
	}
	return answer(w, r, history, views.History(history, search))
}
