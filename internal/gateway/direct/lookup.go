package direct

import (
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// literalTypes holds the type that PostgreSQL gives a constant. A string has none until it is used.
var literalTypes = map[script.LiteralClass]uint32{
	script.IntegerLiteral: pgtype.Int4OID, script.BigintLiteral: pgtype.Int8OID, script.NumericLiteral: pgtype.NumericOID,
}

// FindShard asks every worker which of its shards have rows for the statement. It returns the only such shard, any shard if there
// is none, or else why the statement must be routed. Each request is a copy of like, and run sends them.
func (c *Call) FindShard(like remote.Direct, run func(...*remote.Direct) error) (shard int, reason string, err error) {
	// Constants go as parameters too, so that each worker plans the query once.
	var types []uint32
	for _, piece := range c.Lookup {
		var oid uint32
		value, format := []byte(nil), int16(pgtype.TextFormatCode)
		switch piece.Kind {
		case script.TextPiece, script.SchemaPiece:
			continue
		case script.LiteralPiece:
			text, known := c.literals[piece.Index].Value()
			if !known {
				return 0, "It spells a constant in a rare way.", nil
			}
			oid, value = literalTypes[c.literals[piece.Index].Class], append([]byte{}, text...)
			like.Types = append(like.Types, oid)
		case script.ParameterPiece, script.ValuePiece:
			place := c.place(piece)
			oid, value, format = c.types[place], c.values[place], c.formats[place]
			like.Types = append(like.Types, c.workerTypes[place])
		}
		types, like.Bind.Parameters, like.Bind.ParameterFormatCodes = append(types, oid), append(like.Bind.Parameters, value), append(like.Bind.ParameterFormatCodes, format)
	}
	var requests []*remote.Direct
	var answers []*foundShards
	for index, worker := range c.group.Workers {
		i := slices.IndexFunc(requests, func(d *remote.Direct) bool { return d.Worker == worker })
		if i < 0 {
			d, found := like, &foundShards{}
			d.Worker, d.Reply, d.Reused, d.MaxRows, d.SQL = worker, found, true, 2, c.appendSerial(make([]byte, 0, 2<<10))
			i, requests, answers = len(requests), append(requests, &d), append(answers, found)
		} else {
			requests[i].SQL = append(requests[i].SQL, " UNION ALL "...)
		}
		requests[i].SQL = c.appendLookup(requests[i].SQL, index, types)
	}
	if err := run(requests...); err != nil {
		return 0, "", err
	}
	var shards []int
	for _, found := range answers {
		shards = append(shards, *found...)
	}
	if len(shards) > 1 {
		return 0, "Its rows lie on several shards. Compare the key with a value too.", nil
	}
	return append(shards, 0)[0], "", nil
}

func (c *Call) appendLookup(sql []byte, shard int, types []uint32) []byte {
	sql = append(strconv.AppendInt(append(sql, "SELECT "...), int64(shard), 10), " WHERE EXISTS ("...)
	parameters := 0
	for _, piece := range c.Lookup {
		switch piece.Kind {
		case script.TextPiece:
			sql = append(sql, piece.Text...)
		case script.SchemaPiece:
			sql = c.appendSchema(sql, piece.Index, shard)
		default:
			sql = c.appendTyped(sql, parameters, types[parameters])
			parameters++
		}
	}
	return append(sql, ')')
}

// foundShards is one worker's answer.
type foundShards []int

func (f *foundShards) Began() bool { return len(*f) > 0 }

func (f *foundShards) Receive(from *wire.Conn, h wire.Header) error {
	if h.Type != wire.DataRow {
		return from.Skip(h)
	}
	var row pgproto3.DataRow
	if err := from.Decode(h, wire.SmallLimit, &row); err != nil {
		return err
	}
	shard, err := strconv.Atoi(string(row.Values[0]))
	*f = append(*f, shard)
	return err
}
