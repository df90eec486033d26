package status

import (
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestChecklist(t *testing.T) {
	node := func(change func(*Node)) Overview {
		n := Node{Name: "n", State: Up, WALLevel: "replica", Connections: Usage{80, 100}, Prepared: Usage{0, 10}}
		change(&n)
		return Overview{Nodes: []Node{n}}
	}
	blocking := func(seconds float64) Overview {
		return Overview{Locks: Locks{Blockers: []*Session{{Blocked: []*Session{{Waits: []Wait{{Seconds: seconds}}}}}}}}
	}
	for name, tt := range map[string]struct {
		overview Overview
		// want holds the findings other than those of level Fine.
		want []string
	}{
		"healthy":     {node(func(*Node) {}), nil},
		"down":        {node(func(n *Node) { n.State, n.Error, n.Prepared = Down, "n: refused", Usage{} }), []string{"problem: Cannot reach n: refused."}},
		"not sampled": {node(func(n *Node) { n.State = Unknown }), []string{"warning: n has not answered yet."}},
		"in doubt": {node(func(n *Node) { n.InDoubt = 2 }), []string{
			"problem: n has prepared transactions in doubt (2), which hold their locks until they are settled.",
		}},
		"few connections": {node(func(n *Node) { n.Connections.Used = 81 }), []string{"warning: n uses 81 of its 100 connections."}},
		"wrong settings": {node(func(n *Node) { n.Coordinator, n.Prepared.Limit = true, 0 }), []string{
			"problem: n has max_prepared_transactions = 0, so no job can commit there. Raise it and restart the server.",
			"warning: n has wal_level = replica, and distributing a table with rows needs logical. Set it and restart the server.",
		}},
		"short wait": {blocking(4), nil},
		"long wait":  {blocking(5), []string{"warning: A session has waited for a lock for over 5s."}},
		"deadlock": {Overview{Locks: Locks{Blockers: []*Session{{Deadlock: true}}}}, []string{
			"problem: Sessions are in a deadlock across nodes, which no server will end.",
		}},
		"jobs, problems first": {
			Overview{
				Unfinished: []jobs.Job{{ID: 3, Title: "c", State: jobs.Running}, {ID: 2, Title: "b", State: jobs.Waiting}},
				failed:     []jobs.Job{{ID: 1, Title: "a", State: jobs.Failed, Error: "disk full"}},
			},
			[]string{"problem: Job 1 (a) failed: disk full", "warning: Job 2 (b) waits for you to cut over."},
		},
	} {
		var got []string
		for _, finding := range tt.overview.checklist() {
			if finding.Level != Fine {
				got = append(got, string(finding.Level)+": "+finding.Message)
			}
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}
