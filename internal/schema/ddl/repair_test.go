package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestRepairStatements(t *testing.T) {
	table := sqltext.Name{Schema: "app", Name: "t"}
	text := catalog.Column{Name: "V", Type: "text", Collation: `"C"`}
	generated := catalog.Column{Name: "g", Type: "text", Generated: "s", Expression: "a", NotNull: true, NotNullName: "n"}
	generatedSQL{
		{CastColumn(catalog.Column{}, text), `ALTER "V" TYPE text COLLATE "C" USING "V"::text`},
		{CastColumn(catalog.Column{Expression: "1"}, text), `ALTER "V" DROP DEFAULT; ALTER "V" TYPE text COLLATE "C" USING "V"::text`},
		{CastColumn(generated, generated), "ALTER g TYPE text"},
		{DropColumnIdentity("V"), `ALTER "V" DROP IDENTITY`},
		{RecreateColumn(table, generated), "ALTER TABLE app.t DROP COLUMN g, ADD COLUMN g text GENERATED ALWAYS AS (a) STORED NOT NULL"},
		{AddRouterColumn(table, text), `ALTER TABLE app.t ADD "V" text COLLATE "C"`},
		{DropRouterColumn(table, "V"), `ALTER TABLE app.t DROP IF EXISTS "V" CASCADE`},
		{Detach(table, table.Sibling("p")), "ALTER TABLE app.t DETACH PARTITION app.p"},
		{RebuildIndex(table.Sibling("i")), "REINDEX INDEX app.i"},
		{CreateUnloggedLike(table.Sibling("u"), table), "CREATE UNLOGGED TABLE app.u (LIKE app.t INCLUDING GENERATED)"},
	}.verify(t)
}
