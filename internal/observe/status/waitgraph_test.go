package status

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

type sampled struct {
	node string
	row  queries.SampleSessionsRow
}

func direct(node string, pid int32, blockers ...int32) sampled {
	return sampled{node, queries.SampleSessionsRow{PID: pid, Blockers: blockers}}
}

func link(node string, pid int32, origin string, blockers ...int32) sampled {
	s := direct(node, pid, blockers...)
	s.row.Role, s.row.Application = topology.LinkRolePrefix+"x", topology.LinkSessionPrefix+origin
	return s
}

// draw writes each session as its process, "!" if it is in a deadlock, and those that it blocks in brackets.
func draw(sessions []*Session) string {
	var parts []string
	for _, s := range sessions {
		part := fmt.Sprint(s.PID)
		if s.Deadlock {
			part += "!"
		}
		if len(s.Blocked) > 0 {
			part += "(" + draw(s.Blocked) + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func TestWaitGraph(t *testing.T) {
	t.Parallel()
	const c = topology.CoordinatorName
	impostor := link("a", 11, "1")
	impostor.row.Role = "app"
	for name, test := range map[string]struct {
		sessions []sampled
		want     string
	}{
		"no waits":               {[]sampled{direct(c, 1)}, ""},
		"a queue":                {[]sampled{direct(c, 1), direct(c, 2, 1), direct(c, 3, 2), direct(c, 4, 2, 1, 1)}, "1(2(3) 4)"},
		"two blockers":           {[]sampled{direct(c, 1), direct(c, 2), direct(c, 3, 1, 2)}, "1(3) 2"},
		"a prepared transaction": {[]sampled{direct(c, 1, 0)}, "0(1)"},
		"through links":          {[]sampled{direct(c, 1), direct(c, 2), link("a", 11, "1"), link("a", 12, "2", 11)}, "1(2)"},
		"through two links":      {[]sampled{direct("b", 21), link(c, 1, "21 on b"), link("a", 11, "1", 12), direct("a", 12)}, "12(21)"},
		"an unsampled origin":    {[]sampled{link("a", 11, "1"), direct("a", 12, 11)}, "11(12)"},
		"a link's name alone":    {[]sampled{direct(c, 1), impostor, direct("a", 12, 11)}, "11(12)"},
		"a server's own deadlock": {
			[]sampled{direct(c, 1), direct(c, 2), link("a", 11, "1", 12), link("a", 12, "2", 11)}, "2(1)",
		},
		"a deadlock across nodes": {
			[]sampled{direct(c, 1), direct(c, 2), direct(c, 3, 1), link("a", 11, "1"), link("a", 12, "2", 11), link("b", 21, "1", 22), link("b", 22, "2")},
			"1!(3 2!)",
		},
	} {
		graph := newWaitGraph("shardhelm:x:")
		for _, s := range test.sessions {
			graph.add(s.node, s.row)
		}
		if got := draw(graph.trees()); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAJobsBlockerStaysUntilItsTransactionEnds(t *testing.T) {
	t.Parallel()
	const c = topology.CoordinatorName
	began := func(s sampled, at int64) sampled {
		s.row.Began = at
		return s
	}
	for name, test := range map[string]struct {
		sessions []sampled
		wait     jobs.Wait
		want     string
	}{
		"between attempts":       {[]sampled{began(direct(c, 1), 7)}, jobs.Wait{Node: c, PID: 1, Began: 7}, "1"},
		"during an attempt":      {[]sampled{began(direct(c, 1), 7), direct(c, 2, 1)}, jobs.Wait{Node: c, PID: 1, Began: 7}, "1(2)"},
		"in another transaction": {[]sampled{began(direct(c, 1), 8)}, jobs.Wait{Node: c, PID: 1, Began: 7}, ""},
		"gone":                   {nil, jobs.Wait{Node: c, PID: 1, Began: 7}, ""},
		"hidden":                 {[]sampled{direct(c, 1)}, jobs.Wait{Node: c, PID: 1}, "1"},
		"hidden and gone":        {nil, jobs.Wait{Node: c, PID: 1}, ""},
		"a link's session":       {[]sampled{direct(c, 1), began(link("a", 11, "1"), 7)}, jobs.Wait{Node: "a", PID: 11, Began: 7}, "1"},
		"a prepared transaction": {nil, jobs.Wait{Node: c}, "0"},
	} {
		graph := newWaitGraph("shardhelm:x:")
		for _, s := range test.sessions {
			graph.add(s.node, s.row)
		}
		graph.addJobWait(4, test.wait)
		if got := draw(graph.trees()); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
