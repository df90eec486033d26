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
		case "refused":
			next.refused = value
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

// player runs a script on one database, and keeps what each step has answered.
type player struct {
	t       *testing.T
	cluster *rig.Cluster
	// urlFor returns where the nth session connects.
	urlFor   func(role string, n int) string
	isTwin   bool
	extended bool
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
	client.sent = s.sql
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
	gateways []*rig.Gateway
	twin     *rig.DB
}

func setUpCorpus(t *testing.T) corpus {
	t.Helper()
	c := corpus{Cluster: rig.New(t, rig.Options{})}
	c.twin = c.Twin()
	for _, db := range []*rig.DB{c.Owner, c.twin} {
		db.Exec(readFile(t, "testdata/schema.sql"))
	}
	c.Succeed("/distributions", rig.MembersForm("accounts/k", "entries/k", "notes/k", "events/k", "audited/k", "secrets/k", `"Odd ""Name"""/"K"`, "plans"))
	first, second := c.UseGateways(rig.GatewayOptions{})
	c.gateways = []*rig.Gateway{second, first}
	return c
}

func (c corpus) players(t *testing.T, extended bool) (twin, gateway *player) {
	t.Helper()
	return &player{t: t, cluster: c.Cluster, extended: extended, isTwin: true, urlFor: func(role string, _ int) string {
			return c.Coordinator.Server.URL(role, rig.Password, "twin")
		}}, &player{t: t, cluster: c.Cluster, extended: extended, urlFor: func(role string, n int) string {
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
	scripts, _ := filepath.Glob("testdata/corpus/*.sql") // the pattern is valid
	if len(scripts) == 0 {
		t.Fatal("the corpus is empty")
	}
	for _, path := range scripts {
		for protocol, extended := range map[string]bool{"simple": false, "extended": true} {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".sql")+"/"+protocol, func(t *testing.T) {
				c.reset(t)
				steps := append(readScript(t, path), readScript(t, "testdata/contents.sql")...)
				twin, gateway := c.players(t, extended)
				want, got := twin.playAll(steps), gateway.playAll(steps)
				for i, s := range steps {
					if !slices.Equal(want[i], got[i]) {
						t.Errorf("%s%s\nthe twin (-) and the gateway (+):\n-%s\n+%s", s.sql, s.resumes, strings.Join(want[i], "\n-"), strings.Join(got[i], "\n+"))
					}
				}
				c.NoLeftovers()
			})
		}
	}
}
