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

// doings is what a body does, itself or through the functions that it calls.
type doings struct {
	// queried holds the tables that its queries name, and filled those that they add rows to.
	queried, filled []sqltext.Name
}

func (d *doings) add(more doings) {
	d.queried, d.filled = appendNew(d.queried, more.queried...), appendNew(d.filled, more.filled...)
}

// screened holds the doings of the functions that have been screened for one statement, by their source.
type screened map[string]doings

func (op *operation) block(ctx context.Context, cmd script.Block) error {
	done, err := op.screenBody(ctx, "this DO block", cmd.Body, screened{})
	if err != nil {
		return err
	}
	if err := op.screenCursors(ctx, op.cursors, done.filled); err != nil {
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
	op.meanwhile(ctx, op.String(), func() { op.warnOfCatalog(cmd.Body) })
	if op.rehearsal {
		op.unseen, op.locals.opaque = definitions, true
		return nil
	}
	return op.runLocal(ctx, true)
}

// screenBody refuses in a block or a function, and in those that it calls, what would be refused outside.
func (op *operation) screenBody(ctx context.Context, subject string, body script.Body, seen screened) (doings, error) {
	if body.Commits {
		return doings{}, refusef("transaction_control", "%s commits or rolls back, which it cannot do inside a step. "+
			"Take that out, or write each batch as a statement with COMMIT after it.", subject)
	}
	if err := op.screenAltered(ctx, subject, body.Altered, ""); err != nil {
		return doings{}, err
	}
	done, open := doings{queried: slices.Clone(body.Queried)}, cursors{}
	for st := range body.Statements() {
		if err := op.stayAlive(ctx); err != nil {
			return doings{}, err
		}
		if err := op.follow(ctx, st, open); err != nil {
			return doings{}, err
		}
		more, err := op.screenInner(ctx, subject, st, open, seen)
		if err != nil {
			return doings{}, err
		}
		done.add(more)
	}
	return done, nil
}

// screenInner screens one statement of a body.
func (op *operation) screenInner(ctx context.Context, subject string, st script.Statement, open cursors, seen screened) (doings, error) {
	within := func(err error) error { return prefixed("in "+subject+": ", err) }
	switch cmd := st.Command.(type) {
	case script.Calls:
		called, err := op.screenCalls(ctx, st.Functions, seen)
		if err != nil {
			return doings{}, err
		}
		return called, within(op.screenCursors(ctx, open, called.filled))
	case script.Query:
		called, err := op.screenCalls(ctx, st.Functions, seen)
		if err != nil {
			return doings{}, err
		}
		err = op.operation(st).screenInnerQuery(ctx, cmd, open, called)
		called.add(doings{filled: cmd.Filled})
		return called, within(err)
	case script.Truncate:
		return doings{}, within(op.screenTruncate(ctx, st, cmd))
	case script.AlterTable:
		if err := op.screenInnerEnabling(ctx, cmd); err != nil {
			return doings{}, within(err)
		}
	case script.Unsupported:
		if cmd.Code == script.CodeTooLong {
			return doings{}, within(refusef(cmd.Code, "%s", cmd.Reason))
		}
	}
	if concernsShards(st) {
		if err := op.screenAltered(ctx, subject, st.Targets, fixFor(st)); err != nil {
			return doings{}, err
		}
	}
	return doings{}, op.screenLocal(ctx, st)
}

func (op *operation) screenInnerQuery(ctx context.Context, cmd script.Query, open cursors, called doings) (err error) {
	for _, name := range op.Relations {
		if op.names[name], err = op.resolve(ctx, name); err != nil {
			return err
		}
	}
	calls, err := op.calls(ctx, op.Fragment)
	if err != nil {
		return err
	}
	if err := op.routerObstacle(ctx, cmd, calls, true); err != nil {
		return err
	}
	return op.followCursors(ctx, open, cmd, called)
}

// screenCalls is screenBody for the functions of some names. It reads each only once.
func (op *operation) screenCalls(ctx context.Context, names []sqltext.Name, seen screened) (doings, error) {
	calls, err := op.calls(ctx, script.Fragment{Functions: names})
	if err != nil {
		return doings{}, err
	}
	var all doings
	for _, call := range calls {
		done, known := seen[call.Source]
		if !known && call.Source != "" {
			seen[call.Source] = doings{}
			var body script.Body
			op.meanwhile(ctx, call.Source, func() { body = script.ReadBody(call.Source) })
			done, err = op.screenBody(ctx, "function "+sqltext.Ident(call.Name), body, seen)
			seen[call.Source] = done
		}
		if err != nil {
			return doings{}, err
		}
		all.add(done)
	}
	return all, nil
}

// screenAltered refuses a body that would change the definition of a distributed or reference table.
func (op *operation) screenAltered(ctx context.Context, subject string, names []sqltext.Name, fix string) error {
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

// fixFor returns a body's statement as a script, or "" if it is not written out.
func fixFor(st script.Statement) string {
	if st.Guessed() {
		return ""
	}
	return lines(st.String())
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

// warnOfCatalog is for a block that may decide what to do from the catalog's account of a distributed or reference table.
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
			op.warn(HazardCatalog, "", "reads the catalog and names %s, so it may silently do something else than on one database. "+
				"The catalog shows no foreign keys or storage options on a router, and has tables of the same name in hidden schemas.", t.Name)
			return
		}
	}
}

func isCatalog(name sqltext.Name) bool {
	return name.Schema == "information_schema" || name.Schema == "pg_catalog" || name.Schema == "" && strings.HasPrefix(name.Name, "pg_")
}
