package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// routine is what a function names in its own body.
type routine struct {
	volatile  bool
	relations []sqltext.Name
	callees   []sqltext.Name
}

// functionReads is the relations that a call may read, itself or through the functions that it calls.
type functionReads struct {
	// fresh holds those read under a volatile function, which sees what the calling statement has written so far.
	// The others are read as they were when the statement began.
	fresh, stable []sqltext.Name
}

// routines returns the functions of a name.
func (s *session) routines(ctx context.Context, name string) ([]routine, error) {
	calls, err := s.calls(ctx, script.Fragment{Functions: []sqltext.Name{{Name: name}}})
	routines := slices.Clone(s.skippedFunctions[name])
	for _, call := range calls {
		body := script.ReadBody(call.Source)
		r := routine{volatile: call.Volatility == "v", relations: body.Queried}
		for st := range body.Statements() {
			r.callees = appendNew(r.callees, st.Functions...)
		}
		for i, relation := range call.Relations {
			r.relations = append(r.relations, sqltext.Name{Schema: call.RelationSchemas[i], Name: relation})
		}
		for _, callee := range call.Callees {
			r.callees = append(r.callees, sqltext.Name{Name: callee})
		}
		routines = append(routines, r)
	}
	return routines, err
}

func (s *session) readsOf(ctx context.Context, function string) (functionReads, error) {
	if known, ok := s.catalogCache.reads[function]; ok {
		return known, nil
	}
	type pendingCall struct {
		function string
		fresh    bool
	}
	var found functionReads
	queue := []pendingCall{{function: function}}
	for i := 0; i < len(queue); i++ {
		routines, err := s.routines(ctx, queue[i].function)
		if err != nil {
			return functionReads{}, err
		}
		for _, r := range routines {
			fresh := queue[i].fresh || r.volatile
			if fresh {
				found.fresh = appendNew(found.fresh, r.relations...)
			} else {
				found.stable = appendNew(found.stable, r.relations...)
			}
			for _, callee := range r.callees {
				queue = appendNew(queue, pendingCall{callee.Name, fresh})
			}
		}
	}
	s.catalogCache.reads[function] = found
	return found, nil
}

// checkCallsOfWrite refuses a write of several rows that calls a function which would misread the table between them.
func (op *operation) checkCallsOfWrite(ctx context.Context, write *script.Write, calls calls, written []int32) error {
	if write.OneRow() && !calls.returnsSet() {
		return nil
	}
	defaults, err := op.defaultCalls(ctx, write, withIDs(op.tables, written))
	if err != nil {
		return err
	}
	for _, function := range slices.Concat(bareNames(op.CallsBetweenRows(write)), defaults) {
		read, err := op.readsOf(ctx, function)
		if err != nil {
			return err
		}
		if err := op.checkFunctionReads(ctx, function, read.stable, written); err != nil {
			return err
		}
		if err := op.checkBatching(ctx, write, function, read.fresh, written); err != nil {
			return err
		}
	}
	return nil
}

// checkBatching refuses an INSERT whose rows postgres_fdw holds back while a function looks for them.
// It sends each row at once if the statement has RETURNING, or the table a row trigger for inserts.
func (op *operation) checkBatching(ctx context.Context, write *script.Write, function string, read []sqltext.Name, written []int32) error {
	if write.Verb != script.Insert || write.Returns() {
		return nil
	}
	missed, err := op.sharingRows(ctx, read, written)
	if err != nil || len(missed) == 0 {
		return err
	}
	triggers, err := op.triggersOf(ctx, withIDs(op.tables, written))
	const rowInsert = forEachRow | catalog.OnInsert
	if err != nil || slices.ContainsFunc(triggers, func(h trigger) bool { return catalog.Event(h.Events)&rowInsert == rowInsert }) {
		return err
	}
	return refusef("batched_insert", "this INSERT calls %s, which reads %s. A router sends rows in batches, so the function would miss "+
		"those inserted before. Add a RETURNING clause, which makes it send them one by one, or insert one row at a time.", sqltext.Ident(function), missed[0])
}

// defaultCalls returns the functions in the defaults that an INSERT may use.
func (s *session) defaultCalls(ctx context.Context, write *script.Write, tables topology.Tables) ([]string, error) {
	if write.Verb != script.Insert {
		return nil, nil
	}
	var functions []string
	for _, t := range tables {
		columns, err := s.columnsOf(ctx, t)
		if err != nil {
			return nil, err
		}
		for position, column := range columns {
			if len(column.DefaultCalls) > 0 && write.TakesDefault(column.Name, position) {
				functions = appendNew(functions, column.DefaultCalls...)
			}
		}
	}
	return functions, nil
}
