package jobs

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Requester is who asks for a job, and what they have agreed to.
type Requester struct {
	Name string
	// Accept holds the codes of the hazards that they accept.
	Accept []string
	// Plan is the saved plan that the job runs, or 0, and Shown the effects that it showed.
	Plan  int64
	Shown verdict.Digests
	// Unapproved says that hazards need an approval, which the request lacks.
	Unapproved bool
}

// Permit returns nil if a job with the verdict may be queued.
func (r Requester) Permit(v verdict.Verdict) error {
	switch {
	case r.Plan != 0 && len(v.Problems) > 0:
		return &verdict.StaleError{Problems: v.Problems}
	case r.Plan != 0:
		if err := v.Shown().Within(r.Shown); err != nil {
			return err
		}
	}
	if r.Unapproved && len(v.Hazards) > 0 && len(v.Problems) == 0 {
		return verdict.ErrUnapproved
	}
	return v.Permit(r.Accept)
}

// CheckEffects stops a job that runs a saved plan before it does anything that the plan did not show. Other jobs may have run
// while it was queued. It must not be called from several goroutines at once.
func (r *Run) CheckEffects(ctx context.Context, effects verdict.Effects) error {
	if !r.shownRead {
		shown, err := r.Cluster.Queries.GetEffectsOfJob(ctx, r.ID)
		if err != nil && !pgerr.IsNoRows(err) {
			return r.Cluster.Coordinator().Wrap(fmt.Errorf("read the job's plan: %w", err))
		}
		r.shown, r.shownRead, r.planned = shown, true, err == nil
	}
	if !r.planned {
		return nil
	}
	return effects.Within(r.shown)
}
