package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

func TestPrintForeignKey(t *testing.T) {
	key := func(onUpdate, onDelete, formerTail string) []string {
		return []string{PrintForeignKey(catalog.Constraint{
			Columns: []string{"a", "K"}, ReferencedSchema: "app", ReferencedName: "p", ReferencedColumns: []string{"id", "K"}, ClearedColumns: []string{"a"},
			OnUpdate: onUpdate, OnDelete: onDelete, Definition: "FOREIGN KEY (a) REFERENCES app.p(id)" + formerTail,
		})}
	}
	const head = `FOREIGN KEY (a, "K") REFERENCES app.p (id, "K")`
	statementCases{
		"plain":   {key("a", "a", ""), head},
		"actions": {key("c", "n", ""), head + " ON UPDATE CASCADE ON DELETE SET NULL (a)"},
		"clauses": {key("a", "r", " MATCH FULL DEFERRABLE NOT ENFORCED"), head + " MATCH FULL ON DELETE RESTRICT DEFERRABLE NOT ENFORCED"},
	}.check(t)
}

func TestWidenedDefinitions(t *testing.T) {
	for got, want := range map[string]string{
		WithLastColumn("USING btree (a) WHERE (b)", "K"):            `USING btree (a, "K") WHERE (b)`,
		WithLastColumn(`USING btree (f(")", ')'))`, "k"):            `USING btree (f(")", ')'), k)`,
		WithNullsNotDistinct("USING btree (a) INCLUDE (b) WHERE c"): "USING btree (a) INCLUDE (b) NULLS NOT DISTINCT WHERE c",
		WithNullsNotDistinct("USING btree (a) NULLS NOT DISTINCT"):  "USING btree (a) NULLS NOT DISTINCT",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
