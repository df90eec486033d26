package session

import (
	"maps"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// statement is a request, with all that has been decided about one run of it.
type statement struct {
	*script.Request
	onWorkers remote.Statement
	// readOnly says that it has been proved to write and lock nothing. mayChangeSettings says that it has not been proved to change none.
	readOnly, mayChangeSettings bool

	// rewritten, if its SQL is not empty, is what runs in the request's place, with the given arguments.
	rewritten script.Rewritten
	arguments arguments
	// constraints holds those of a SET CONSTRAINTS that the shards have.
	constraints []remote.ShardConstraint
	// job is set if it runs as one.
	job *pendingJob
	// shape is what it is counted under, and reason why it is routed.
	shape  *direct.Shape
	reason string
}

// unknownRequest stands for a prepared statement or a cursor that the gateway has not seen being made, as within a function.
var unknownRequest = &script.Request{Kind: script.WriteRequest, ChangesSettings: true, MayLockForUpdate: true}

// source says where a request has come from.
type source struct {
	// prepared says that it is the prepared statement of the given name, which is being bound to the given arguments.
	prepared  bool
	name      string
	arguments arguments
}

// plan decides how a request runs. For that it may run statements of its own in the client's transaction.
func (s *Session) plan(r *script.Request, from source) (*statement, error) {
	st := &statement{Request: r, mayChangeSettings: r.ChangesSettings, arguments: from.arguments}
	if r.Kind == script.CommitRequest || r.Kind == script.RollbackRequest {
		s.untold.direct = false // it is too late for that to matter
	}
	if s.status == wire.InFailed {
		return st, nil // the coordinator refuses all but a rollback
	}
	effective := r
	if r.Executes != "" {
		effective = s.statementNamed(r.Executes).parsed()
	}
	if _, sets := effective.Settings[linkNameSetting]; sets {
		return nil, s.refuse(refuseToken())
	}
	if !r.Kind.UsesRows() {
		return st, nil
	}
	err := s.refreshSettings()
	// A Query has been looked at as a whole.
	if err == nil && r.ChangesCatalog && from.prepared {
		st.job, err = s.findJob(r.SQL, []*script.Request{r})
	}
	if err != nil || st.job != nil {
		return st, err
	}
	catalog := s.server.Maps.Current()
	plain := !effective.ChangesSettings && catalog.DoesOnlyWhatItSays(r) && catalog.DoesOnlyWhatItSays(effective)
	st.readOnly, st.mayChangeSettings = plain && effective.Kind == script.ReadRequest && r.Kind != script.WriteRequest, !plain
	st.onWorkers = remote.Statement{OwnSnapshot: st.readOnly, Procedure: r.Kind == script.ProcedureRequest, LockOn: lockOn(catalog, effective)}
	if r.Kind != script.ProcedureRequest && (len(effective.Updated)+len(effective.Locks) > 0 || effective.Deletes || !plain && len(effective.Functions) > 0) {
		s.lockInOrder()
	}
	switch {
	case len(r.Constraints) > 0:
		return st, s.findConstraints(st)
	case len(effective.Suspects) > 0:
		return st, s.rewrite(st, effective, from, !plain)
	case s.migrates && r.IsQuery && r.Kind == script.ReadRequest && slices.ContainsFunc(r.Relations, script.IsKeyCatalog):
		return st, s.showKeys(st, from)
	}
	return st, nil
}

// lockInOrder keeps the rest of the transaction from scanning several workers at once. Two statements that lock the
// same rows would otherwise each get some, and deadlock.
func (s *Session) lockInOrder() {
	if !s.locksInOrder {
		s.call("SELECT pg_catalog.set_config('enable_async_append', 'off', true)", arguments{})
		s.locksInOrder = true
	}
}

func lockOn(m *clustermap.Map, r *script.Request) func(table string) script.LockStrength {
	return func(table string) script.LockStrength { return m.LockOn(r, table) }
}

// mayWrite reports whether the gateway must end the statement's transaction itself.
func (st *statement) mayWrite() bool {
	return st.Kind.UsesRows() && !st.readOnly && st.Kind != script.ConstraintsRequest
}

// run has send send a statement, and awaits its reply. send must end with a Sync if the statement controls the transaction.
func (s *Session) run(st *statement, send func(holdTag bool)) (err error) {
	s.server.Statements.Add(1)
	began := time.Now()
	if st.Kind == script.CommitRequest {
		err = s.releaseTag(s.commit(func() { send(true) }))
	} else {
		err = s.onWorkers(st.onWorkers, func() error {
			s.mayWrite = s.mayWrite || st.mayWrite()
			if st.Kind == script.ConstraintsRequest {
				send(true)
				return s.releaseTag(s.setConstraints(st))
			}
			send(false)
			return s.drain()
		})
	}
	if st.mayChangeSettings {
		s.settings.noteChange()
	}
	// A trigger or a stable function can change the role too, which a direct statement must not miss.
	if st.mayChangeSettings || st.mayWrite() || s.server.Maps.Current().CallsApplicationCode(st.Request) {
		s.direct.noteChange()
	}
	s.changedCatalog, s.holdsCursor = s.changedCatalog || st.ChangesCatalog, s.holdsCursor || st.HoldsCursor
	if err == nil {
		s.count(st, time.Since(began))
		s.noteEffects(st.Request)
	}
	return err
}

// count notes a routed statement that has succeeded, once however often its portal is executed.
func (s *Session) count(st *statement, took time.Duration) {
	if st.reason == "" || !st.Kind.UsesRows() {
		return
	}
	if st.shape == nil {
		st.shape = s.server.Shapes.Add(unreadShape, unknownRequest)
	}
	s.server.Shapes.Count(st.shape, st.reason, took)
	st.reason = ""
}

// onWorkers tells the workers' side which statement the links serve during some work.
func (s *Session) onWorkers(statement remote.Statement, work func() error) error {
	s.deadlocked.Store(false)
	s.workers.BeginStatement(statement)
	defer s.workers.EndStatement()
	return work()
}

// savepoint is one of the client's savepoints.
type savepoint struct {
	name string
	mark int
}

// noteEffects follows what a statement that has succeeded has done to the session.
func (s *Session) noteEffects(r *script.Request) {
	for name := range r.Settings {
		if !slices.Contains(s.namedSettings, name) {
			s.namedSettings = append(s.namedSettings, name)
		}
	}
	latest := len(s.savepoints) - 1
	for latest >= 0 && s.savepoints[latest].name != r.Name {
		latest--
	}
	switch kind := r.Kind; {
	case kind == script.PrepareRequest:
		s.statements[r.Name] = &prepared{request: r.Prepared, onCoordinator: true}
	case kind == script.DeallocateRequest && r.Name != "":
		delete(s.statements, r.Name)
	case kind == script.DeallocateRequest:
		maps.DeleteFunc(s.statements, func(name string, _ *prepared) bool { return name != "" })
	case kind == script.SavepointRequest:
		s.savepoints = append(s.savepoints, savepoint{name: r.Name, mark: s.workers.Mark()})
	case kind == script.ReleaseRequest && latest >= 0:
		s.savepoints = s.savepoints[:latest]
		s.workers.EndSavepoint(latest+2, false)
	case kind == script.RollbackToRequest:
		s.locksInOrder = false
		s.settings.noteRollback()
		if s.direct.noteRollback(); latest >= 0 {
			s.savepoints = s.savepoints[:latest+1]
			s.workers.EndSavepoint(latest+2, true)
			s.workers.RollBackTo(s.savepoints[latest].mark)
		}
	case slices.Contains([]script.RequestKind{script.CommitRequest, script.RollbackRequest, script.PrepareTransactionRequest}, kind):
		s.transactionEnded()
	}
}

// settle lets go of what the workers hold for a transaction that has ended, or for the part of one that has failed.
func (s *Session) settle() {
	switch {
	case !s.inTransaction():
		s.transactionEnded()
	case s.status != wire.InFailed:
	case len(s.savepoints) == 0:
		s.workers.End()
	default:
		s.workers.EndSavepoint(len(s.savepoints)+1, true)
	}
}

// transactionEnded may be called more than once for a transaction. With AND CHAIN the next one has already begun.
func (s *Session) transactionEnded() {
	s.workers.End()
	s.settings.noteEnd(s.status != wire.Idle)
	s.direct.noteEnd(s.status != wire.Idle)
	if s.changedCatalog {
		s.catalogChangedAt = time.Now()
	}
	s.transaction = transaction{}
	clear(s.portals)
}
