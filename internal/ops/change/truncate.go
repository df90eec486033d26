package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

func (op *operation) truncate(ctx context.Context, cmd script.Truncate) error {
	op.warnOfLoss("empties", cmd.Tables)
	managed, local := op.splitManaged(cmd.Tables)
	if op.Cascade {
		reached, err := op.referringReferenceTables(ctx)
		if err != nil {
			return err
		}
		managed = append(managed, reached...)
	}
	if len(managed) == 0 {
		return op.runOnCoordinator(ctx)
	}
	emptied, err := op.truncateTemplates(ctx, managed)
	if err != nil {
		return err
	}
	for _, t := range emptied {
		// The templates have shown that the cascade goes no further than it may.
		op.onShards(t, func(index int) []string {
			return []string{ddl.Truncate([]sqltext.Name{ddl.Shard(t, index)}, false, true)}
		})
		if t.Reference() {
			local = append(local, t.Name)
		}
	}
	op.guard(emptied)
	routers := op.out.tables.Where(func(t topology.Table) bool { return !t.Reference() })
	fired, err := op.enabledEvents(ctx, routers)
	if err != nil {
		return err
	}
	if fired&onTruncate != 0 {
		return refusef("trigger_skipped", "emptying the shards would skip a TRUNCATE trigger. Use DELETE, or drop the trigger first.")
	}
	if len(local) > 0 {
		if err := op.onRouters(ctx, "SET LOCAL shardhelm.copies = off", ddl.Truncate(local, cmd.RestartIdentity, op.Cascade), "SET LOCAL shardhelm.copies = on"); err != nil {
			return err
		}
	}
	if !cmd.RestartIdentity {
		return nil
	}
	return op.restartSequences(ctx, routers)
}

// referringReferenceTables follows the foreign keys that only the coordinator's own tables have.
func (op *operation) referringReferenceTables(ctx context.Context) ([]relation, error) {
	var named []uint32
	for _, r := range op.names {
		// Every constraint that is no foreign key refers to OID 0.
		if oid := cmp.Or(r.table.Router, r.oid); oid != 0 {
			named = append(named, oid)
		}
	}
	referrers, err := op.q.ListReferrers(ctx, named)
	var reached []relation
	for _, t := range op.tables {
		if slices.Contains(referrers, t.Router) && !slices.Contains(named, t.Router) {
			reached = append(reached, relation{name: t.Name, table: t})
			op.warn(HazardDataLoss, "also empties %s, through a foreign key.", t.Name)
		}
	}
	return reached, err
}

// truncateTemplates returns the tables that lose their rows, those that a CASCADE reaches included.
func (op *operation) truncateTemplates(ctx context.Context, managed []relation) (emptied topology.Tables, err error) {
	var templates []sqltext.Name
	for _, r := range managed {
		templates = append(templates, templateName(r))
		if err := op.markChanged(ctx, r.table); err != nil {
			return nil, err
		}
	}
	// TRUNCATE is sure to give each table a new file only in a subtransaction of its own. The new files show which tables it emptied.
	err = op.inSavepoint(ctx, func() (err error) {
		emptied, err = op.onTemplates(ctx, generatedSQL(ddl.Truncate(templates, false, op.Cascade)))
		return err
	})
	for _, t := range emptied {
		if op.out.tables.Get(t.ID).ID == 0 {
			op.warn(HazardDataLoss, "also empties %s, through a foreign key.", t.Name)
		}
		if err := op.markChanged(ctx, t); err != nil {
			return nil, err
		}
	}
	return emptied, err
}

func (op *operation) restartSequences(ctx context.Context, routers topology.Tables) error {
	for _, t := range routers {
		sequences, err := op.q.ListOwnedSequences(ctx, t.Router)
		if err != nil {
			return fmt.Errorf("list the sequences of %s: %w", t.Name, err)
		}
		for _, s := range sequences {
			if err := op.onRouters(ctx, ddl.RestartSequence(catalog.Sequence(s).Qualified())); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkTruncate refuses, in a body, a TRUNCATE of a reference table that shards refer to. Each copy would be emptied by itself.
func (s *session) checkTruncate(ctx context.Context, st script.Statement, cmd script.Truncate) error {
	var emptied []uint32
	for _, name := range cmd.Tables {
		r, err := s.resolve(ctx, name)
		if err != nil {
			return err
		}
		emptied = append(emptied, cmp.Or(r.table.Router, r.oid))
	}
	if st.Cascade {
		referrers, err := s.q.ListReferrers(ctx, emptied)
		if err != nil {
			return err
		}
		emptied = append(emptied, referrers...)
	}
	keys, err := s.foreignKeys(ctx)
	for _, t := range s.tables.Where(func(t topology.Table) bool { return t.Reference() && slices.Contains(emptied, t.Router) }) {
		if slices.ContainsFunc(keys, func(key queries.ListKeyActionsRow) bool { return key.Referenced == s.templates[t.ID].OID }) {
			return verdict.Problemf("router_alone", "the copies of %s cannot be emptied apart from the shards that refer to them. "+
				"Write the TRUNCATE as a statement by itself.", t.Name).WithFix(fixFor(st)).Err()
		}
	}
	return err
}
