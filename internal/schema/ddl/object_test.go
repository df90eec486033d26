package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestSharedObjectStatements(t *testing.T) {
	typeOf := func(form string, parts ...TypePart) Object {
		return Object{Kind: TypeObject, Identity: "app.x", Qualified: sqltext.Name{Schema: "app", Name: "x"}, Form: form, Parts: parts}
	}
	enum := typeOf(EnumType, TypePart{ID: 1, Name: "it's"})
	composite := typeOf(CompositeType, TypePart{ID: 1, Name: "a", Body: "text"}, TypePart{ID: 2, Name: "b", Body: "text"})
	domain := typeOf(DomainType, TypePart{ID: 1, Name: "c", Body: "CHECK (VALUE > 0)"})
	domain.Body, domain.Default, domain.NotNull = "integer", "1", true
	function := Object{Kind: FunctionObject, Identity: "app.f()", Body: "CREATE f", BodyPath: "app, pg_temp"}
	extension := Object{Kind: ExtensionObject, Identity: "citext", Qualified: sqltext.Name{Schema: "ext"}, Body: "1.6"}
	schema := Object{Kind: SchemaObject, Identity: "app"}
	moved := Object{Kind: TypeObject, Identity: "other.y", Qualified: sqltext.Name{Schema: "other", Name: "y"}, SchemaOID: 9}
	generatedSQL{
		{enum.Create(), "CREATE TYPE app.x AS ENUM ('it''s')"},
		{composite.Create(), "CREATE TYPE app.x AS (a text, b text)"},
		{domain.Create(), "CREATE DOMAIN app.x AS integer; ALTER DOMAIN app.x SET DEFAULT 1; ALTER DOMAIN app.x SET NOT NULL; " +
			"ALTER DOMAIN app.x ADD CONSTRAINT c CHECK (VALUE > 0)"},
		{extension.Create(), "CREATE EXTENSION citext SCHEMA ext"},
		{schema.CreateCopy(), "SELECT shardhelm.make_copy('schema', 'app', ARRAY['CREATE SCHEMA app', 'GRANT USAGE ON SCHEMA app TO PUBLIC'])"},
		{schema.Drop(true), "SELECT shardhelm.drop_copy('schema', 'app')"},
		{enum.Drop(true), "DROP type IF EXISTS app.x CASCADE; SELECT shardhelm.drop_copy('type', 'app.x')"},
		{moved.Rename(enum), "ALTER type app.x SET SCHEMA other; ALTER type other.x RENAME TO y; " +
			"UPDATE shardhelm.copies SET identity = 'other.y' WHERE (kind, identity) = ('type', 'app.x')"},
		{function.Alter(function), ""},
		{function.Alter(Object{}), "SET LOCAL check_function_bodies = off; CREATE f; ALTER FUNCTION app.f() SET search_path = app, pg_temp"},
		{extension.Alter(Object{Body: "1.5"}), "ALTER EXTENSION citext UPDATE TO '1.6'"},
		{typeOf(EnumType, TypePart{ID: 2, Name: "a"}, TypePart{ID: 1, Name: "b"}, TypePart{ID: 3, Name: "c"}).Alter(enum),
			"ALTER TYPE app.x RENAME VALUE 'it''s' TO 'b'; ALTER TYPE app.x ADD VALUE 'c'; ALTER TYPE app.x ADD VALUE 'a' BEFORE 'b'"},
		{typeOf(CompositeType, TypePart{ID: 2, Name: "c", Body: "date", Version: "2"}).Alter(composite),
			"ALTER TYPE app.x DROP ATTRIBUTE IF EXISTS a; ALTER TYPE app.x RENAME ATTRIBUTE b TO c; ALTER TYPE app.x ALTER ATTRIBUTE c TYPE date"},
		{typeOf(DomainType, TypePart{ID: 1, Name: "c", Version: "2"}).Alter(domain),
			"ALTER DOMAIN app.x DROP DEFAULT; ALTER DOMAIN app.x DROP NOT NULL; ALTER DOMAIN app.x VALIDATE CONSTRAINT c"},
		{domain.RecreateConstraint(domain.Parts[0]), "ALTER DOMAIN app.x DROP CONSTRAINT c; ALTER DOMAIN app.x ADD CONSTRAINT c CHECK (VALUE > 0)"},
	}.verify(t)
}
