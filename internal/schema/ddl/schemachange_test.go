package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestStatementsOfSchemaChanges(t *testing.T) {
	a, b := sqltext.Name{Schema: "s", Name: "a"}, sqltext.Name{Schema: "s", Name: "B"}
	both := []sqltext.Name{a, b}
	for _, test := range []struct{ got, want string }{
		{Table.DropAll(both, false, false), `DROP TABLE s.a, s."B"`},
		{Index.DropAll(both[:1], true, true), `DROP INDEX IF EXISTS s.a CASCADE`},
		{Truncate(both, false, false), `TRUNCATE s.a, s."B"`},
		{Truncate(both[:1], true, true), `TRUNCATE s.a RESTART IDENTITY CASCADE`},
		{DropMirrors([]Mirror{{Drop: "DROP INDEX i"}}, true)[0], `DROP INDEX i CASCADE`},
		{Index.SetComment(a, ""), `COMMENT ON INDEX s.a IS ''`},
		{SetColumnComment(a, "V", "it's"), `COMMENT ON COLUMN s.a."V" IS 'it''s'`},
		{SetConstraintComment(a, "C", "x"), `COMMENT ON CONSTRAINT "C" ON s.a IS 'x'`},
		{RenameColumn(a, "v", "order"), `ALTER TABLE s.a RENAME COLUMN v TO "order"`},
		{RenameConstraint(a, "C", "d"), `ALTER TABLE s.a RENAME CONSTRAINT "C" TO d`},
		{Detach(a, b), `ALTER TABLE s.a DETACH PARTITION s."B"`},
		{RestoreDefault(catalog.Column{Name: "V", Expression: "random()"}), `ALTER "V" SET DEFAULT random()`},
		{AddUnnamedConstraint(catalog.Constraint{Name: "u", Definition: "UNIQUE (k)"}), `ADD UNIQUE (k)`},
		{AddKeyUsingIndex("I", true), `ADD CONSTRAINT "I" PRIMARY KEY USING INDEX "I"`},
		{AddKeyUsingIndex("i", false), `ADD CONSTRAINT i UNIQUE USING INDEX i`},
		{AddValidNotNull(catalog.Constraint{Name: "n", Columns: []string{"V"}}), `ADD CONSTRAINT n NOT NULL "V"`},
		{AddDependencyCheck("c", "f(v)"), `ADD CONSTRAINT c CHECK ((f(v)) IS NULL) NOT VALID`},
		{CreateInterleavedSequence(a, catalog.Sequence{Start: 10, Increment: 5, Min: 1, Max: 99}, 2, 3),
			`CREATE SEQUENCE s.a START 20 INCREMENT 15 MINVALUE 1 MAXVALUE 99`},
		{RestartSequence(a), `ALTER SEQUENCE s.a RESTART`},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}
