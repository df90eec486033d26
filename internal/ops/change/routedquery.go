package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// checkRoutedQuery refuses a query that would fail, or give a wrong result, through a router. Used says that something depends on the
// query's rows.
func (op *operation) checkRoutedQuery(ctx context.Context, cmd script.Query, calls calls, used bool) error {
	for _, name := range op.Relations {
		if r := op.names[name]; r.sharded() && op.UsesCTID {
			return refusef("ctid", "rows on different shards of %s have the same ctid. Tell them apart by their primary key.", r.name)
		}
	}
	refused := refusedInReads(used)
	if len(cmd.Written) > 0 {
		refused = refusedInWrites
	}
	if err := op.checkQuirks(ctx, op.Statement, refused); err != nil {
		return err
	}
	if err := op.checkOwnWrites(ctx, cmd, calls); err != nil || len(cmd.Written) == 0 {
		return err
	}
	for _, write := range op.Writes() {
		written, err := op.distributedTablesOf(ctx, write.Table)
		if err != nil {
			return err
		}
		for _, t := range withIDs(op.tables, written) {
			if err := op.checkCallsOfWrite(ctx, write, calls, []int32{t.ID}); err != nil {
				return err
			}
			if err := op.checkCycle(ctx, write, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// refusedInWrites picks the quirks for which a writing statement is refused. The quirks of row locks do a script no harm, and checkOwnWrites
// checks for own writes more thoroughly than the quirk does.
func refusedInWrites(code string, _ topology.Table) bool {
	return code != script.QuirkSkipLocked && code != script.QuirkLimitLock && code != script.QuirkOwnWrites
}

// refusedInReads picks the quirks for which a query is refused. ONLY finds no rows in a partitioned table on one database either.
func refusedInReads(used bool) func(string, topology.Table) bool {
	return func(code string, t topology.Table) bool {
		return code == script.QuirkTableSample || used && (code == script.QuirkSystemColumn || code == script.QuirkOnly && !t.Partitioned)
	}
}

// checkQuirks refuses a statement for some of the quirks that it has on the distributed tables that it names.
func (s *session) checkQuirks(ctx context.Context, st script.Statement, refused func(code string, t topology.Table) bool) error {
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

func ownWritesProblem(name sqltext.Name, how, advice string) verdict.Problem {
	return verdict.Problemf(script.QuirkOwnWrites, "this statement writes a distributed table and also %s %s. "+
		"Through a router it would see its own writes, and give wrong rows. %s", how, name, advice)
}

// checkOwnWrites refuses a write that also reads its target. A link opens its
// cursors in mid-statement, and each sees what the statement has written so far.
func (op *operation) checkOwnWrites(ctx context.Context, cmd script.Query, calls calls) error {
	written, err := op.distributedTablesOf(ctx, cmd.Written...)
	if err != nil || len(written) == 0 {
		return err
	}
	stale, err := op.sharingRows(ctx, op.Sources(), written)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		return ownWritesProblem(stale[0], "reads", "Copy what it reads to a table first.").WithFix(op.WithTemporaryCopies(stale)).Err()
	}
	for _, call := range calls {
		// A volatile function sees the statement's writes on one database too.
		if call.Volatility == "v" {
			continue
		}
		if err := op.checkFunctionReads(ctx, call.Name, script.Mentions(call.Source), written); err != nil {
			return err
		}
	}
	for i := 1; i < len(cmd.Written); i++ {
		if written, err = op.distributedTablesOf(ctx, cmd.Written[:i]...); err == nil {
			stale, err = op.sharingRows(ctx, cmd.Written[i:i+1], written)
		}
		if err != nil {
			return err
		}
		if len(stale) > 0 {
			return ownWritesProblem(stale[0], "has a second write to", "Make it two statements, with the rows in a table in between.").Err()
		}
	}
	return nil
}

func (s *session) checkFunctionReads(ctx context.Context, function string, read []sqltext.Name, written []int32) error {
	stale, err := s.sharingRows(ctx, read, written)
	if err != nil || len(stale) == 0 {
		return err
	}
	return ownWritesProblem(stale[0], "calls "+function+", which reads", "Put the function's results in a table first.").Err()
}

// sharingRows returns the relations that show rows of one of the tables: as that table, its parent, its partition or a view.
func (s *session) sharingRows(ctx context.Context, names []sqltext.Name, tables []int32) ([]sqltext.Name, error) {
	var related topology.Tables
	for _, t := range withIDs(s.tables, tables) {
		related = append(related, s.relatives(t)...)
	}
	var found []sqltext.Name
	for _, name := range names {
		ids, err := s.distributedTablesOf(ctx, name)
		if err != nil {
			return nil, err
		}
		if s.resolved[name].kind != catalog.MaterializedView && len(withIDs(related, ids)) > 0 {
			found = append(found, name)
		}
	}
	return found, nil
}
