package repair

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// refiller makes a copy's rows equal to its table's. It touches only those that
// differ, since shards' foreign keys point at the copy, and may cascade.
type refiller struct {
	coordinator, worker *cluster.Conn
	// copy is the table's name on both nodes. wanted is a scratch table on the worker that holds the coordinator's rows.
	copy, wanted sqltext.Name
	// key holds the columns that tell rows apart, which is all of them if the table has no unique key.
	columns, key []string
}

func refillCopy(ctx context.Context, coordinator, worker *cluster.Conn, m ddl.Member) error {
	r := refiller{
		coordinator: coordinator, worker: worker, copy: m.Name, wanted: sqltext.Name{Schema: "shardhelm", Name: fmt.Sprintf("wanted_rows_%d", m.ID)},
		columns: catalog.ColumnNames(m.Def.StoredColumns()),
	}
	r.key = r.columns
	if index, found := m.Def.RowKey(); found {
		r.key = index.Columns
	}
	// This lock also keeps shards from gaining a reference to a row that is about to go.
	lock := lockwait.Lock{Table: r.copy.String(), Mode: lockwait.Exclusive}
	if err := worker.Run(ctx, lock.SQL(), ddl.CreateUnloggedLike(r.wanted, r.copy)); err != nil {
		return err
	}
	if err := r.fetch(ctx); err != nil {
		return fmt.Errorf("fetch the coordinator's rows: %w", err)
	}
	defer coordinator.KeepAlive(ctx)()
	if err := r.refuseIfReferenced(ctx); err != nil {
		return err
	}
	return worker.Run(ctx, append(r.merge(), ddl.Table.Drop(r.wanted))...)
}

func (r refiller) fetch(ctx context.Context) error {
	columns := sqltext.Idents(r.columns)
	from, to := io.Pipe()
	var copying errgroup.Group
	copying.Go(func() error {
		err := r.coordinator.CopyOut(ctx, to, fmt.Sprintf("COPY %s (%s) TO STDOUT", r.copy, columns))
		to.CloseWithError(err)
		return r.coordinator.Node.Wrap(err)
	})
	_, err := r.worker.PgConn().CopyFrom(ctx, from, fmt.Sprintf("COPY %s (%s) FROM STDIN", r.wanted, columns))
	from.CloseWithError(err)
	return cmp.Or(r.worker.Node.Wrap(err), copying.Wait())
}

// refuseIfReferenced refuses the merge if it would delete or change a row that a shard's foreign key refers to.
func (r refiller) refuseIfReferenced(ctx context.Context) error {
	referrers, err := r.worker.Q.ListCopyReferrers(ctx, r.copy.String())
	if err != nil {
		return fmt.Errorf("list the foreign keys onto the copy: %w", r.worker.Node.Wrap(err))
	}
	probes := []string{"ANALYZE " + r.wanted.String()}
	for _, key := range referrers {
		kept := slices.Concat(r.key, key.ReferencedColumns)
		probes = append(probes, fmt.Sprintf("SELECT FROM %s c JOIN %s s ON %s WHERE NOT EXISTS (SELECT FROM %s w WHERE %s = %s) LIMIT 1",
			r.copy, key.Referrer, key.Condition, r.wanted, asText("w", kept), asText("c", kept)))
	}
	results, err := r.worker.RunWithResults(ctx, probes)
	if err != nil {
		return fmt.Errorf("look for rows that refer to the copy: %w", r.worker.Node.Wrap(err))
	}
	for i, key := range referrers {
		if results[i+1].CommandTag.RowsAffected() > 0 {
			return verdict.Problemf("referenced_rows", "On %s, rows of %s refer to rows of %s that the coordinator does not have. Change or delete them first.",
				r.worker.Node, key.Referrer, r.copy).Err()
		}
	}
	return nil
}

func (r refiller) merge() []string {
	// Rows with the same key are numbered, so that each is matched once.
	surplus := func(in, over sqltext.Name) string {
		numbered := "(SELECT ctid AS place, %s AS key, row_number() OVER (PARTITION BY %[1]s) AS n FROM %s t)"
		return fmt.Sprintf("ctid IN (SELECT a.place FROM %s a LEFT JOIN %s b USING (key, n) WHERE b.place IS NULL)",
			fmt.Sprintf(numbered, asText("t", r.key), in), fmt.Sprintf(numbered, asText("t", r.key), over))
	}
	columns := sqltext.Idents(r.columns)
	return []string{
		"SET CONSTRAINTS ALL DEFERRED",
		fmt.Sprintf("DELETE FROM %s WHERE %s", r.copy, surplus(r.copy, r.wanted)),
		fmt.Sprintf("UPDATE %s c SET (%s) = %s FROM %s w WHERE %s = %s AND %s <> %s",
			r.copy, columns, row("w", r.columns), r.wanted, asText("w", r.key), asText("c", r.key), asText("w", r.columns), asText("c", r.columns)),
		fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s WHERE %s", r.copy, columns, r.wanted, surplus(r.wanted, r.copy)),
		"SET CONSTRAINTS ALL IMMEDIATE",
	}
}

func row(alias string, columns []string) string {
	values := make([]string, len(columns))
	for i, column := range columns {
		values[i] = alias + "." + sqltext.Ident(column)
	}
	return "ROW(" + strings.Join(values, ", ") + ")"
}

// asText makes values of any type comparable, and NULL equal to NULL.
func asText(alias string, columns []string) string { return row(alias, columns) + `::text COLLATE "C"` }
