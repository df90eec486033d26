package distribution

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
)

const billingSchema = `
	CREATE TABLE organizations (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), api_key uuid UNIQUE DEFAULT gen_random_uuid());
	CREATE TABLE customers (id bigserial PRIMARY KEY, organization_id uuid NOT NULL REFERENCES organizations, email text UNIQUE);
	CREATE TABLE invoices (id bigserial PRIMARY KEY, organization_id uuid NOT NULL REFERENCES organizations, customer_id bigint REFERENCES customers,
		number int, UNIQUE (customer_id, number));
	INSERT INTO organizations SELECT FROM generate_series(1, 4); INSERT INTO customers (organization_id) SELECT id FROM organizations`

// describeKinds prints each kind's effort, code, loss and size.
func describeKinds(report readiness.Report) (text string) {
	for _, kind := range readiness.ByKind(report.Problems) {
		text += fmt.Sprintln([]string{"loss", "by hand", "routine"}[kind.Effort], kind.Code, len(kind.Problems), kind.Loses)
	}
	return text
}

func TestTheReportSaysWhatIsGivenUp(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(billingSchema)
	report := c.Readiness(rig.MembersForm("organizations/id", "customers/organization_id", "invoices/organization_id"))
	if got := describeKinds(report); got != "loss unique_without_key 2 uniqueness across tenants\nroutine unique_without_key 3 \nroutine foreign_key 1 \n" {
		t.Errorf("the kinds are:\n%s", got)
	}
	kinds := readiness.ByKind(report.Problems)
	lab.WantTexts(t, "the tenants' key", kinds[0].Problems[0].Message, "the same api_key", "Make public.organizations a reference table")
	lab.WantTexts(t, "a primary key", kinds[1].Problems[0].Message, "ids stay unique", "GROUP BY id", `self.primary_key = "id"`)

	cli := func(args ...string) *rig.Command {
		return c.CLI(append([]string{"distribute", "organizations", "--key", "id", "--shards", "2"}, args...)...)
	}
	rig.WantExit(t, cli("--dry-run"), 1, "Add --family")
	rig.WantExit(t, cli("--family", "--accept", "all"), 1, "customers_pkey")
	printed := cli("--family", "--print-fixes")
	rig.WantExit(t, printed, 0, "public.organizations as a reference table, which keeps organizations_api_key_key", "Gives up uniqueness across tenants", "the same email")
	file := filepath.Join(t.TempDir(), "fixes.sql")
	if err := os.WriteFile(file, []byte(printed.Stdout.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	rig.WantExit(t, c.CLI("apply", file, "--accept", "all"), 0)
	rig.WantExit(t, cli("--family", "--accept", "all"), 0)
	c.Owner.Fails(pgerrcode.UniqueViolation, "INSERT INTO organizations (api_key) SELECT api_key FROM organizations LIMIT 1")
	c.Coordinator.Want("customers|t\ninvoices|t\norganizations|f", "SELECT name, group_id IS NOT NULL FROM shardhelm.tables ORDER BY name")
}

func TestAllFixesLeaveOutThoseThatWouldFail(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(billingSchema + `;
		CREATE SCHEMA reports; CREATE VIEW reports.grouped AS SELECT c.id, c.email, count(*) FROM customers c GROUP BY c.id;
		CREATE MATERIALIZED VIEW totals AS SELECT id, number, count(*) FROM invoices GROUP BY id;
		CREATE TABLE fees (id serial PRIMARY KEY, organization_id uuid NOT NULL, cents int);
		CREATE MATERIALIZED VIEW fee_sums AS SELECT id, cents FROM fees GROUP BY id; CREATE VIEW reports.top AS TABLE fee_sums;
		CREATE FUNCTION fee_count() RETURNS bigint RETURN (SELECT count(*) FROM fees); CREATE VIEW counted AS SELECT fee_count()`)
	c.Coordinator.Exec("CREATE TABLE notes (id serial PRIMARY KEY, organization_id uuid); ALTER TABLE notes OWNER TO owner; CREATE TABLE audit (note int REFERENCES notes)")
	form := rig.MembersForm("organizations", "customers/organization_id", "invoices/organization_id", "fees/organization_id", "notes/organization_id")
	report := c.Readiness(form)
	var failures []string
	for _, p := range report.Problems {
		if p.Fails != "" && !slices.Contains(failures, p.Fails) {
			failures = append(failures, p.Fails)
		}
	}
	lab.WantTexts(t, "the fixes that would fail", strings.Join(failures, "\n"), "View reports.grouped groups by the key", "view reports.top depends on materialized view public.fee_sums",
		"fees_pkey on table public.fees because other objects depend on it", "depends on it. Drop that first", "public.audit belongs to role")
	if len(failures) != 5 || report.Unrehearsed != "" {
		t.Errorf("%s\n%s", strings.Join(failures, "\n"), report.Unrehearsed)
	}
	plan := c.Save("/distributions/plan", "table", "customers", "key", "organization_id")
	c.Pages().Get(plan.Path("")).Want(http.StatusOK, "The fix would fail now", "Left to you")

	c.Change(report.Fixes)
	c.Owner.Want("PRIMARY KEY (id, organization_id)", "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'invoices_pkey'")
	if left := c.Readiness(form).Fixes; left != "" {
		t.Errorf("after all fixes, there are more:\n%s", left)
	}
	c.Coordinator.Want("0", "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'shardhelm_template%'")
}
