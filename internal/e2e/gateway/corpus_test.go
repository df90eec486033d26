package gateway

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// step is one query string of a script. testdata/README.md describes the scripts.
type step struct {
	sql, session, data string
	parameters         []*string
	// blocks says that the statement waits for a lock, and resumes names the session whose statement must have stopped waiting.
	blocks  bool
	resumes string
	// refused is a part of the gateway's error. The twin gets an error in the statement's place.
	refused string
	// onlyRouted says that it is refused only by a gateway that routes every statement.
	onlyRouted bool
}

func readScript(t *testing.T, path string) (steps []step) {
	t.Helper()
	var next step
	for line := range strings.Lines(readFile(t, path)) {
		directive, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "--")), ":")
		if value = strings.TrimSpace(value); !strings.HasPrefix(line, "--") || next.sql != "" {
			directive = "sql"
		}
		switch directive {
		case "session":
			next.session = value
		case "blocks":
			next.blocks = true
		case "resumes":
			steps = append(steps, step{resumes: value})
		case "refused", "refused when routed":
			next.refused, next.onlyRouted = value, directive != "refused"
		case "data":
			next.data += value + "\n"
		case "parameters":
			if err := json.Unmarshal([]byte(strings.ReplaceAll(value, "@large", strings.Repeat("x", 100_000))), &next.parameters); err != nil {
				t.Fatalf("%s: %s: %v", path, line, err)
			}
		case "sql":
			// A line that starts with a space goes on the statement before.
			if last := len(steps) - 1; strings.HasPrefix(line, " ") {
				steps[last].sql += "\n" + strings.TrimRight(line, "\n")
			} else if next.sql = strings.TrimSpace(line); next.sql != "" {
				steps, next = append(steps, next), step{session: next.session}
			}
		}
	}
	return steps
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// mode is one of the ways in which a script is run.
type mode struct{ extended, routesAll bool }

func (m mode) String() string {
	return map[bool]string{false: "direct", true: "routed"}[m.routesAll] + "/" + map[bool]string{false: "simple", true: "extended"}[m.extended]
}

var modes = []mode{{extended: true}, {routesAll: true}, {}, {extended: true, routesAll: true}}[:rig.Size(2, 4)]

// player runs a script on one database, and keeps what each step has answered.
type player struct {
	t       *testing.T
	cluster *rig.Cluster
	// urlFor returns where the nth session connects.
	urlFor func(role string, n int) string
	isTwin bool
	mode
	sessions map[string]*rawClient
	waiting  int
}

func (p *player) session(name string) *rawClient {
	if p.sessions[name] == nil {
		role := rig.AppRole
		if name == rig.OwnerRole {
			role = name
		}
		p.sessions[name] = dialRaw(p.t, p.urlFor(role, len(p.sessions)))
	}
	return p.sessions[name]
}

func (p *player) play(s step) []string {
	if s.resumes != "" {
		p.waiting--
		return p.session(s.resumes).answer("")
	}
	client := p.session(cmp.Or(s.session, "1"))
	if client.sent = s.sql; s.onlyRouted && !p.routesAll {
		s.refused = ""
	}
	if s.refused != "" && p.isTwin {
		s.sql, s.parameters = "SELECT 1 / 0", nil
	}
	var afterCopy []pgproto3.FrontendMessage
	if several := strings.Contains(strings.TrimSuffix(s.sql, ";"), ";") && !strings.Contains(s.sql, "$$"); s.parameters != nil || p.extended && !several {
		bind := &pgproto3.Bind{}
		for _, value := range s.parameters {
			if bind.Parameters = append(bind.Parameters, nil); value != nil {
				bind.Parameters[len(bind.Parameters)-1] = []byte(*value)
			}
		}
		afterCopy = append(afterCopy, &pgproto3.Sync{})
		client.send(&pgproto3.Parse{Query: s.sql}, &pgproto3.Describe{ObjectType: 'S'}, bind, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{})
	} else {
		client.send(&pgproto3.Query{String: s.sql})
	}
	if s.blocks {
		p.waiting++
		awaitWaits(p.t, p.cluster, p.waiting)
		return nil
	}
	answer := client.answer(s.data, afterCopy...)
	if s.refused == "" {
		return withoutStage(answer)
	}
	if !p.isTwin && !slices.ContainsFunc(answer, func(line string) bool { return strings.HasPrefix(line, "ERROR") && strings.Contains(line, s.refused) }) {
		p.t.Errorf("%s\nwant an error with %q, got:\n%s", s.sql, s.refused, strings.Join(answer, "\n"))
	}
	return answer[len(answer)-1:]
}

