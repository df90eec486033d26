//go:build full

package frameworks

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const threads = 8

// framework holds the commands of one application, which run in its folder.
type framework struct {
	folder                        string
	app, first, migrate, rollBack string
	// schema holds what the schema file that migrate writes must have.
	schema []string
}

var frameworks = []framework{
	{
		folder: "django", app: "$PYTHON app.py", first: "$PYTHON -m django migrate work 0001", migrate: "$PYTHON -m django migrate",
		rollBack: "$PYTHON -m django migrate work 0002",
	},
	{
		folder: "activerecord", app: "ruby app.rb", first: "rake db:migrate VERSION=1", migrate: "rake db:migrate", rollBack: "rake db:rollback",
		schema: []string{`add_foreign_key "tasks", "milestones", on_delete: :nullify`, `add_foreign_key "milestones", "projects"`, `name: "one_title", unique: true`},
	},
	{
		folder: "sequelize", app: "node app.js", first: "sequelize db:migrate --config config.js --to 1-initial.js", migrate: "sequelize db:migrate --config config.js",
		rollBack: "sequelize db:migrate:undo --config config.js",
	},
}

// site is an application's folder, and the database that its commands use.
type site struct {
	*rig.DB
	t         *testing.T
	folder    string
	variables []string
}

func newSite(t *testing.T, f framework, db *rig.DB, address, database string) site {
	t.Helper()
	host, port, _ := net.SplitHostPort(address) // the rig has made it
	modules, err := filepath.Abs("../../../.tools/sequelize/node_modules")
	if err != nil {
		t.Fatal(err)
	}
	python := "python3"
	if _, err := os.Stat("/usr/lib/python3/dist-packages/django"); err == nil {
		python = "/usr/bin/python3"
	}
	return site{DB: db, t: t, folder: filepath.Join("testdata", f.folder), variables: append(os.Environ(),
		"PGHOST="+host, "PGPORT="+port, "PGUSER="+rig.OwnerRole, "PGPASSWORD="+rig.Password, "PGDATABASE="+database, "PGOPTIONS=-c shardhelm.accept=all",
		"PYTHON="+python, "PYTHONDONTWRITEBYTECODE=1", "DJANGO_SETTINGS_MODULE=settings", "SCHEMA="+filepath.Join(t.TempDir(), "schema.rb"),
		"NODE_PATH="+modules, "PATH="+filepath.Join(modules, ".bin")+":"+os.Getenv("PATH"),
	)}
}

func (s site) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), "sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = s.folder, s.variables
	return cmd
}

