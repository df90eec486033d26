// Package export writes a whole cluster, as of one moment, as SQL for one ordinary PostgreSQL. pg_dump prints the definitions and the
// coordinator's own rows, and the shards' rows come straight from the workers.
package export

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

// Options says what to export, and how.
type Options struct {
	SchemaOnly bool
	// NoOwner leaves out owners and grants.
	NoOwner bool
	// Program is pg_dump, in a version no older than the coordinator's.
	Program string
	Locks   lockwait.Policy
	// Report is called as the export goes on.
	Report func(Progress)
}

// Progress is how far an export is. Expected is PostgreSQL's estimate of all rows.
type Progress struct {
	Activity       string
	Rows, Expected int64
}

// These are patterns for pg_dump, in which a star would stand for any text.
const (
	hiddenSchemas          = "shardhelm(_*){0,1}"
	hiddenBesidesTemplates = "shardhelm(_(gateway|route|old|stage)*){0,1}"
)

type exporter struct {
	Options
	*snapshot
	cluster  *cluster.Cluster
	out      io.Writer
	progress Progress
}

// Run writes the export. What it has written is of no use if it fails.
func Run(ctx context.Context, c *cluster.Cluster, out io.Writer, options Options) error {
	e := &exporter{Options: options, snapshot: &snapshot{}, cluster: c, out: out}
	defer e.release(ctx)
	e.report("Waiting for a moment in which no transaction is half committed.")
	if err := e.take(ctx, c, options); err != nil {
		return err
	}
	e.report("Reading the definitions.")
	schema, err := e.readSchema(ctx)
	if err != nil {
		return err
	}
	var p printer
	if e.SchemaOnly {
		// Without the restriction, two exports of one schema are equal.
		return e.write(restriction.ReplaceAllString(schema.preamble, ""), p.print(schema.entries), restriction.ReplaceAllString(schema.trailer, ""))
	}
	last := slices.IndexFunc(schema.entries, func(e entry) bool { return slices.Contains(afterRows, e.kind) })
	if last < 0 {
		last = len(schema.entries)
	}
	// pg_dump's rows come with a restriction of their own, which cannot stand inside another.
	if err := e.write(schema.preamble, p.print(schema.entries[:last]), restriction.FindString(schema.trailer)); err != nil {
		return err
	}
	if err := e.writeRows(ctx, schema.preamble); err != nil {
		return err
	}
	return e.write(p.print(schema.entries[last:]), schema.trailer)
}

func (e *exporter) report(activity string) {
	e.progress.Activity = activity
	e.Report(e.progress)
}

func (e *exporter) write(texts ...string) error {
	_, err := io.WriteString(e.out, strings.Join(texts, ""))
	return err
}

// Write passes rows on, and counts them.
func (e *exporter) Write(rows []byte) (int, error) {
	const reportEvery = 4096
	before := e.progress.Rows
	if e.progress.Rows += int64(bytes.Count(rows, []byte("\n"))); e.progress.Rows/reportEvery > before/reportEvery {
		e.Report(e.progress)
	}
	return e.out.Write(rows)
}

func (e *exporter) readSchema(ctx context.Context) (dump, error) {
	reserved, err := e.coordinator().Q.ListReservedSchemas(ctx)
	if err != nil {
		return dump{}, e.coordinator().Node.Wrap(err)
	}
	if len(reserved) > 0 {
		return dump{}, fmt.Errorf("the schema %s would be left out, since names that start with shardhelm_ are reserved. Rename it", sqltext.Ident(reserved[0]))
	}
	sections := []string{"--section=pre-data", "--section=post-data"}
	if e.SchemaOnly {
		sections = []string{"--schema-only"}
	}
	var text strings.Builder
	if err := e.pgDump(ctx, &text, append(sections, "--verbose", "--exclude-schema="+hiddenBesidesTemplates)...); err != nil {
		return dump{}, err
	}
	schema, err := parseDump(text.String())
	if err != nil {
		return schema, err
	}
	plain, err := e.describe(ctx)
	schema.entries = plain.convert(schema.entries)
	return schema, e.coordinator().Node.Wrap(err)
}

