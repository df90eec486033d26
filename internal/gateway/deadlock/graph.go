// Package deadlock finds the circles of waits that span nodes, which no single server can see.
package deadlock

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// longestChain is how many links may lie between a client and a wait: from a routing worker to the coordinator, and from there to a worker.
const longestChain = 2

// Sample is the waits of a whole cluster at about one moment.
type Sample struct {
	// Nodes holds each node's sessions, by the node's name.
	Nodes     map[string][]queries.ListLockWaitsRow
	PoolWaits []PoolWait
	// JobPrefix starts the application_name of a job's sessions.
	JobPrefix string
}

// PoolWait is a full pool of some gateway's. Its clients are known by their process IDs on the coordinator.
type PoolWait struct {
	Waiters []int32 `json:"waiters"`
	Holders []int32 `json:"holders"`
}

// Victim is a client whose statement must fail. A deadlock that lasts gives the same victim in every sample and to every gateway.
type Victim struct {
	// PID is its session on the coordinator.
	PID int32
	// Waits identifies the waits of its circle.
	Waits int64
}

type process struct {
	node string
	pid  int32
}

// waiter is a client's session together with the sessions that its links have opened.
type waiter struct {
	// blockers must all go on before it can. Of poolHolders, one is enough.
	blockers, poolHolders []process
	nodes                 map[string]bool
	// since is when its latest lock wait began.
	since       int64
	pooled, job bool
}

type graph map[process]*waiter

// Victims returns one victim for each deadlock that has a gateway's client in it, and that nobody else will end.
func (s Sample) Victims() []Victim {
	g := s.graph()
	g.dropThoseThatCanGoOn()
	var victims []Victim
	for p := range g {
		if circle := g.circle(p); len(circle) > 0 && g.choose(circle) == p {
			victim := Victim{PID: p.pid}
			for _, member := range circle {
				victim.Waits += g[member].since + int64(member.pid)
			}
			victims = append(victims, victim)
		}
	}
	slices.SortFunc(victims, func(a, b Victim) int { return cmp.Compare(a.PID, b.PID) })
	return victims
}

func (s Sample) graph() graph {
	g := graph{}
	get := func(p process) *waiter {
		if g[p] == nil {
			g[p] = &waiter{nodes: map[string]bool{}}
		}
		return g[p]
	}
	origins := map[process]process{}
	for node, rows := range s.Nodes {
		for _, row := range rows {
			// Any client can set a link's application_name, so the role is checked too.
			if from, pid, linked := topology.LinkOrigin(row.Application); linked && strings.HasPrefix(row.Role, topology.LinkRolePrefix) {
				origins[process{node, row.PID}] = process{from, pid}
				if strings.HasSuffix(row.Application, topology.PooledSuffix) {
					get(process{from, pid}).pooled = true
				}
			}
		}
	}
	client := func(p process) process {
		for range longestChain {
			p = cmp.Or(origins[p], p)
		}
		return p
	}
	for node, rows := range s.Nodes {
		for _, row := range rows {
			w := get(client(process{node, row.PID}))
			w.job = w.job || strings.HasPrefix(row.Application, s.JobPrefix)
			for _, pid := range row.Blockers {
				w.blockers, w.nodes[node], w.since = append(w.blockers, client(process{node, pid})), true, max(w.since, row.WaitStart)
			}
		}
	}
	for _, pool := range s.PoolWaits {
		for _, pid := range pool.Waiters {
			w := get(process{topology.CoordinatorName, pid})
			for _, holder := range pool.Holders {
				w.poolHolders = append(w.poolHolders, process{topology.CoordinatorName, holder})
			}
		}
	}
	return g
}

// dropThoseThatCanGoOn leaves the sessions that will wait for ever.
func (g graph) dropThoseThatCanGoOn() {
	stuck := func(p process) bool { return g[p] != nil }
	goesOn := func(p process) bool { return g[p] == nil }
	for before := -1; len(g) != before; {
		before = len(g)
		maps.DeleteFunc(g, func(_ process, w *waiter) bool {
			if slices.ContainsFunc(w.poolHolders, goesOn) {
				w.poolHolders = nil
			}
			return len(w.poolHolders) == 0 && !slices.ContainsFunc(w.blockers, stuck)
		})
	}
}

// reach returns all that a session waits for, directly or not.
func (g graph) reach(from process) map[process]bool {
	reached := map[process]bool{}
	for queue := []process{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range slices.Concat(g[queue[0]].blockers, g[queue[0]].poolHolders) {
			if g[next] != nil && !reached[next] {
				reached[next], queue = true, append(queue, next)
			}
		}
	}
	return reached
}

// circle returns the sessions that a session waits for and that wait for it. The session is among them unless there are none.
func (g graph) circle(p process) []process {
	reached := g.reach(p)
	if !reached[p] {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(reached)), func(other process) bool { return !g.reach(other)[p] })
}

// choose returns a circle's victim, or the zero process. A server ends a circle that lies within it, and a job gives way by itself.
func (g graph) choose(circle []process) (victim process) {
	nodes := map[string]bool{}
	var pooled, queued []process
	for _, p := range circle {
		w := g[p]
		if maps.Copy(nodes, w.nodes); w.job {
			return victim
		}
		if len(w.poolHolders) > 0 {
			queued = append(queued, p)
		} else if w.pooled {
			pooled = append(pooled, p)
		}
	}
	latest := func(a, b process) int { return cmp.Or(cmp.Compare(g[a].since, g[b].since), cmp.Compare(a.pid, b.pid)) }
	switch {
	case len(queued) > 0:
		// No server sees a wait for a pool.
		return slices.MaxFunc(queued, latest)
	case len(pooled) > 0 && len(nodes) > 1:
		return slices.MaxFunc(pooled, latest)
	}
	return victim
}
