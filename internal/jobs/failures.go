package jobs

import (
	"errors"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
)

// The most groups of failures that a job shows, and the most places that it names in each group.
const (
	maxFailures = 20
	maxPlaces   = 10
)

// Failure is a group of placements that failed with the same message.
type Failure struct {
	Message string `json:"message"`
	Count   int    `json:"count"`
	// Places names the first few of the placements.
	Places []string `json:"places"`
}

// Fail marks a placement as failed, groups it with those that failed for the same reason, and returns the error. The error
// should say where it happened, as one from cluster.Node.WrapShard does.
func (r *Run) Fail(cell Cell, err error) error {
	message, place := pgerr.Describe(err), ""
	if placed, ok := errors.AsType[*pgerr.NodeError](err); ok {
		// Only the first sentence is compared, since the detail that follows it is about one shard's rows.
		message, _, _ = strings.Cut(pgerr.Describe(placed.Err), ". ")
		place = placed.Node + ", " + placed.Place
	}
	r.Update(func(p *Progress) {
		p.Set(CellFailed, cell)
		i := slices.IndexFunc(p.Failures, func(f Failure) bool { return f.Message == message })
		if i < 0 && len(p.Failures) < maxFailures {
			i, p.Failures = len(p.Failures), append(p.Failures, Failure{Message: message})
		}
		if i < 0 {
			return
		}
		if p.Failures[i].Count++; len(p.Failures[i].Places) < maxPlaces {
			p.Failures[i].Places = append(slices.Clip(p.Failures[i].Places), place)
		}
	})
	return err
}

// ForgetFailures queues the failed placements again, for another try.
func (p *Progress) ForgetFailures() {
	p.Replace(CellQueued, CellFailed)
	p.Failures, p.Cause = nil, nil
}
