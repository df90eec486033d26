package rules

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// KeyTypeOf returns the type of a column as a key, or why it cannot be one.
func KeyTypeOf(t catalog.Table, key, encoding string) (shardkey.Type, error) {
	column, found := t.Column(key)
	keyType, supported := shardkey.TypeOf(column.TypeOID)
	_, unhashable := shardkey.NewHasher(keyType, 1, encoding)
	name := t.Name.String() + "." + sqltext.Ident(key)
	var p verdict.Problem
	switch {
	case !found:
		p = verdict.Problemf("unknown_column", "%s has no column %s.", t.Name, sqltext.Ident(key))
		if i := slices.IndexFunc(t.Columns, func(c catalog.Column) bool { return strings.EqualFold(c.Name, key) }); i >= 0 {
			p.Message += " It has " + sqltext.Ident(t.Columns[i].Name) + ": write it as in SQL."
		}
	case !supported:
		p = verdict.Problemf("key_type", "%s has type %s. The types that a key may have are %s.", name, column.Type, shardkey.Supported)
	case column.IsGenerated():
		p = verdict.Problemf("generated_key", "%s is generated, and a row is routed before that happens. Choose a column that is written.", name)
	case column.LooseCollation:
		p = verdict.Problemf("key_collation", "%s has a nondeterministic collation, under which different bytes are equal. Choose another column.", name)
	case unhashable != nil:
		p = verdict.Problemf("key_encoding", "%s cannot be the key: %s.", name, unhashable)
	default:
		return keyType, nil
	}
	return "", p.At("key").Err()
}
