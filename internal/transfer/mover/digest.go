package mover

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Digest sums up a set of rows, whatever their order.
type Digest struct {
	Rows int64
	Sum  string
}

// Against says how a copy's digest differs from its source's.
func (d Digest) Against(source Digest) string {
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

// digestByShard reads, in one pass, a table that holds the rows of all shards.
func digestByShard(ctx context.Context, conn *cluster.Conn, table sqltext.Name, t *Table, into []Digest) error {
	// The planner cannot know how few the groups are, and would sort the table.
	if err := conn.Run(ctx, "SET LOCAL enable_sort = off"); err != nil {
		return err
	}
	rows, err := conn.Query(ctx, "SELECT "+t.shardOf()+", "+digestSQL(t.Def)+" FROM ONLY "+table.String()+" GROUP BY 1")
	if err != nil {
		return err
	}
	var shard int
	var d Digest
	_, err = pgx.ForEachRow(rows, []any{&shard, &d.Rows, &d.Sum}, func() error {
		into[shard] = d
		return nil
	})
	return err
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
	return "count(*), coalesce(sum(hashint8(" + strings.Join(hashes, " # ") + "))::text, '')"
}
