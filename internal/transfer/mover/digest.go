package mover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Digest sums up a set of rows, whatever their order.
type Digest struct {
	Rows, Sum int64
}

func (d *Digest) add(other Digest) { d.Rows, d.Sum = d.Rows+other.Rows, d.Sum+other.Sum }

// DescribeDifference says how a copy's digest differs from its source's.
func (d Digest) DescribeDifference(source Digest) string {
	if d.Rows != source.Rows {
		return fmt.Sprintf("It has %d rows, not %d", d.Rows, source.Rows)
	}
	return fmt.Sprintf("Its %d rows have another checksum", d.Rows)
}

// DigestOf reads a table that has def's columns.
func DigestOf(ctx context.Context, conn *cluster.Conn, table sqltext.Name, def catalog.Table) (Digest, error) {
	var d Digest
	err := conn.QueryRow(ctx, "SELECT "+digestSQL(def)+" FROM ONLY "+table.String()).Scan(&d.Rows, &d.Sum)
	return d, err
}

// digestByShard reads, in one pass, a table that holds rows of several shards.
func digestByShard(ctx context.Context, conn *cluster.Conn, table sqltext.Name, def catalog.Table, key Key, shards int) ([]Digest, error) {
	// The planner cannot know how few the groups are, and would sort the table.
	if err := conn.Run(ctx, "SET LOCAL enable_sort = off"); err != nil {
		return nil, err
	}
	rows, err := conn.Query(ctx, "SELECT "+key.shardOf(shards)+", "+digestSQL(def)+" FROM ONLY "+table.String()+" GROUP BY 1")
	if err != nil {
		return nil, err
	}
	var shard int
	var d Digest
	digests := make([]Digest, shards)
	_, err = pgx.ForEachRow(rows, []any{&shard, &d.Rows, &d.Sum}, func() error {
		digests[shard] = d
		return nil
	})
	return digests, err
}

// digestSource returns the digests of a source's rows, for the parts that they go to.
func (t *Table) digestSource(ctx context.Context, conn *cluster.Conn, index int) (first int, digests []Digest, err error) {
	src := source{Table: t, index: index}
	if t.splits() {
		digests, err = digestByShard(ctx, conn, src.name(), t.Def, t.TargetKey, len(t.Targets))
		return 0, digests, err
	}
	first, end := src.parts()
	whole, err := DigestOf(ctx, conn, src.name(), t.Def)
	return first, slices.Repeat([]Digest{whole}, end-first), err
}

// digestTarget returns the digests of a target's rows, for the parts that it holds.
func (t *Table) digestTarget(ctx context.Context, conn *cluster.Conn, index int) (first int, digests []Digest, err error) {
	if t.merges() {
		digests, err = digestByShard(ctx, conn, t.Targets[0].Name, t.Def, t.SourceKey, len(t.Sources))
		return 0, digests, err
	}
	whole, err := DigestOf(ctx, conn, t.Targets[index].Name, t.Def)
	return index, []Digest{whole}, err
}

// digestSQL hashes each value with its column's own seed: directly where the
// type's hash is the same on every node, and otherwise as text. The row is then
// hashed again, so that values swapped between rows change the sum.
func digestSQL(def catalog.Table) string {
	hashes := []string{"0::bigint"}
	for i, c := range def.Columns {
		if c.IsVirtual() {
			continue
		}
		value, seed := sqltext.Ident(c.Name), uint64(i+1)
		keyType, direct := shardkey.TypeOf(c.TypeOID)
		if !direct || keyType == shardkey.Text {
			keyType, value = shardkey.Text, value+`::text COLLATE "C"`
		}
		hashes = append(hashes, fmt.Sprintf("coalesce(%s, %d)", keyType.Hash(value, seed), seed))
	}
	return "count(*), coalesce(sum(hashint8(" + strings.Join(hashes, " # ") + ")), 0)"
}
