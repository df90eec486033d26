package cluster

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// prepared runs our fixed queries as prepared statements, on a connection that
// prepares nothing else. Planning a catalog query takes far longer than running it.
type prepared struct{ *pgx.Conn }

func cached(args []any) []any { return append([]any{pgx.QueryExecModeCacheStatement}, args...) }

func (p prepared) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return p.Conn.Exec(ctx, sql, cached(args)...)
}

func (p prepared) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return p.Conn.Query(ctx, sql, cached(args)...)
}

func (p prepared) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return p.Conn.QueryRow(ctx, sql, cached(args)...)
}