// withoutStage leaves out of a failed statement's answer how far it had got, which depends on its plan.
func withoutStage(answer []string) []string {
	if !slices.ContainsFunc(answer, func(line string) bool { return strings.HasPrefix(line, "ERROR") }) {
		return answer
	}
	for i, line := range answer {
		answer[i] = serializationStage.ReplaceAllString(line, "")
	}
	// A COMMIT outside a block warns before it commits, which is too late if the gateway has found that it cannot.
	var kept []string
	for i, line := range answer {
		if !describesPortal.MatchString(line) && (!strings.HasPrefix(line, "WARNING 25P01") || !strings.HasPrefix(answer[i+1], "ERROR")) {
			kept = append(kept, line)
		}
	}
	return kept
}

var (
	describesPortal    = regexp.MustCompile(`^(BindComplete|NoData|columns) `)
	serializationStage = regexp.MustCompile(`, during [a-z ]+`)
)

func (p *player) playAll(steps []step) (answers [][]string) {
	p.sessions = map[string]*rawClient{}
	for _, s := range steps {
		answers = append(answers, p.play(s))
	}
	for _, client := range p.sessions {
		client.send(&pgproto3.Terminate{})
	}
	return answers
}

// corpus is a cluster with two gateways and the tables of testdata/schema.sql, and its twin.
type corpus struct {
	*rig.Cluster
	// The links go to the last of gateways. routing holds others, which route every statement.
	gateways, routing []*rig.Gateway
	twin              *rig.DB
}

func setUpCorpus(t *testing.T) corpus {
	t.Helper()
	c := corpus{Cluster: rig.New(t, rig.Options{})}
	c.twin = c.Twin()
	for _, db := range []*rig.DB{c.Owner, c.twin} {
		db.Exec(readFile(t, "testdata/schema.sql"))
	}
	c.Succeed("/distributions", rig.MembersForm("accounts/k", "entries/k", "notes/k", "events/k", "audited/k", "secrets/k", "tickets/k", "grades/k", `"Odd ""Name"""/"K"`, "plans"))
	first, second := c.UseGateways(rig.GatewayOptions{})
	c.gateways = []*rig.Gateway{second, first}
	return c
}

func (c corpus) players(t *testing.T, m mode) (twin, gateway *player) {
	t.Helper()
	return &player{t: t, cluster: c.Cluster, mode: m, isTwin: true, urlFor: func(role string, _ int) string {
			return c.Coordinator.Server.URL(role, rig.Password, "twin")
		}}, &player{t: t, cluster: c.Cluster, mode: m, urlFor: func(role string, n int) string {
			if m.routesAll {
				return c.routing[n%len(c.routing)].URLFor(role)
			}
			return c.gateways[n%2].URLFor(role)
		}}
}

func (c corpus) reset(t *testing.T) {
	t.Helper()
	for _, db := range []*rig.DB{c.Owner, c.twin} {
		db.Exec(readFile(t, "testdata/rows.sql"))
	}
}

func TestCorpusEqualsTwin(t *testing.T) {
	t.Parallel()
	c := setUpCorpus(t)
	for range rig.Size(1, 2) {
		c.routing = append(c.routing, c.NewGateway(rig.GatewayOptions{Flags: []string{"--route-all"}}))
	}
	scripts, _ := filepath.Glob("testdata/corpus/*.sql") // the pattern is valid
	if len(scripts) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, path := range scripts {
		for _, m := range modes {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".sql")+"/"+m.String(), func(t *testing.T) { c.compare(t, m, readScript(t, path)) })
		}
	}
}

// compare runs steps on fresh rows, through the gateways and on the twin.
func (c corpus) compare(t *testing.T, m mode, steps []step) {
	t.Helper()
	c.reset(t)
	steps = append(steps, readScript(t, "testdata/contents.sql")...)
	twin, gateway := c.players(t, m)
	want, got := twin.playAll(steps), gateway.playAll(steps)
	for i, s := range steps {
		if !slices.Equal(want[i], got[i]) {
			t.Errorf("step %d: %s%s\nthe twin (-) and the gateway (+):\n-%s\n+%s", i, s.sql, s.resumes, strings.Join(want[i], "\n-"), strings.Join(got[i], "\n+"))
		}
	}
	c.NoLeftovers()
}
