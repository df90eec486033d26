package handlers

import (
	"math"
	"net/http"

	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/views"
)

// History shows who did what, when, and with which SQL.
func (c *Console) History(w http.ResponseWriter, r *http.Request, f *Form) error {
	search := f.text("search")
	from := status.HistoryCursor{Before: int64(f.integer("before", 0, 0, math.MaxInt)), BeforeEvent: int64(f.integer("before_event", 0, 0, math.MaxInt))}
	if err := f.err(); err != nil {
		return err
	}
	history, err := c.Status.History(r.Context(), search, from)
	if err != nil {
		return err
	}
	items, older := history.Merged(from)
	return answer(w, r, history, views.History(items, search, older))
}
