// Package queries holds Shardhelm's metadata schema, and the fixed queries on
// it and on PostgreSQL's catalog. The *.sql.go files are written by sqlc.
package queries

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

// Schema is one line of migrations.
type Schema string

// Every node has NodeSchema; the coordinator also has CoordinatorSchema.
const (
	NodeSchema        Schema = "node"
	CoordinatorSchema Schema = "coordinator"
)

// NewerMetadataError says that a later release has migrated the database.
type NewerMetadataError struct {
	Schema       Schema
	Found, Known int64
}

func (e *NewerMetadataError) Error() string {
	return fmt.Sprintf("the %s metadata is at version %d, but this console knows only version %d: "+
		"a newer Shardhelm has used this database, so upgrade this one", e.Schema, e.Found, e.Known)
}

// Migrate brings a database's metadata up to date.
func Migrate(ctx context.Context, config *pgx.ConnConfig, schemas ...Schema) error {
	db := stdlib.OpenDB(*config)
	defer db.Close()
	// One connection, so that it holds the lock for as long as it migrates.
	db.SetMaxOpenConns(1)
	const begin = `SET lock_timeout = 0; SET statement_timeout = 0;
		SELECT pg_advisory_lock(hashtextextended('shardhelm migrations', 0));
		CREATE SCHEMA IF NOT EXISTS shardhelm`
	if _, err := db.ExecContext(ctx, begin); err != nil {
		return fmt.Errorf("create schema shardhelm: %w", err)
	}
	for _, schema := range schemas {
		if err := migrate(ctx, db, schema); err != nil {
			return err
		}
	}
	return nil
}

func migrate(ctx context.Context, db *sql.DB, schema Schema) error {
	files, err := fs.Sub(migrations, "migrations/"+string(schema))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName("shardhelm."+string(schema)+"_versions"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("read the %s metadata's version: %w", schema, err)
	}
	if found > known {
		return &NewerMetadataError{Schema: schema, Found: found, Known: known}
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate the %s metadata: %w", schema, err)
	}
	return nil
}
