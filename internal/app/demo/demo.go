// Package demo runs a local cluster with a sample database, and a write load on it.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

// MaxWorkers is the most workers that a demo starts.
const MaxWorkers = 16

const (
	database = "shop"
	// unfinished is the database's name until it is complete.
	unfinished = "shop_unfinished"
)

// Sample is the SQL that creates and fills the sample database.
//
//go:embed sample.sql
var Sample string

// Demo is a running coordinator and its workers.
type Demo struct {
	servers []*localpg.Server
	unlock  func()
}

// Start starts the servers in a folder, and creates those that are missing. It
// starts more workers than asked for if the folder has more, since they may hold shards.
func Start(ctx context.Context, binDir, dir string, workers int) (*Demo, error) {
	unlock, err := localpg.Lock(dir)
	if err != nil {
		return nil, err
	}
	d := &Demo{unlock: unlock}
	if err := d.start(ctx, binDir, dir, workers); err != nil {
		d.Stop()
		return nil, err
	}
	return d, nil
}

func (d *Demo) start(ctx context.Context, binDir, dir string, workers int) error {
	password, err := keepPassword(filepath.Join(dir, "password"))
	if err != nil {
		return err
	}
	var configs []localpg.Config
	for i := 0; i <= workers || exists(filepath.Join(dir, nodeName(i))); i++ {
		configs = append(configs, localpg.Config{BinDir: binDir, Dir: filepath.Join(dir, nodeName(i)), Password: password})
	}
	if d.servers, err = localpg.StartAll(ctx, configs); err != nil {
		return err
	}
	for i, server := range d.servers {
		contents := ""
		if i == 0 {
			contents = Sample
		}
		if err := createDatabase(ctx, server, contents); err != nil {
			return fmt.Errorf("create the database on %s: %w", nodeName(i), err)
		}
	}
	return nil
}

// Stop stops the servers, and keeps their data.
func (d *Demo) Stop() {
	localpg.StopAll(d.servers)
	d.unlock()
}

// CoordinatorURL returns the URL of the sample database, with its password.
func (d *Demo) CoordinatorURL() string { return d.servers[0].AdminURL(database) }

// URLThrough is CoordinatorURL for a gateway at host:port.
func (d *Demo) URLThrough(gateway string) string {
	return strings.Replace(d.CoordinatorURL(), d.servers[0].Address(), gateway, 1)
}

// Worker is one of the demo's workers.
type Worker struct {
	Name, URL string
	// Routing says that it is added as a routing worker, as the first one is.
	Routing bool
}

// Workers returns the workers in order.
func (d *Demo) Workers() []Worker {
	var workers []Worker
	for i, server := range d.servers[1:] {
		workers = append(workers, Worker{Name: nodeName(i + 1), URL: server.AdminURL(database), Routing: i == 0})
	}
	return workers
}

func nodeName(i int) string {
	if i == 0 {
		return topology.CoordinatorName
	}
	return fmt.Sprintf("worker-%d", i)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// keepPassword returns the password in a file, after putting a new one there if there is none.
func keepPassword(path string) (string, error) {
	kept, err := os.ReadFile(path)
	if len(kept) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return string(kept), err
	}
	password := rand.Text()
	return password, os.WriteFile(path, []byte(password), 0o600)
}

// createDatabase fills the database under a temporary name, so that an interrupted start leaves no incomplete one.
func createDatabase(ctx context.Context, server *localpg.Server, contents string) error {
	admin, err := pgx.Connect(ctx, server.AdminURL("postgres"))
	if err != nil {
		return err
	}
	defer admin.Close(ctx)
	var found bool
	if err := admin.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", database).Scan(&found); err != nil || found {
		return err
	}
	for _, sql := range ddl.RecreateDatabase(unfinished) {
		if _, err := admin.Exec(ctx, sql); err != nil {
			return err
		}
	}
	conn, err := pgx.Connect(ctx, server.AdminURL(unfinished))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, contents)
	if err := errors.Join(err, conn.Close(ctx)); err != nil {
		return err
	}
	_, err = admin.Exec(ctx, ddl.RenameDatabase(unfinished, database))
	return err
}
