package drift

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func (v *visit) mend(ctx context.Context, s site) error {
	look := func(ctx context.Context) (patch, error) {
		sc, err := readSites(ctx, v.conn.Q, s)
		if err != nil {
			return patch{}, err
		}
		return sc.compare(s), nil
	}
	switch s.role {
	case asCopy:
		return v.withCoordinator(ctx, func(coordinator *cluster.Conn) error { return v.mendCopy(ctx, coordinator, s, look) })
	case asFollower:
		return v.mendFollower(ctx, s)
	case asTemplate:
		return v.mendOnce(ctx, look)
	case asWorker:
		return v.mendOnce(ctx, func(ctx context.Context) (patch, error) {
			return compareWorker(ctx, v.run.Cluster.Queries, v.conn, s, nil)
		})
	case asRouter, asSource, asShard:
	}
	if _, err := v.strip(ctx, look); err != nil {
		return err
	}
	return v.build(ctx, look)
}

// A looker compares a site as the visit's transaction has left it so far.
type looker func(context.Context) (patch, error)

// mendOnce is for a site whose repair drops no column, and so needs no second look.
func (v *visit) mendOnce(ctx context.Context, look looker) error {
	p, err := look(ctx)
	if err == nil {
		err = v.apply(ctx, p, attach)
	}
	if err != nil {
		return err
	}
	return v.conn.Run(ctx, "COMMIT")
}

// strip removes what is wrong, and gives the site its columns. It returns what it found.
func (v *visit) strip(ctx context.Context, look looker) (patch, error) {
	p, err := look(ctx)
	if err == nil {
		err = v.apply(ctx, p, createRoutes)
	}
	return p, err
}

// build looks again, since a column takes its indexes and constraints with it.
// It adds what is missing, and commits only if no difference is left.
func (v *visit) build(ctx context.Context, look looker) error {
	p, err := look(ctx)
	if err != nil {
		return err
	}
	if err := v.apply(ctx, p, attach); err != nil {
		return err
	}
	if p, err = look(ctx); err != nil {
		return err
	}
	if len(p.differences) > 0 {
		d := p.differences[0]
		return verdict.Problemf("not_repairable", "The %s of %s on %s would still differ, so it was left as it was. %s", p.role, d.table, v.node, d.message).Err()
	}
	return v.conn.Run(ctx, "COMMIT")
}

// permit refuses a patch with a hazard that came up after the job was planned.
func (v *visit) permit(p patch) error {
	risks, problems := p.weigh()
	for _, r := range risks {
		if !slices.Contains(v.Accepted, r) {
			return verdict.Problemf("unforeseen", "The repair on %s has a hazard that its plan did not show, so it stopped there: %s", v.node, r.Hazard.Message).Err()
		}
	}
	return verdict.Refuse(problems...)
}

// apply runs a patch up to a stage.
func (v *visit) apply(ctx context.Context, p patch, last stage) error {
	if err := v.permit(p); err != nil {
		return err
	}
	err := v.conn.Run(ctx, p.statements(last)...)
	if p.role == asShard {
		return v.node.WrapShard(p.root().Name.String(), p.index, err)
	}
	return err
}

// mendCopy stops writes to the reference table until its copy has committed.
func (v *visit) mendCopy(ctx context.Context, coordinator *cluster.Conn, s site, look looker) error {
	if err := coordinator.Run(ctx, stopWrites(s.root())); err != nil {
		return err
	}
	rest := coordinator.KeepAlive(ctx)
	found, err := v.strip(ctx, look)
	if rest(); err != nil {
		return err
	}
	rows, err := compareRows(ctx, coordinator, v.conn, s.root())
	if err != nil {
		return err
	}
	if len(rows) > 0 {
		// A change of columns has said for itself whether it costs rows.
		if !found.changesColumns() && !v.Refill {
			if err := v.permit(patch{site: s, differences: rows}); err != nil {
				return err
			}
		}
		if err := refillCopy(ctx, coordinator, v.conn, s.root()); err != nil {
			return err
		}
	}
	defer coordinator.KeepAlive(ctx)()
	return v.build(ctx, look)
}

func (v *visit) mendFollower(ctx context.Context, s site) error {
	var lead *routing.Update
	err := v.withCoordinator(ctx, func(coordinator *cluster.Conn) (err error) {
		lead, err = s.readLead(ctx, coordinator.Q)
		return coordinator.Node.Wrap(err)
	})
	if err != nil {
		return err
	}
	look := func(ctx context.Context) (patch, error) {
		sc, err := findSites(ctx, v.conn.Q, []site{s})
		if err != nil {
			return patch{}, err
		}
		return sc.follow(ctx, v.conn, s, lead)
	}
	if _, err := v.strip(ctx, look); err != nil {
		return err
	}
	return v.build(ctx, look)
}