func (s site) run(line string) string {
	s.t.Helper()
	output, err := s.command(line).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

// load is an application that runs until it is stopped.
type load struct {
	t      *testing.T
	output rig.Output
	stop   func() error
}

func (s site) startLoad(line string) *load {
	s.t.Helper()
	l, cmd := &load{t: s.t}, s.command(line)
	cmd.Stdout, cmd.Stderr = &l.output, &l.output
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	l.stop = func() error {
		_ = input.Close() // Wait reports what matters
		return cmd.Wait()
	}
	return l
}

func (l *load) rounds() (counts [threads]int) {
	for thread := range counts {
		counts[thread] = strings.Count("\n"+l.output.String(), fmt.Sprintf("\n%d ", thread))
	}
	return counts
}

// awaitRounds returns once each thread has done some more rounds.
func (l *load) awaitRounds() {
	l.t.Helper()
	before := l.rounds()
	defer func() {
		if l.t.Failed() {
			l.t.Logf("the application ends with %v, and has printed:\n%s", l.stop(), l.output.String())
		}
	}()
	rig.Eventually(l.t, "every thread goes on", func() bool {
		now := l.rounds()
		if strings.Contains(l.output.String(), "Error") || strings.Contains(l.output.String(), "exception") {
			l.t.Fatal("a thread has failed")
		}
		return slices.EqualFunc(now[:], before[:], func(now, before int) bool { return now >= before+3 })
	})
}

const (
	seed = `INSERT INTO tenants (slug) SELECT CASE n WHEN 9 THEN 'shared' ELSE n::text END FROM generate_series(1, 9) n;
		INSERT INTO projects (tenant_id, name, edits) SELECT id, 'seed', 0 FROM tenants ORDER BY id;
		INSERT INTO tasks (tenant_id, project_id, title, done) SELECT tenant_id, id, 'seed' || n, false FROM projects, generate_series(1, 5) n`
	contents = `SELECT p.tenant_id, p.name, p.edits, t.title, t.done, t.priority FROM projects p LEFT JOIN tasks t ON t.project_id = p.id ORDER BY 1, 2, 4`
	columns  = `SELECT table_name, column_name, data_type FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1, 2`
	indexes  = `SELECT indexname FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1`
)

func TestFrameworksMigrateUnderLoad(t *testing.T) {
	for _, f := range frameworks {
		t.Run(f.folder, func(t *testing.T) {
			c := rig.New(t, rig.Options{})
			_, gateway := c.UseGateways(rig.GatewayOptions{Flags: []string{"--migration-role", rig.OwnerRole}})
			sharded, twin := newSite(t, f, gateway.As(rig.OwnerRole), gateway.Address, rig.Database), newSite(t, f, c.Twin(), c.Coordinator.Server.Address(), "twin")
			both := func(line string, compared ...string) {
				t.Helper()
				twin.run(line)
				sharded.run(line)
				for _, sql := range compared {
					sharded.Want(twin.Text(sql), sql)
				}
			}
			both(f.first)
			twin.Exec(seed)
			sharded.Exec(seed)
			distributeFamily(t, c)

			running := sharded.startLoad(f.app)
			running.awaitRounds()
			both(f.migrate, columns, indexes)
			running.awaitRounds()
			c.Coordinator.Want("tenant_id|owner", "SELECT key_column, relowner::regrole FROM shardhelm.tables JOIN pg_class c ON c.oid = router WHERE name = 'milestones'")
			if len(f.schema) > 0 {
				lab.WantTexts(t, "the schema file", sharded.run("cat $SCHEMA"), f.schema...)
			}
			rig.WantDrift(t, c)
			both(f.rollBack, columns, indexes)
			running.awaitRounds()
			if err := running.stop(); err != nil {
				t.Fatalf("%v\n%s", err, running.output.String())
			}

			sorted := func(output string) []string { return slices.Sorted(strings.Lines(output)) }
			rounds := strings.Trim(fmt.Sprint(running.rounds()), "[]")
			if diff := cmp.Diff(sorted(twin.run(f.app+" "+rounds)), sorted(running.output.String())); diff != "" {
				t.Errorf("the application on the twin (-) and through the gateway (+):\n%s", diff)
			}
			sharded.Want(twin.Text(contents), contents)
			sharded.Want("45", "SELECT count(*) FROM tasks WHERE priority = 3")
			rig.WantDrift(t, c)
			t.Logf("rounds of each thread: %s\n%s", rounds, c.Coordinator.Text("SELECT id, ended_at - created_at, jsonb_array_length(progress->'timeline'), left(title, 60) FROM shardhelm.jobs ORDER BY id"))
		})
	}
}

// distributeFamily does what the manual says, on the command line.
func distributeFamily(t *testing.T, c *rig.Cluster) {
	t.Helper()
	distribute := []string{"distribute", "tasks", "--key", "tenant_id", "--shards", "4", "--family"}
	fixes, file := c.CLI(append(distribute, "--print-fixes")...), filepath.Join(t.TempDir(), "fixes.sql")
	rig.WantExit(t, fixes, 0)
	if err := os.WriteFile(file, []byte(fixes.Stdout.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	rig.WantExit(t, c.CLI("apply", file, "--accept", "all"), 0)
	rig.WantExit(t, c.CLI(append(distribute, "--accept", "all")...), 0)
}
