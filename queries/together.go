package queries

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Call makes exactly one query, whose arguments depend on no other call's result.
type Call func(context.Context, *Queries) error

// Into returns the call of a query of one argument, which leaves its result at a place.
func Into[Arg, Result any](result *Result, query func(*Queries, context.Context, Arg) (Result, error), arg Arg) Call {
	return func(ctx context.Context, q *Queries) (err error) {
		*result, err = query(q, ctx, arg)
		return err
	}
}

// Do returns the call of a query of one argument that has no result.
func Do[Arg any](query func(*Queries, context.Context, Arg) error, arg Arg) Call {
	return func(ctx context.Context, q *Queries) error { return query(q, ctx, arg) }
}

// batcher is what connections, pools and transactions have beyond DBTX.
type batcher interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

// preparer is a single connection. It may not prepare a batch's queries by itself.
type preparer interface {
	Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error)
}

// Together makes calls in order, in one round trip, and returns the first error. Outside a transaction they commit together.
//
// Each call runs twice: once to learn its query, and once to read the answer.
func (q *Queries) Together(ctx context.Context, calls ...Call) error {
	if len(calls) == 0 {
		return nil
	}
	db, batches := q.db.(batcher)
	if !batches {
		return errors.ErrUnsupported
	}
	var asked questions
	for _, call := range calls {
		if err := call(ctx, New(&asked)); !errors.Is(err, errQueued) {
			return errors.Join(errors.New("a call made no query"), err)
		}
	}
	if conn, single := db.(preparer); single {
		for _, query := range asked.batch.QueuedQueries {
			if _, err := conn.Prepare(ctx, query.SQL, query.SQL); err != nil {
				return err
			}
		}
	}
	results := db.SendBatch(ctx, &asked.batch)
	for _, call := range calls {
		if err := call(ctx, New(answers{results})); err != nil {
			_ = results.Close()
			return err
		}
	}
	return results.Close()
}

var errQueued = errors.New("the query has only been queued")

// questions queues each query, and answers none.
type questions struct{ batch pgx.Batch }

func (q *questions) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	q.batch.Queue(sql, args...)
	return pgconn.CommandTag{}, errQueued
}

func (q *questions) Query(_ context.Context, sql string, args ...any) (pgx.Rows, error) {
	q.batch.Queue(sql, args...)
	return nil, errQueued
}

func (q *questions) QueryRow(_ context.Context, sql string, args ...any) pgx.Row {
	q.batch.Queue(sql, args...)
	return queuedRow{}
}

type queuedRow struct{}

func (queuedRow) Scan(...any) error { return errQueued }

// answers gives each query the next result of a batch.
type answers struct{ results pgx.BatchResults }

func (a answers) Exec(context.Context, string, ...any) (pgconn.CommandTag, error) {
	return a.results.Exec()
}

func (a answers) Query(context.Context, string, ...any) (pgx.Rows, error) { return a.results.Query() }

func (a answers) QueryRow(context.Context, string, ...any) pgx.Row { return a.results.QueryRow() }
