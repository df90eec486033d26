package handlers

import (
	"net/http"

	"github.com/shardhelm/shardhelm/views"
)

// Recovery shows what jobs have yet to settle or to remove.
func (c *Console) Recovery(w http.ResponseWriter, r *http.Request) error {
	recovery, err := c.Status.Recovery(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, recovery, views.Recovery(recovery))
}
