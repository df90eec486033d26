package ddl

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestTransferStatements(t *testing.T) {
	name := sqltext.Name{Schema: "app", Name: "Orders"}
	m := Member{Table: topology.Table{Name: name}, Def: catalog.Table{
		OID: 7, Indexes: []catalog.Index{{OID: 8, Name: "by_day"}},
		Sequences: []catalog.Sequence{{OID: 9, Name: "id_seq", IsIdentity: true}, {Schema: "app", Name: "n_seq", ColumnName: "n"}},
	}}
	for _, c := range []struct{ got, want string }{
		{CreatePublication("p", []sqltext.Name{name, name.Sibling("b")}, false), `CREATE PUBLICATION p FOR TABLE ONLY app."Orders", ONLY app.b`},
		{CreatePublication("p", []sqltext.Name{name}, true), `CREATE PUBLICATION p FOR TABLE ONLY app."Orders" WITH (publish_generated_columns = stored)`},
		{MakeColumnStored(catalog.Column{Name: "V", Type: "integer", Expression: "n + 1"}), `DROP COLUMN IF EXISTS "V", ADD COLUMN "V" integer GENERATED ALWAYS AS (n + 1) STORED`},
		{strings.Join(RenameReplaced(m), "; "), `ALTER TABLE app."Orders" RENAME TO "Orders_shardhelm_old_7"; ` +
			`ALTER INDEX app.by_day RENAME TO by_day_shardhelm_old_8; ALTER SEQUENCE app.id_seq RENAME TO id_seq_shardhelm_old_9`},
		{strings.Join(ReownSequences(m.Def, name), "; "), `ALTER SEQUENCE app.n_seq OWNED BY app."Orders".n`},
	} {
		if c.got != c.want {
			t.Errorf(" got: %s\nwant: %s", c.got, c.want)
		}
	}
}
