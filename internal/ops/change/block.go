package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// bodyAccess is the tables that a DO block or a function uses, directly or through the functions that it calls.
type bodyAccess struct {
	// queried holds the tables that its queries name, and filled those that they add rows to.
	queried, filled []sqltext.Name
}

func (d *bodyAccess) add(more bodyAccess) {
	d.queried, d.filled = appendNew(d.queried, more.queried...), appendNew(d.filled, more.filled...)
}

// checkedFunctions holds, by their source text, the functions that have already been checked for one statement, with the tables that they use.
type checkedFunctions map[string]bodyAccess

func (op *operation) block(ctx context.Context, cmd script.Block) error {
	done, err := op.checkBody(ctx, "this DO block", cmd.Body, checkedFunctions{})
	if err != nil {
		return err
	}
	if err := op.checkCursors(ctx, op.cursors, done.filled); err != nil {
		return err
	}
	if err := op.claimObjects(ctx); err != nil {
		return err
	}
	linked, err := op.usesLinks(ctx, done.queried)
	if err != nil {
		return err
	}
	if op.mayUseLinks(); linked {
		op.throughRouters(true)
	}
	op.withKeepAlive(ctx, op.String(), func() { op.warnOfCatalog(cmd.Body) })
	if op.rehearsal {
		op.skipped, op.locals.opaque = skippedAnything, true
		return nil
	}
	return op.runLocal(ctx, true)
}

// checkBody refuses a DO block or a function if it, or a function that it calls, has a statement that would be refused in a script.
func (op *operation) checkBody(ctx context.Context, subject string, body script.Body, seen checkedFunctions) (bodyAccess, error) {
	if body.Commits {
		return bodyAccess{}, refusef("transaction_control", "%s commits or rolls back, which it cannot do inside a step. "+
			"Take that out, or write each batch as a statement with COMMIT after it.", subject)
	}
	if err := op.checkNotManaged(ctx, subject, body.Altered, ""); err != nil {
		return bodyAccess{}, err
	}
	done, open := bodyAccess{queried: slices.Clone(body.Queried)}, cursors{}
	for st := range body.Statements() {
		if err := op.pingIfIdle(ctx); err != nil {
			return bodyAccess{}, err
		}
		if err := op.track(ctx, st, open); err != nil {
			return bodyAccess{}, err
		}
		more, err := op.checkInner(ctx, subject, st, open, seen)
		if err != nil {
			return bodyAccess{}, err
		}
		done.add(more)
	}
	return done, nil
}

// checkInner checks one statement of a body.
func (op *operation) checkInner(ctx context.Context, subject string, st script.Statement, open cursors, seen checkedFunctions) (bodyAccess, error) {
	within := func(err error) error { return prefixRefusal("in "+subject+": ", err) }
	switch cmd := st.Command.(type) {
	case script.Calls:
		called, err := op.checkCalls(ctx, st.Functions, seen)
		if err != nil {
			return bodyAccess{}, err
		}
		return called, within(op.checkCursors(ctx, open, called.filled))
	case script.Query:
		called, err := op.checkCalls(ctx, st.Functions, seen)
		if err != nil {
			return bodyAccess{}, err
		}
		err = op.operation(st).checkInnerQuery(ctx, cmd, open, called)
		called.add(bodyAccess{filled: cmd.Filled})
		return called, within(err)
	case script.Truncate:
		return bodyAccess{}, within(op.checkTruncate(ctx, st, cmd))
	case script.AlterTable:
		if err := op.checkInnerEnableTrigger(ctx, cmd); err != nil {
			return bodyAccess{}, within(err)
		}
	case script.Unsupported:
		if cmd.Code == script.CodeTooLong {
			return bodyAccess{}, within(refusef(cmd.Code, "%s", cmd.Reason))
		}
	}
	if concernsShards(st) {
		if err := op.checkNotManaged(ctx, subject, st.Targets, fixFor(st)); err != nil {
			return bodyAccess{}, err
		}
	}
	return bodyAccess{}, op.checkLocal(ctx, st)
}

func (op *operation) checkInnerQuery(ctx context.Context, cmd script.Query, open cursors, called bodyAccess) (err error) {
	for _, name := range op.Relations {
		if op.names[name], err = op.resolve(ctx, name); err != nil {
			return err
		}
	}
	calls, err := op.calls(ctx, op.Fragment)
	if err != nil {
		return err
	}
	if err := op.checkRoutedQuery(ctx, cmd, calls, true); err != nil {
		return err
	}
	return op.trackCursors(ctx, open, cmd, called)
}

// checkCalls is checkBody for the functions of some names. It reads each only once.
func (op *operation) checkCalls(ctx context.Context, names []sqltext.Name, seen checkedFunctions) (bodyAccess, error) {
	calls, err := op.calls(ctx, script.Fragment{Functions: names})
	if err != nil {
		return bodyAccess{}, err
	}
	var all bodyAccess
	for _, call := range calls {
		done, known := seen[call.Source]
		if !known && call.Source != "" {
			seen[call.Source] = bodyAccess{}
			var body script.Body
			op.withKeepAlive(ctx, call.Source, func() { body = script.ReadBody(call.Source) })
			done, err = op.checkBody(ctx, "function "+sqltext.Ident(call.Name), body, seen)
			seen[call.Source] = done
		}
		if err != nil {
			return bodyAccess{}, err
		}
		all.add(done)
	}
	return all, nil
}

// checkNotManaged refuses a body that would change the definition of a distributed or reference table.
func (op *operation) checkNotManaged(ctx context.Context, subject string, names []sqltext.Name, fix string) error {
	for _, name := range names {
		r, err := op.resolve(ctx, name)
		if err != nil {
			return err
		}
		if r.managed() {
			return verdict.Problemf("router_alone", "%s would change %s without its shards. "+
				"Write the statement by itself; IF EXISTS and IF NOT EXISTS work there.", subject, r.name).WithFix(fix).Err()
		}
	}
	return nil
}

// fixFor returns a body's statement as a script, or "" if a part of it is known only at run time.
func fixFor(st script.Statement) string {
	if st.HasUnknownParts() {
		return ""
	}
	return joinStatements(st.String())
}

// concernsShards reports whether a statement, if its target were distributed, would have work for the shards.
func concernsShards(st script.Statement) bool {
	switch cmd := st.Command.(type) {
	case script.AlterTable:
		return slices.ContainsFunc(cmd.Actions, reachesTemplate)
	case script.CreateTable:
		return len(cmd.Parents) > 0
	case script.CreateIndex, script.Drop, script.Rename, script.SetSchema:
		return true
	}
	return false
}

// warnOfCatalog warns of a DO block that may decide what to do from what the catalog says about a distributed or reference table.
func (op *operation) warnOfCatalog(body script.Body) {
	if !slices.ContainsFunc(body.Queried, isCatalog) {
		return
	}
	named := bareNames(slices.Concat(body.Queried, op.Targets))
	for name := range body.Quoted() {
		if slices.ContainsFunc(op.tables, func(t topology.Table) bool { return t.Name.Name == name.Name }) {
			named = appendNew(named, name.Name)
		}
	}
	for _, t := range op.tables {
		if slices.Contains(named, t.Name.Name) {
			op.warn(HazardCatalog, "reads the catalog and names %s, so it may silently do something else than on one database. "+
				"The catalog shows no foreign keys or storage options on a router, and has tables of the same name in hidden schemas.", t.Name)
			return
		}
	}
}

func isCatalog(name sqltext.Name) bool {
	return name.Schema == "information_schema" || name.Schema == "pg_catalog" || name.Schema == "" && strings.HasPrefix(name.Name, "pg_")
}