func (e *exporter) describe(ctx context.Context) (plainSchema, error) {
	const extensions = 3079 // pg_extension
	q := e.coordinator().Q
	s := plainSchema{
		sharded: e.family.Sharded(), ownPrefix: mover.Prefix(e.cluster),
		parts: map[address]part{}, own: map[address]bool{}, quotedSchemas: map[string]string{},
	}
	parts, err := q.ListTableParts(ctx)
	if err != nil {
		return s, err
	}
	for _, p := range parts {
		s.parts[address{p.Catalog, p.OID}] = part{p.TableOID, p.Name}
	}
	if s.formerIdentities, err = q.ListChangedIdentities(ctx); err != nil {
		return s, err
	}
	own, err := q.ListOwnObjects(ctx)
	for _, o := range own {
		s.own[address{o.Catalog, o.OID}], s.ownsWrapper = true, s.ownsWrapper || o.Catalog == extensions
	}
	for _, m := range e.family {
		if schema := ddl.Template(m.Table).Schema; err == nil && s.quotedSchemas[schema] == "" {
			s.quotedSchemas[schema], err = q.QuoteIdentifier(ctx, m.Name.Schema)
		}
	}
	return s, err
}

func (e *exporter) writeRows(ctx context.Context, preamble string) (err error) {
	if e.progress.Expected, err = e.estimateRows(ctx); err != nil {
		return err
	}
	e.report("Writing the coordinator's own rows.")
	if err := e.pgDump(ctx, e, "--section=data", "--exclude-schema="+hiddenSchemas); err != nil {
		return err
	}
	if err := e.write(preamble, "SET lc_monetary = 'C';\n\n"); err != nil {
		return err
	}
	for _, m := range e.family.Sharded().Leaves() {
		columns := sqltext.Idents(catalog.ColumnNames(m.Def.StoredColumns()))
		if err := e.write(fmt.Sprintf("COPY %s (%s) FROM stdin;\n", m.Name, columns)); err != nil {
			return err
		}
		e.report(fmt.Sprintf("Writing %s.", m.Name))
		for index, node := range e.placements[m.GroupID] {
			conn := e.on(node)
			if err := conn.CopyOut(ctx, e, fmt.Sprintf("COPY %s (%s) TO STDOUT", ddl.Shard(m.Table, index), columns)); err != nil {
				return conn.Node.WrapShard(m.Name.String(), index, err)
			}
		}
		if err := e.write("\\.\n\n"); err != nil {
			return err
		}
	}
	return e.write("RESET lc_monetary;\n\n")
}

func (e *exporter) estimateRows(ctx context.Context) (rows int64, err error) {
	for _, conn := range e.conns {
		tables, err := conn.Q.SampleTables(ctx)
		if err != nil {
			return 0, conn.Node.Wrap(err)
		}
		for _, t := range tables {
			if _, _, _, isShard := ddl.ParseShardSchema(t.Schema); isShard || conn == e.coordinator() && !ddl.IsHiddenSchema(t.Schema) {
				rows += t.EstimatedRows
			}
		}
	}
	return rows, nil
}

// pgDump runs pg_dump under the coordinator's snapshot.
func (e *exporter) pgDump(ctx context.Context, out io.Writer, arguments ...string) error {
	connection, environment, err := e.coordinator().Node.Program()
	if err != nil {
		return err
	}
	if e.NoOwner {
		arguments = append(arguments, "--no-owner", "--no-privileges")
	}
	//nolint:gosec // the user names the program, and no shell reads its arguments
	command := exec.CommandContext(ctx, e.Program, append(arguments, "--no-password", "--encoding=UTF8", "--snapshot="+e.name, "--dbname="+connection)...)
	var messages strings.Builder
	command.Env, command.Stdout, command.Stderr = slices.Concat(os.Environ(), environment, []string{"LC_ALL=C"}), out, &messages
	if err := command.Run(); err != nil {
		if _, cause, found := strings.Cut(messages.String(), "pg_dump: error: "); found {
			return fmt.Errorf("pg_dump failed: %s", strings.TrimSpace(cause))
		}
		return fmt.Errorf("run pg_dump: %w", err)
	}
	return nil
}
