package readiness

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// rehearse lets PostgreSQL find what the checks have missed. It is skipped if they found problems, which it would only repeat.
func (s *survey) rehearse(ctx context.Context) error {
	if len(s.report.Problems) > 0 {
		return nil
	}
	var views []catalog.View
	for m, t := range definitions(s.sharded()...) {
		for _, view := range m.dependents[t.OID].Views {
			if !slices.ContainsFunc(views, func(other catalog.View) bool { return other.OID == view.OID }) {
				views = append(views, view)
			}
		}
	}
	r, workers := rehearsal.New(s.report.Tables, s.objects), s.nodes.Workers()
	for _, part := range []func() error{
		func() error { return r.Templates(ctx, s.conn) },
		func() error { return r.Routers(ctx, s.conn, workers[0].ID) },
		func() error { return r.Views(ctx, s.conn, views) },
	} {
		if err := s.report.Absorb(part()); err != nil || len(s.report.Problems) > 0 {
			return err
		}
	}
	err := s.report.Absorb(r.OnWorkers(ctx, s.cluster, workers))
	if err != nil && ctx.Err() == nil {
		s.report.Resources.Unreachable = err
		s.refuse(verdict.Problemf("node_unreachable", "Cannot check %s.", pgerr.Describe(err)))
		return nil
	}
	return err
}
