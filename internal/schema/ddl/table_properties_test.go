package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/queries"
)

func TestRegrantStatements(t *testing.T) {
	granted := Privileges{Explicit: true, Grants: []catalog.Grant{
		{Privilege: "SELECT"},
		{Grantee: "Clerk", Privilege: "UPDATE", ColumnName: "user", Grantable: true},
		{Grantee: "owner", Privilege: "INSERT"},
	}}
	statementCases{
		"both default": {Regrant(inApp("t"), "owner", Privileges{}, Privileges{}), ""},
		"the owner goes first": {Regrant(inApp("t"), "owner", Privileges{}, granted), `
REVOKE ALL ON app.t FROM owner
GRANT INSERT ON app.t TO owner
GRANT SELECT ON app.t TO PUBLIC
GRANT UPDATE ("user") ON app.t TO "Clerk" WITH GRANT OPTION`},
		"back to the default": {Regrant(inApp("t"), "owner", granted, Privileges{}), `
REVOKE ALL ON app.t FROM owner, PUBLIC, "Clerk", owner
GRANT ALL ON app.t TO owner`},
	}.check(t)
}

func TestTriggerCommentAndViewStatements(t *testing.T) {
	orders := sampleOrders()
	view := catalog.View{Name: inApp("v"), DescribeViewRow: queries.DescribeViewRow{Owner: "owner", Query: "SELECT 1;", Options: []string{"security_barrier=true"}}}
	statementCases{
		"a staged table": {TriggersCommentsAndOwner(StageOf(5)(orders.Table), orders.Def), `
CREATE TRIGGER audit AFTER INSERT ON shardhelm_stage_5_1.orders FOR EACH ROW EXECUTE FUNCTION app.log()
ALTER TABLE shardhelm_stage_5_1.orders ENABLE ALWAYS TRIGGER audit
COMMENT ON TRIGGER audit ON shardhelm_stage_5_1.orders IS 'logs'
COMMENT ON TABLE shardhelm_stage_5_1.orders IS 'it''s sold'
COMMENT ON COLUMN shardhelm_stage_5_1.orders."Note" IS 'free'
GRANT CREATE ON SCHEMA shardhelm_stage_5_1 TO "App Owner"
ALTER TABLE shardhelm_stage_5_1.orders OWNER TO "App Owner"
SELECT shardhelm.entrust_routes('shardhelm_stage_5_1.orders'::pg_catalog.regclass)`},
		"views": {[]string{LockView(view), ReplaceView(view), ReplaceViewWithNulls(view, orders.Def.Columns[2:4])}, `
ALTER VIEW app.v OWNER TO owner
CREATE OR REPLACE VIEW app.v WITH (security_barrier = 'true') AS SELECT 1
CREATE OR REPLACE VIEW app.v WITH (security_barrier = 'true') AS SELECT NULL::integer AS n, NULL::text COLLATE "C" AS "Note"`},
	}.check(t)
}
