package session

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/gateway/migration"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// runJob runs a query string as a job, which cannot be a part of the client's transaction:
//
//  1. Refuse what can be refused while the transaction can still be rolled back.
//  2. Commit the transaction.
//  3. Wait for the job.
//  4. If there was a transaction block, begin another with its settings and savepoints. An error fails that one.
func (s *Session) runJob(job *pendingJob) error {
	s.server.Statements.Add(1)
	ctx, stop := s.interruptible(parseTimeout(job.settings["statement_timeout"]))
	defer stop()
	if err := s.drain(); err != nil {
		return err
	}
	inBlock, savepoints, named := s.status != wire.Idle, s.savepoints, s.namedSettings
	if refusal := s.checkJob(ctx, job, inBlock || s.mayWrite); refusal != nil {
		return s.refuse(refusal)
	}
	var outcome migration.Outcome
	err := s.commitBeforeJob(inBlock)
	if err == nil {
		outcome, err = s.server.Migrations.Run(ctx, s.ctx, job.Request, s)
		s.catalogChangedAt = time.Now()
	}
	failure := wire.StatementError(err)
	if err != nil && failure == nil {
		return err
	}
	if outcome.Joined {
		s.joinedBy = append(s.joinedBy, outcome.Job)
	}
	goesOn := inBlock && !outcome.Commits
	if goesOn {
		s.beginAgain(job.settings, savepoints)
		s.namedSettings = named
	}
	for _, setting := range outcome.Settings {
		if goesOn || !setting.Local {
			s.call(setting.SQL, arguments{})
		}
	}
	s.sendSync()
	s.settings.noteChange()
	s.direct.noteChange()
	if err := s.drain(); err != nil {
		return err
	}
	if failure != nil {
		return s.refuse(failure)
	}
	for _, result := range outcome.Results {
		if result.HadRows {
			s.notify("WARNING", "a statement's rows are not returned, since its query string has run as a job", "")
		}
		s.client.Send(&pgproto3.CommandComplete{CommandTag: []byte(result.Tag)})
	}
	return nil
}

// checkJob finds a refusal before a transaction is committed for nothing. A plan cannot see the tables that the transaction has made.
func (s *Session) checkJob(ctx context.Context, job *pendingJob, commits bool) *wire.Error {
	switch {
	case !commits:
		return nil
	case !s.changedCatalog:
		return s.server.Migrations.Check(ctx, job.Request)
	case job.joins:
		return job.CheckJoin(ctx)
	}
	return nil
}

func (s *Session) commitBeforeJob(inBlock bool) (err error) {
	tells := inBlock || s.mayWrite || len(s.workers.Writers()) > 0
	if inBlock {
		err = s.commit(func() { s.sendOwnControl("COMMIT") })
	} else {
		err = s.syncCoordinator()
	}
	if s.transactionEnded(); err == nil && tells {
		s.Notice("the open transaction has been committed, since a change that concerns the workers cannot be a part of it",
			"A ROLLBACK undoes only what comes after this statement.")
	}
	return err
}

// beginAgain begins a transaction block in the place of one that has been committed, with the settings that have ended with that.
func (s *Session) beginAgain(settings map[string]string, savepoints []savepoint) {
	s.sendOwnControl("BEGIN ISOLATION LEVEL " + settings["transaction_isolation"])
	encoded, _ := json.Marshal(settings) // strings always encode
	s.call("SELECT pg_catalog.count(pg_catalog.set_config(key, value, true)) FROM pg_catalog.json_each_text($1) WHERE value <> pg_catalog.current_setting(key)",
		arguments{values: [][]byte{[]byte(s.encodeText(string(encoded)))}})
	for _, former := range savepoints {
		s.call("SAVEPOINT "+sqltext.Ident(former.name), arguments{})
		s.savepoints = append(s.savepoints, savepoint{name: former.name, mark: s.workers.Mark()})
	}
}

// interruptible returns a context that the client's cancel request ends, and so does its statement_timeout unless that is 0.
func (s *Session) interruptible(timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	s.cancelJob.Store(&cancel)
	stop := func() {
		s.cancelJob.Store(nil)
		cancel(nil)
	}
	if timeout == 0 {
		return ctx, stop
	}
	ctx, stopTimer := context.WithTimeoutCause(ctx, timeout, wire.Errorf(pgerrcode.QueryCanceled, "canceling statement due to statement timeout"))
	return ctx, func() { stopTimer(); stop() }
}

// interruptJob cancels the session's job, if it has one. It may be called from any goroutine.
func (s *Session) interruptJob() {
	if cancel := s.cancelJob.Load(); cancel != nil {
		(*cancel)(wire.Errorf(pgerrcode.QueryCanceled, "canceling statement due to user request"))
	}
}

// Notice implements migration.Waiter.
func (s *Session) Notice(message, detail string) { s.notify("NOTICE", message, detail) }

// notify sends a message whatever client_min_messages says, since frameworks raise that and would hide a commit.
func (s *Session) notify(severity, message, detail string) {
	s.client.Send(&pgproto3.NoticeResponse{
		Severity: severity, SeverityUnlocalized: severity, Code: pgerrcode.SuccessfulCompletion, Message: s.encodeText(message), Detail: s.encodeText(detail),
	})
	_ = s.client.Flush() // Pause notices a client that has gone
}

// Pause implements migration.Waiter.
func (s *Session) Pause(pause time.Duration) error {
	arrived, err := s.client.AwaitFor(pause)
	switch {
	case !arrived:
		return err
	case s.client.Arrived() == wire.Terminate:
		return errTerminated
	}
	return errors.Join(cluster.Sleep(s.ctx, pause), s.client.Flush())
}
