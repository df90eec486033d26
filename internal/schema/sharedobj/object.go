// Package sharedobj keeps, on every worker, a copy of each type, function,
// collation, extension and schema that a shard needs.
//
// It never forwards a user's statement. It reads objects from the coordinator's
// catalog and writes the SQL that makes the copies equal, so it also follows
// what a DO block or a CASCADE did. Its reads need catalog.Pinned settings.
package sharedobj

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Kind is a kind of object, as DROP spells it.
type Kind string

// The kinds of object that can be shared.
const (
	Schema    Kind = "schema"
	Extension Kind = "extension"
	Collation Kind = "collation"
	Type      Kind = "type"
	Function  Kind = "function"
)

var catalogs = map[Kind]string{
	Schema: "pg_namespace", Extension: "pg_extension", Collation: "pg_collation", Type: "pg_type", Function: "pg_proc",
}

// The forms of a type, as in pg_type.
const (
	enum      = "e"
	domain    = "d"
	composite = "c"
	ranged    = "r"
)

// address finds an object in one node's catalog, whatever it is called.
type address struct {
	catalog string
	oid     uint32
}

// Object is a shared object as one node has it.
type Object struct {
	Kind Kind
	// Identity is its name as SQL, with the argument types of a function.
	Identity string

	oid       uint32
	schemaOID uint32
	name      sqltext.Name
	form      string
	// body is a function's definition, an extension's version, or the options of another object.
	body string
	// source is a function's text, without its options.
	source string
	// bodyPath is the search path for the body of a function that has none of its own, and ownPath the one that it has.
	bodyPath, ownPath string
	// searchPath holds the schemas that its definition needs on the search path, to be made again.
	searchPath []string
	// asText names the constraints of a domain that compare values as text against their type. A function's body has the name "".
	asText       []string
	defaultValue string
	notNull      bool
	parts        []part
}

// part is an enum's label, a composite's attribute or a domain's constraint.
type part struct {
	id                  int64
	name, body, version string
}

func (o Object) String() string { return string(o.Kind) + " " + o.Identity }

// Name returns the object's name, without a function's arguments.
func (o Object) Name() sqltext.Name { return o.name }

func (o Object) address() address { return address{catalogs[o.Kind], o.oid} }

// copyable is false for what only a superuser or a table can make.
func (o Object) copyable() bool {
	return (o.Kind != Function || o.body != "") && (o.Kind != Type || slices.Contains([]string{enum, domain, composite, ranged}, o.form))
}

// describe reads the objects at the addresses. Those that are gone, or of no shared kind, are left out.
func describe(ctx context.Context, q *queries.Queries, addresses []address) (map[address]Object, error) {
	readers := map[Kind]func(context.Context, *queries.Queries, []uint32) ([]Object, error){
		Schema: readSchemas, Extension: readExtensions, Collation: readCollations, Type: readTypes, Function: readFunctions,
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
		objects, err := read(ctx, q, oids)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			o.Kind = kind
			found[o.address()] = o
		}
	}
	return found, nil
}

func convert[Row any](rows []Row, err error, each func(Row) Object) ([]Object, error) {
	objects := make([]Object, len(rows))
	for i, row := range rows {
		objects[i] = each(row)
	}
	return objects, err
}

func named(oid, schemaOID uint32, schema, name string) Object {
	qualified := sqltext.Name{Schema: schema, Name: name}
	return Object{oid: oid, schemaOID: schemaOID, name: qualified, Identity: qualified.String()}
}

func readSchemas(ctx context.Context, q *queries.Queries, oids []uint32) ([]Object, error) {
	rows, err := q.DescribeSchemas(ctx, oids)
	return convert(rows, err, func(r queries.DescribeSchemasRow) Object { return named(r.OID, 0, "", r.Name) })
}

func readExtensions(ctx context.Context, q *queries.Queries, oids []uint32) ([]Object, error) {
	rows, err := q.DescribeExtensions(ctx, oids)
	return convert(rows, err, func(r queries.DescribeExtensionsRow) Object {
		o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
		o.Identity, o.body = sqltext.Ident(r.Name), r.Version
		return o
	})
}

func readCollations(ctx context.Context, q *queries.Queries, oids []uint32) ([]Object, error) {
	rows, err := q.DescribeCollations(ctx, oids)
	return convert(rows, err, func(r queries.DescribeCollationsRow) Object {
		o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
		o.body = r.Body
		return o
	})
}

func readFunctions(ctx context.Context, q *queries.Queries, oids []uint32) ([]Object, error) {
	rows, err := q.DescribeFunctions(ctx, oids)
	return convert(rows, err, func(r queries.DescribeFunctionsRow) Object {
		o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
		o.Identity, o.body, o.source, o.ownPath, o.searchPath = r.Identity, r.Definition, r.Source, r.OwnSearchPath, r.SearchPath
		if !r.HasSearchPath {
			path := slices.Compact([]string{r.Schema, "public"})
			more := slices.DeleteFunc(r.ExtensionSchemas, func(schema string) bool { return slices.Contains(path, schema) })
			o.bodyPath = sqltext.Idents(slices.Concat(path, more, []string{"pg_temp"}))
		}
		if r.ComparesAsText {
			o.asText = []string{""}
		}
		return o
	})
}

func readTypes(ctx context.Context, q *queries.Queries, oids []uint32) ([]Object, error) {
	rows, err := q.DescribeTypes(ctx, oids)
	return convert(rows, err, func(r queries.DescribeTypesRow) Object {
		o := named(r.OID, r.SchemaOID, r.Schema, r.Name)
		o.form, o.body, o.defaultValue, o.notNull = r.Form, r.Body, r.DefaultValue, r.NotNull
		o.searchPath, o.asText = r.SearchPath, r.CompareAsText
		for i, id := range r.PartIds {
			o.parts = append(o.parts, part{id: id, name: r.PartNames[i], body: r.PartBodies[i], version: r.PartVersions[i]})
		}
		return o
	})
}

// asReprinted removes what differs once a definition has been printed and made again: where
// the casts of varchar lists stand, and how a newer version spells an ICU locale.
var asReprinted = strings.NewReplacer("::text[]", "", "::text", "", "(", "", ")", "", "-", "_")

// sameAs reports whether another node's object of the same name means the same.
func (o Object) sameAs(other Object) bool {
	switch {
	case !slices.Equal(o.asText, other.asText):
		return false
	case o.Kind == Function:
		return o.source == other.source
	case o.Kind == Extension:
		return o.name == other.name
	case o.Kind == Collation || o.form == domain:
		return slices.EqualFunc(o.define(), other.define(), func(a, b string) bool {
			return sqltext.SameDefinition(asReprinted.Replace(a), asReprinted.Replace(b))
		})
	}
	return slices.EqualFunc(o.define(), other.define(), sqltext.SameDefinition)
}
