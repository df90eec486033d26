package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/script"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func (op *operation) block(ctx context.Context, cmd script.Block) error {
	queried, err := op.screenBody(ctx, "this DO block", cmd.Body, map[string]bool{})
	if err != nil {
		return err
	}
	if err := op.claimObjects(ctx); err != nil {
		return err
	}
	linked, err := op.usesLinks(ctx, queried)
	if err != nil {
		return err
	}
	if op.mayUseLinks(); linked {
		op.throughRouters(true)
	}
	op.warnOfCatalog(cmd.Body)
	if op.rehearsal {
		op.unseen = definitions
		return nil
	}
	return op.runLocal(ctx, true)
}

// screenBody refuses in a block or a function, and in those that it calls, what
// would be refused outside. It returns the tables that their queries name.
func (op *operation) screenBody(ctx context.Context, subject string, body script.Body, seen map[string]bool) ([]sqltext.Name, error) {
	if body.Commits {
		return nil, refusef("transaction_control", "%s commits or rolls back, which it cannot do inside a step. "+
			"Take that out, or write each batch as a statement with COMMIT after it.", subject)
	}
	if err := op.screenDefinitions(ctx, subject, body); err != nil {
		return nil, err
	}
	for _, st := range body.Queries {
		inner := op.operation(st)
		for _, name := range st.Relations {
			var err error
			if inner.names[name], err = op.resolve(ctx, name); err != nil {
				return nil, err
			}
		}
		calls, err := op.calls(ctx, st.Fragment)
		if err != nil {
			return nil, err
		}
		query, _ := st.Command.(script.Query)
		if err := inner.routerObstacle(ctx, query, calls); err != nil {
			return nil, prefixed("in "+subject+": ", err)
		}
	}
	queried, err := op.screenCalls(ctx, body.Called, seen)
	return slices.Concat(body.Queried, queried), err
}

// screenCalls is screenBody for the functions of some names that have not been seen.
func (op *operation) screenCalls(ctx context.Context, names []sqltext.Name, seen map[string]bool) ([]sqltext.Name, error) {
	calls, err := op.calls(ctx, script.Fragment{Functions: names})
	if err != nil {
		return nil, err
	}
	var queried []sqltext.Name
	for _, call := range calls {
		if call.Source == "" || seen[call.Source] {
			continue
		}
		seen[call.Source] = true
		more, err := op.screenBody(ctx, "function "+sqltext.Ident(call.Name), script.ReadBody(call.Source), seen)
		if err != nil {
			return nil, err
		}
		queried = append(queried, more...)
	}
	return queried, nil
}

func (op *operation) screenDefinitions(ctx context.Context, subject string, body script.Body) error {
	refuse := func(names []sqltext.Name, fix string) error {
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
	for _, inner := range body.Definitions {
		if concernsShards(inner) {
			fix := lines(inner.String())
			if inner.Guessed() {
				fix = ""
			}
			if err := refuse(inner.Targets, fix); err != nil {
				return err
			}
		}
		if err := op.screenLocal(ctx, inner); err != nil {
			return err
		}
		if hook, ok := inner.Command.(script.Hook); ok {
			op.noteHook(op.resolved[hook.Table].table, hook)
		}
	}
	return refuse(body.Altered, "")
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
	named := bareNames(slices.Concat(body.Quoted, body.Queried, op.Targets))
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
