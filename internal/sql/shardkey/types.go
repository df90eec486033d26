package shardkey

import (
	"fmt"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
)

// Type is a type that a key may have, under its SQL name.
type Type string

// The key types. A varchar key counts as Text: the two hash and compare alike.
const (
	Smallint    Type = "smallint"
	Integer     Type = "integer"
	Bigint      Type = "bigint"
	Text        Type = "text"
	UUID        Type = "uuid"
	Date        Type = "date"
	Timestamp   Type = "timestamp"
	Timestamptz Type = "timestamptz"
)

// Supported lists the key types for a message.
const Supported = "smallint, integer, bigint, text, varchar, uuid, date, timestamp and timestamptz"

type traits struct {
	oid uint32
	// width is the length of the binary form, or 0 where it varies.
	width int
	// call is a format for the SQL call that hashes a value. Its arguments are the value and the seed.
	call string
}

// Before PostgreSQL 18, date and timestamptz have no hash function that SQL can
// call. A record of one column hashes as that column does.
const viaRecord = "hash_record_extended(ROW(%s), %d)"

var types = map[Type]traits{
	Smallint:    {pgtype.Int2OID, 2, "hashint2extended(%s, %d)"},
	Integer:     {pgtype.Int4OID, 4, "hashint4extended(%s, %d)"},
	Bigint:      {pgtype.Int8OID, 8, "hashint8extended(%s, %d)"},
	Text:        {pgtype.TextOID, 0, "hashtextextended(%s, %d)"},
	UUID:        {pgtype.UUIDOID, 16, "uuid_hash_extended(%s, %d)"},
	Date:        {pgtype.DateOID, 4, viaRecord},
	Timestamp:   {pgtype.TimestampOID, 8, "timestamp_hash_extended(%s, %d)"},
	Timestamptz: {pgtype.TimestamptzOID, 8, viaRecord},
}

// TypeOf returns the key type for a column's type, if it can be a key.
func TypeOf(oid uint32) (Type, bool) {
	if oid == pgtype.VarcharOID {
		return Text, true
	}
	for t, traits := range types {
		if traits.oid == oid {
			return t, true
		}
	}
	return "", false
}

// Hash returns an SQL expression for the 64-bit hash of value, which is an SQL expression too.
func (t Type) Hash(value string, seed uint64) string {
	return "pg_catalog." + fmt.Sprintf(types[t].call, value, seed)
}

// Expression returns an SQL expression for the shard index of key, which is an SQL expression too.
func (t Type) Expression(key string, shards int) string {
	hash := t.Hash(key, partitionSeed)
	n := uint64(shards)
	var index string
	if n&(n-1) == 0 {
		index = fmt.Sprintf("((%s & %d) + %d) & %[2]d", hash, n-1, combineOffset%n)
	} else {
		// bigint is signed, so the unsigned sum is taken apart: it wraps, and
		// gains 2^64, exactly where the signed hash is below -combineOffset.
		wrap := (math.MaxUint64%n + 1) % n
		index = fmt.Sprintf("(%s %% %d + CASE WHEN %[1]s < -%[3]d THEN %d ELSE %d END) %% %[2]d",
			hash, n, combineOffset, n+combineOffset%n+wrap, n+combineOffset%n)
	}
	return fmt.Sprintf("CASE WHEN %s IS NULL THEN 0 ELSE %s END", key, index)
}
