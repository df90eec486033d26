package readiness

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestFixes(t *testing.T) {
	parent, child := byTenant(table(1, "t")), byTenant(table(2, "c"))
	clearing, toLocal := parentKey(child, parent).widened(), parentKey(child, parent)
	clearing.OnDelete, clearing.ClearedColumns, toLocal.to = catalog.SetNull, clearing.Columns, nil
	dependent := func(kind string) string {
		return refuseDependent(parent.root(), catalog.Dependent{Type: kind, Identity: "app.x"}).Fix
	}
	for name, c := range map[string]struct{ got, want string }{
		"an action that clears the key": {clearing.checkActions()[0].Fix, `
-- This gives up a foreign key's action.
BEGIN;
ALTER TABLE app.c DROP CONSTRAINT IF EXISTS fk;
ALTER TABLE app.c ADD CONSTRAINT fk FOREIGN KEY (parent, tenant) REFERENCES app.t (id, tenant) ON DELETE SET NULL (parent) NOT VALID;
COMMIT;
BEGIN;
ALTER TABLE app.c VALIDATE CONSTRAINT fk;
COMMIT;`},
		"a foreign key to a local table": {toLocal.refusal().Fix, `
-- This gives up a foreign key.
ALTER TABLE app.c DROP CONSTRAINT IF EXISTS fk;`},
		"a materialized view": {dependent("materialized view"), `
-- This gives up a materialized view.
DROP MATERIALIZED VIEW IF EXISTS app.x;`},
		"statistics": {dependent("statistics object"), `
-- This gives up a statistics object.
DROP STATISTICS IF EXISTS app.x;`},
		"an unknown dependent":                      {dependent("table column"), ""},
		"all, once each and not an administrator's": {strings.Join(allFixes([]verdict.Problem{{Fix: "a;"}, {}, {Fix: "b;", ByAdmin: true}, {Fix: "a;"}, {Fix: "c;"}}), "\n\n"), "a;\n\nc;"},
	} {
		wantText(t, name, c.got, c.want)
	}
}
