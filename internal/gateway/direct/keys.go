package direct

import (
	"bytes"
	"regexp"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

type hasherKey struct {
	keyType shardkey.Type
	shards  int
}

// castTypes holds the key type that each name of PostgreSQL's stands for.
var castTypes = map[string]shardkey.Type{
	"int2": shardkey.Smallint, "int4": shardkey.Integer, "int8": shardkey.Bigint, "text": shardkey.Text, "varchar": shardkey.Text,
	"uuid": shardkey.UUID, "date": shardkey.Date, "timestamp": shardkey.Timestamp, "timestamptz": shardkey.Timestamptz,
}

// plainTimes holds the spellings that mean the same under every setting.
var plainTimes = map[shardkey.Type]*regexp.Regexp{
	shardkey.Date:        regexp.MustCompile(`^\d{4}-\d\d-\d\d$`),
	shardkey.Timestamp:   regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,6})?$`),
	shardkey.Timestamptz: regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,6})?[+-]\d\d(:\d\d)?$`),
}

func isInteger(t shardkey.Type) bool {
	return t == shardkey.Smallint || t == shardkey.Integer || t == shardkey.Bigint
}

// hashAlike reports whether equal values of two types have equal hashes.
func hashAlike(a, b shardkey.Type) bool { return a == b && a != "" || isInteger(a) && isInteger(b) }

// Shard returns the shard on which the keys lie, or else why the statement must be routed.
// It leaves out the keys that are Values until those are set, and returns -1 if no key is left.
func (c *Call) Shard() (shard int, reason string) {
	shard = -1
	for _, key := range c.Keys {
		if key.Kind == script.ValuePiece && len(c.values) == len(c.Parameters) {
			continue
		}
		index, hashed := c.hash(key)
		if !hashed {
			return 0, "The value for its key does not have the key's type, or is spelt in a rare way. Cast it, or pass it as a parameter of that type."
		}
		if shard >= 0 && index != shard {
			return 0, "Its keys lie on several shards. Send one statement for each key."
		}
		shard = index
	}
	return shard, ""
}

// hash returns the shard of an operand, taken as a value of the key's type.
func (c *Call) hash(key script.Operand) (shard int, hashed bool) {
	keyType := c.group.KeyType
	value, given, binary, known := c.valueOf(key)
	if cast := key.Cast; cast.Name != "" {
		// A string is cast by reading its text.
		if given == shardkey.Text {
			given = ""
		}
		binary = binary && given != ""
		known = known && (cast.Schema == "" || cast.Schema == "pg_catalog") && hashAlike(castTypes[cast.Name], keyType)
	}
	if given == "" {
		given = keyType
	}
	// A varchar drops the spaces that are beyond its length.
	if !known || !hashAlike(given, keyType) || c.Inserts && keyType == shardkey.Text && bytes.HasSuffix(value, []byte(" ")) {
		return 0, false
	}
	hasher, err := c.hasher(given)
	switch pattern := plainTimes[given]; {
	case err != nil:
	case binary:
		shard, err = hasher.Binary(value)
	case pattern != nil && value != nil && !pattern.Match(value):
		return 0, false
	default:
		shard, err = hasher.Text(value)
	}
	return shard, err == nil
}

// valueOf returns an operand's value before any cast. Its type is empty for a string constant, which takes the type that it meets.
func (c *Call) valueOf(key script.Operand) (value []byte, given shardkey.Type, binary, known bool) {
	if key.Kind != script.LiteralPiece {
		place := c.place(key.Piece)
		given, known = shardkey.TypeOf(c.types[place])
		return c.values[place], given, c.formats[place] == pgtype.BinaryFormatCode, known
	}
	literal := c.literals[key.Index]
	text, known := literal.Value()
	if c.key = append(c.key[:0], '-'); !key.Negated {
		c.key = c.key[:0]
	}
	c.key = append(c.key, text...)
	if literal.Class == script.StringLiteral {
		return c.key, "", false, known && !key.Negated
	}
	return c.key, shardkey.Bigint, false, known && literal.Class != script.NumericLiteral
}

func (c *Call) hasher(keyType shardkey.Type) (hasher *shardkey.Hasher, err error) {
	key := hasherKey{keyType, len(c.group.Workers)}
	if hasher = c.hashers[key]; hasher != nil {
		return hasher, nil
	}
	if c.hashers == nil {
		c.hashers = map[hasherKey]*shardkey.Hasher{}
	}
	c.hashers[key], err = shardkey.NewHasher(keyType, key.shards, c.Catalog.Encoding)
	return c.hashers[key], err
}
