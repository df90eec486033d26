// Package sharedobj keeps, on every worker, a copy of each type, function,
// collation, extension and schema that a shard needs.
//
// It never forwards a user's statement. It reads objects from the coordinator's
// catalog and writes the SQL that makes the copies equal, so it also follows
// what a DO block or a CASCADE did. Call it within catalog.WithStandardSettings.
package sharedobj

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Extension is the kind of an Object that is an extension.
const Extension = ddl.ExtensionObject

var catalogs = map[ddl.ObjectKind]string{
	ddl.SchemaObject: "pg_namespace", ddl.ExtensionObject: "pg_extension", ddl.CollationObject: "pg_collation",
	ddl.TypeObject: "pg_type", ddl.FunctionObject: "pg_proc",
}

// address finds an object in one node's catalog, whatever it is called.
type address struct {
	catalog string
	oid     uint32
}

// Object is a shared object as one node has it.
type Object struct {
	ddl.Object
	oid uint32
	// source is a function's text without its options, and ownPath the search path that it sets for itself.
	source, ownPath string
	// asText names the constraints of a domain that compare values as text, although their type has its own comparison.
	// For a function whose body does so, it holds the name "".
	asText []string
}

func (o Object) String() string { return string(o.Kind) + " " + o.Identity }

// Name returns the object's name, without a function's arguments.
func (o Object) Name() sqltext.Name { return o.Qualified }

// IsAmong reports whether the object is one of those that the metadata lists.
func (o Object) IsAmong(recorded []queries.ListSharedObjectsRow) bool {
	return slices.ContainsFunc(recorded, func(row queries.ListSharedObjectsRow) bool { return row.Kind == string(o.Kind) && row.OID == o.oid })
}

func (o Object) address() address { return address{catalogs[o.Kind], o.oid} }

// copyable is false for an object that only a superuser can create, or that comes with a table.
func (o Object) copyable() bool {
	return (o.Kind != ddl.FunctionObject || o.Body != "") &&
		(o.Kind != ddl.TypeObject || slices.Contains([]string{ddl.EnumType, ddl.DomainType, ddl.CompositeType, ddl.RangeType}, o.Form))
}

// describe reads the objects at the addresses. Those that are gone, or of no shared kind, are left out.
func describe(ctx context.Context, q *queries.Queries, addresses []address) (map[address]Object, error) {
	readers := map[ddl.ObjectKind]func(context.Context, []uint32) ([]Object, error){
		ddl.SchemaObject: reader(q.DescribeSchemas, schemaOf), ddl.ExtensionObject: reader(q.DescribeExtensions, extensionOf),
		ddl.CollationObject: reader(q.DescribeCollations, collationOf), ddl.TypeObject: reader(q.DescribeTypes, typeOf),
		ddl.FunctionObject: reader(q.DescribeFunctions, functionOf),
	}
	found := map[address]Object{}
	for kind, read := range readers {
		var oids []uint32
		for _, a := range addresses {
			if a.catalog == catalogs[kind] {
				oids = append(oids, a.oid)
			}
		}
		if len(oids) == 0 {
			continue
		}
		objects, err := read(ctx, oids)
		if err != nil {
			return nil, fmt.Errorf("read shared objects: %w", err)
		}
		for _, o := range objects {
			o.Kind = kind
			found[o.address()] = o
		}
	}
	return found, nil
}

// reader makes a query return objects instead of its rows.
func reader[Row any](query func(context.Context, []uint32) ([]Row, error), convert func(Row) Object) func(context.Context, []uint32) ([]Object, error) {
	return func(ctx context.Context, oids []uint32) ([]Object, error) {
		rows, err := query(ctx, oids)
		objects := make([]Object, len(rows))
		for i, row := range rows {
			objects[i] = convert(row)
		}
		return objects, err
	}
}

func named(oid, schemaOID uint32, schema, name string) Object {
	qualified := sqltext.Name{Schema: schema, Name: name}
	return Object{oid: oid, Object: ddl.Object{SchemaOID: schemaOID, Qualified: qualified, Identity: qualified.String()}}
}

func schemaOf(r queries.DescribeSchemasRow) Object { return named(r.OID, 0, "", r.Name) }

func extensionOf(r queries.DescribeExtensionsRow) Object {
	o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
	o.Identity, o.Body = sqltext.Ident(r.Name), r.Version
	return o
}

func collationOf(r queries.DescribeCollationsRow) Object {
	o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
	o.Body = r.Body
	return o
}

func functionOf(r queries.DescribeFunctionsRow) Object {
	o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
	o.Identity, o.Body, o.source, o.ownPath, o.SearchPath = r.Identity, r.Definition, r.Source, r.OwnSearchPath, r.SearchPath
	if !r.HasSearchPath {
		path := slices.Compact([]string{r.Schema, "public"})
		more := slices.DeleteFunc(r.ExtensionSchemas, func(schema string) bool { return slices.Contains(path, schema) })
		o.BodyPath = sqltext.Idents(slices.Concat(path, more, []string{"pg_temp"}))
	}
	if r.ComparesAsText {
		o.asText = []string{""}
	}
	return o
}

func typeOf(r queries.DescribeTypesRow) Object {
	o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
	o.Form, o.Body, o.Default, o.NotNull = r.Form, r.Body, r.DefaultValue, r.NotNull
	o.SearchPath, o.asText = r.SearchPath, r.CompareAsText
	for i, id := range r.PartIds {
		o.Parts = append(o.Parts, ddl.TypePart{ID: id, Name: r.PartNames[i], Body: r.PartBodies[i], Version: r.PartVersions[i]})
	}
	return o
}

// printingNoise removes what may differ once a definition has been printed and run again: the position of casts in varchar lists, and a newer
// version's spelling of an ICU locale.
var printingNoise = strings.NewReplacer("::text[]", "", "::text", "", "(", "", ")", "", "-", "_")

// sameAs reports whether another node's object of the same name means the same.
func (o Object) sameAs(other Object) bool {
	switch {
	case !slices.Equal(o.asText, other.asText):
		return false
	case o.Kind == ddl.FunctionObject:
		return o.source == other.source
	case o.Kind == ddl.ExtensionObject:
		return o.Qualified == other.Qualified
	case o.Kind == ddl.CollationObject || o.Form == ddl.DomainType:
		return slices.EqualFunc(o.Definition(), other.Definition(), func(a, b string) bool {
			return sqltext.SameDefinition(printingNoise.Replace(a), printingNoise.Replace(b))
		})
	}
	return slices.EqualFunc(o.Definition(), other.Definition(), sqltext.SameDefinition)
}
