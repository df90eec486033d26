package ddl

import (
	"testing"
)

func TestMirrorStatements(t *testing.T) {
	orders := sampleOrders()
	mirrors := Mirrors(orders.Name, orders.Def)
	var drops []string
	for _, m := range mirrors {
		drops = append(drops, m.Drop)
	}
	statementCases{
		"add": {AddMirrors(mirrors), `
ALTER TABLE ONLY app.orders ADD CONSTRAINT pk PRIMARY KEY (tenant, id) WITH (fillfactor = '80') DEFERRABLE
COMMENT ON INDEX app.pk IS 'the key'
ALTER TABLE app.orders ADD CONSTRAINT positive CHECK (n > 0)
COMMENT ON CONSTRAINT positive ON app.orders IS 'no debts'
CREATE INDEX by_n ON app.orders USING btree (abs(n))
CREATE UNIQUE INDEX one_n ON ONLY app.orders USING btree (tenant, n)`},
		"drop": {drops, `
ALTER TABLE app.orders DROP CONSTRAINT IF EXISTS pk
ALTER TABLE app.orders DROP CONSTRAINT IF EXISTS positive
DROP INDEX IF EXISTS app.by_n
DROP INDEX IF EXISTS app.one_n`},
		"no foreign keys": {AddMirrors(Mirrors(inApp("events"), sampleEvents()[0].Def)), ""},
	}.check(t)
}
