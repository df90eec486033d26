package rig

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// querier is a pool or a connection.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// DB runs SQL as one role in one database. Several statements may go in one call.
type DB struct {
	// URL is for clients of the test's own.
	URL string

	t     testing.TB
	pool  *pgxpool.Pool
	on    querier
	close func()
}

// Open returns a DB that connects when it is first used, and is closed when the test ends.
func Open(t testing.TB, url string) *DB {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	config.MaxConns = 16
	// Nothing is prepared that DDL could make stale, and values arrive as text.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return &DB{URL: url, t: t, pool: pool, on: pool, close: pool.Close}
}

// Close ends the DB's connections before the test does.
func (db *DB) Close() { db.close() }

// Conn opens a connection with the driver's defaults, as an application would.
func (db *DB) Conn() *pgx.Conn {
	db.t.Helper()
	config := db.pool.Config().ConnConfig
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	return db.connect(config)
}

// Session returns a DB on one connection, which can hold a transaction open.
func (db *DB) Session() *DB {
	db.t.Helper()
	conn := db.connect(db.pool.Config().ConnConfig)
	return &DB{URL: db.URL, t: db.t, pool: db.pool, on: conn, close: func() { _ = conn.Close(context.Background()) }}
}

func (db *DB) connect(config *pgx.ConnConfig) *pgx.Conn {
	db.t.Helper()
	conn, err := pgx.ConnectConfig(db.t.Context(), config)
	if err != nil {
		db.t.Fatal(err)
	}
	db.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Try runs SQL and returns its error. Like TryRows, it may be called from any goroutine.
func (db *DB) Try(sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(db.t.Context(), Patience)
	defer cancel()
	_, err := db.on.Exec(ctx, sql, args...)
	return err
}

// Exec runs SQL that must succeed.
func (db *DB) Exec(sql string, args ...any) {
	db.t.Helper()
	if err := db.Try(sql, args...); err != nil {
		db.t.Fatalf("%s\n%v", sql, err)
	}
}

// TryRows returns a query's rows as text, with "|" between columns and "NULL" for null.
func (db *DB) TryRows(sql string, args ...any) ([]string, error) {
	ctx, cancel := context.WithTimeout(db.t.Context(), Patience)
	defer cancel()
	rows, err := db.on.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var columns []string
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte("NULL")
			}
			columns = append(columns, string(value))
		}
		return strings.Join(columns, "|"), nil
	})
}

// Rows is TryRows for a query that must succeed.
func (db *DB) Rows(sql string, args ...any) []string {
	db.t.Helper()
	rows, err := db.TryRows(sql, args...)
	if err != nil {
		db.t.Fatalf("%s\n%v", sql, err)
	}
	return rows
}

// Text returns a query's rows, one on each line.
func (db *DB) Text(sql string, args ...any) string {
	db.t.Helper()
	return strings.Join(db.Rows(sql, args...), "\n")
}

// Int returns a query's one number.
func (db *DB) Int(sql string, args ...any) int {
	db.t.Helper()
	n, err := strconv.Atoi(db.Text(sql, args...))
	if err != nil {
		db.t.Fatalf("%s\n%v", sql, err)
	}
	return n
}

// Want fails the test unless Text gives what is wanted.
func (db *DB) Want(want, sql string, args ...any) {
	db.t.Helper()
	if got := db.Text(sql, args...); got != want {
		db.t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

// Until waits for a query to return true.
func (db *DB) Until(sql string, args ...any) {
	db.t.Helper()
	Eventually(db.t, sql, func() bool { return db.Text(sql, args...) == "t" })
}
