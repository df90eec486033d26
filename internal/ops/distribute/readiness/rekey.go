package readiness

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
)

// CheckKeys applies the rules that depend on the key to tables that are distributed by another. The family has the new keys, and its
// routers' definitions with their templates' constraints and indexes. It must hold every table that a foreign key ties to it.
func CheckKeys(ctx context.Context, c *cluster.Cluster, family ddl.Family) (Report, error) {
	var r Request
	for _, root := range family.Roots() {
		r.Members = append(r.Members, Member{Name: root.Name, Key: root.Key})
	}
	read := func(s *survey, ctx context.Context) error { return s.readDistributed(ctx, family) }
	return runSteps(ctx, c, r, []step{
		read, (*survey).readForeignKeys, (*survey).checkUniqueness, (*survey).checkForeignKeys,
		(*survey).warnOfTriggerBodies, (*survey).warnOfFunctions, (*survey).warnOfJob,
	})
}

func (s *survey) readDistributed(ctx context.Context, family ddl.Family) error {
	s.report.Shards = MaxShards // Their number is chosen later, by the key's type.
	for _, asked := range s.Members {
		var defs []catalog.Table
		for _, t := range family.Subtree(asked.Name) {
			router, err := catalog.Read(ctx, s.conn.Q, t.Router)
			if err != nil {
				return err
			}
			def := t.Def
			def.Constraints = slices.Concat(slices.DeleteFunc(slices.Clone(def.Constraints), func(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey }),
				ddl.ForeignKeys(def, s.known, ddl.OwnName))
			// A view that groups by the primary key depends on the router's.
			if i := slices.IndexFunc(def.Constraints, func(c catalog.Constraint) bool { return c.Kind == catalog.PrimaryKey }); i >= 0 {
				def.Constraints[i].OID = router.PrimaryKey().OID
			}
			defs = append(defs, def)
		}
		m := &member{Member: asked}
		var err error
		m.keyType, err = rules.KeyTypeOf(defs[0], m.Key, s.server.Encoding)
		if err := s.report.Absorb(err); err != nil {
			return err
		}
		m.setFamily(defs, len(s.report.Tables))
		s.members, s.report.Tables = append(s.members, m), append(s.report.Tables, m.family...)
	}
	return nil
}
