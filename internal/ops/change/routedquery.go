package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// routerObstacle refuses a query that would fail, or go wrong, on its way through a router. Used says that something depends on its rows.
func (op *operation) routerObstacle(ctx context.Context, cmd script.Query, calls calls, used bool) error {
	for _, name := range op.Relations {
		if r := op.names[name]; r.sharded() && op.UsesCTID {
			return refusef("ctid", "rows on different shards of %s have the same ctid. Tell them apart by their primary key.", r.name)
		}
	}
	refused := misreads(used)
	if len(cmd.Written) > 0 {
		refused = miswrites
	}
	if err := op.screenQuirks(ctx, op.Statement, refused); err != nil {
		return err
	}
	if err := op.screenOwnWrites(ctx, cmd, calls); err != nil || len(cmd.Written) == 0 {
		return err
	}
	for _, write := range op.Writes() {
		written, err := op.behind(ctx, write.Table)
		if err != nil {
			return err
		}
		for _, t := range withIDs(op.tables, written) {
			if err := op.screenCallsOfWrite(ctx, write, calls, []int32{t.ID}); err != nil {
				return err
			}
			if err := op.screenCycle(ctx, write, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// miswrites picks the quirks for which a statement that writes is refused. Those of locks do a script no harm,
// and screenOwnWrites sees more than its quirk does.
func miswrites(code string, _ topology.Table) bool {
	return code != script.QuirkSkipLocked && code != script.QuirkLimitLock && code != script.QuirkOwnWrites
}

// misreads picks the quirks for which a query is refused. ONLY finds no rows in a partitioned table on one database either.
func misreads(used bool) func(string, topology.Table) bool {
	return func(code string, t topology.Table) bool {
		return code == script.QuirkTableSample || used && (code == script.QuirkSystemColumn || code == script.QuirkOnly && !t.Partitioned)
	}
}

// screenQuirks refuses a statement for some of the quirks that it has on the distributed tables that it names.
func (s *session) screenQuirks(ctx context.Context, st script.Statement, refused func(code string, t topology.Table) bool) error {
	for _, name := range st.Relations {
		r, err := s.resolve(ctx, name)
		if err != nil {
			return err
		}
		if !r.sharded() {
			continue
		}
		for _, quirk := range st.Quirks(r.name, r.table.Key) {
			if refused(quirk.Code, r.table) {
				return verdict.Problemf(quirk.Code, "%s", quirk.Message).WithFix(quirk.Rewrite).Err()
			}
		}
	}
	return nil
}

func seesOwnWrites(name sqltext.Name, how, advice string) verdict.Problem {
	return verdict.Problemf(script.QuirkOwnWrites, "this statement writes a distributed table and also %s %s. "+
		"Through a router it would see its own writes, and give wrong rows. %s", how, name, advice)
}

// screenOwnWrites refuses a write that also reads its target. A link opens its
// cursors in mid-statement, and each sees what the statement has written so far.
func (op *operation) screenOwnWrites(ctx context.Context, cmd script.Query, calls calls) error {
	written, err := op.behind(ctx, cmd.Written...)
	if err != nil || len(written) == 0 {
		return err
	}
	stale, err := op.overlapping(ctx, op.Sources(), written)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		return seesOwnWrites(stale[0], "reads", "Copy what it reads to a table first.").WithFix(op.Staged(stale)).Err()
	}
	for _, call := range calls {
		// A volatile function sees the statement's writes on one database too.
		if call.Volatility == "v" {
			continue
		}
		if err := op.screenFunctionReads(ctx, call.Name, script.Mentions(call.Source), written); err != nil {
			return err
		}
	}
	for i := 1; i < len(cmd.Written); i++ {
		if written, err = op.behind(ctx, cmd.Written[:i]...); err == nil {
			stale, err = op.overlapping(ctx, cmd.Written[i:i+1], written)
		}
		if err != nil {
			return err
		}
		if len(stale) > 0 {
			return seesOwnWrites(stale[0], "has a second write to", "Make it two statements, with the rows in a table in between.").Err()
		}
	}
	return nil
}

func (s *session) screenFunctionReads(ctx context.Context, function string, read []sqltext.Name, written []int32) error {
	stale, err := s.overlapping(ctx, read, written)
	if err != nil || len(stale) == 0 {
		return err
	}
	return seesOwnWrites(stale[0], "calls "+function+", which reads", "Put the function's results in a table first.").Err()
}

// overlapping returns the relations that show rows of one of the tables: as that table, its parent, its partition or a view.
func (s *session) overlapping(ctx context.Context, names []sqltext.Name, tables []int32) ([]sqltext.Name, error) {
	var related topology.Tables
	for _, t := range withIDs(s.tables, tables) {
		related = append(related, s.relatives(t)...)
	}
	var found []sqltext.Name
	for _, name := range names {
		ids, err := s.behind(ctx, name)
		if err != nil {
			return nil, err
		}
		if s.resolved[name].kind != catalog.MaterializedView && len(withIDs(related, ids)) > 0 {
			found = append(found, name)
		}
	}
	return found, nil
}
