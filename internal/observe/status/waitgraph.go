package status

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/queries"
)

// longestChain is how many links may lie between a client and a wait: from a
// routing worker to the coordinator, and from there to a worker.
const longestChain = 2

// waitGraph turns the nodes' sessions into trees of who blocks whom.
type waitGraph struct {
	jobPrefix string
	order     []Process
	rows      map[Process]queries.SampleSessionsRow
	sessions  map[Process]*Session
	// jobBlockers holds the client sessions that were in the way of a job's latest attempt.
	jobBlockers []Process
}

// edges holds, for each process, those that wait for it.
type edges map[Process][]Process

func newWaitGraph(jobPrefix string) *waitGraph {
	return &waitGraph{jobPrefix: jobPrefix, rows: map[Process]queries.SampleSessionsRow{}, sessions: map[Process]*Session{}}
}

func (g *waitGraph) add(node string, row queries.SampleSessionsRow) {
	process := Process{Node: node, PID: row.PID}
	g.order, g.rows[process] = append(g.order, process), row
}

// addJobWait keeps a job's blocker in view between the job's attempts, until the samples show that its transaction is over. It
// must be called after all the sessions are added.
func (g *waitGraph) addJobWait(job int64, wait jobs.Wait) {
	process := Process{Node: wait.Node, PID: wait.PID}
	if row, sampled := g.rows[process]; row.Began != wait.Began || !sampled && wait.PID != 0 && wait.State != "idle" {
		return
	} else if !sampled {
		// Samples leave out prepared transactions, and idle sessions that block nobody just now.
		g.rows[process] = queries.SampleSessionsRow{PID: wait.PID, Role: wait.Role, Application: wait.Application, State: wait.State, Query: wait.Query}
	}
	if blocker := g.session(g.client(process)); !slices.Contains(blocker.HoldsUp, job) {
		blocker.HoldsUp, g.jobBlockers = append(blocker.HoldsUp, job), append(g.jobBlockers, blocker.Process)
	}
}

// client returns the process for which a link's session works, and any other process itself.
func (g *waitGraph) client(process Process) Process {
	for range longestChain {
		row := g.rows[process]
		node, pid, linked := topology.LinkOrigin(row.Application)
		origin := Process{Node: node, PID: pid}
		// Any client can set a link's application_name, so the role is checked too.
		if _, sampled := g.rows[origin]; !linked || !sampled || !strings.HasPrefix(row.Role, topology.LinkRolePrefix) {
			break
		}
		process = origin
	}
	return process
}

func (g *waitGraph) session(process Process) *Session {
	if g.sessions[process] == nil {
		row := g.rows[process]
		s := &Session{
			Process: process, Role: row.Role, Application: row.Application, State: row.State, Query: script.MaskPasswords(row.Query),
			Seconds: row.Seconds, Began: row.Began, Job: jobIDIn(row.Application, g.jobPrefix),
		}
		if row.Query == "<insufficient privilege>" {
			s.Hidden, s.Query = true, ""
		}
		g.sessions[process] = s
	}
	return g.sessions[process]
}

// buildEdges returns the waits between processes as each server sees them, the same waits between client sessions, and the
// client sessions that block others.
func (g *waitGraph) buildEdges() (local, across edges, blockers []Process) {
	local, across = edges{}, edges{}
	for _, process := range g.order {
		row := g.rows[process]
		if !monitor.IsBlocked(row) {
			continue
		}
		wait := Wait{Process: process, Type: row.LockType, Mode: row.Mode, Relation: row.Relation, Seconds: row.WaitedSeconds}
		waiter := g.session(g.client(process))
		for _, pid := range slices.Compact(slices.Sorted(slices.Values(row.Blockers))) {
			holder := Process{Node: process.Node, PID: pid}
			blocker := g.client(holder)
			if len(across[blocker]) == 0 {
				blockers = append(blockers, blocker)
			}
			local[holder], across[blocker] = append(local[holder], process), append(across[blocker], waiter.Process)
			wait.For = append(wait.For, blocker)
		}
		waiter.Waits = append(waiter.Waits, wait)
	}
	return local, across, blockers
}

// trees returns the roots: one member of each deadlock, and then the blockers that wait for nobody.
func (g *waitGraph) trees() []*Session {
	local, across, blockers := g.buildEdges()
	var deadlocked, free []Process
	for _, process := range slices.Concat(blockers, g.jobBlockers) {
		switch s := g.session(process); {
		case len(s.Waits) == 0:
			free = append(free, process)
		case across.inCycle(process):
			deadlocked = append(deadlocked, process)
			s.Deadlock = !slices.ContainsFunc(s.Waits, func(w Wait) bool { return local.inCycle(w.Process) })
		}
	}
	// The order must not depend on who waits, or a page's rows would trade places with each attempt of a job.
	slices.SortFunc(free, func(a, b Process) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.PID, b.PID)) })
	roots, placed := []*Session{}, map[Process]bool{}
	for _, root := range slices.Concat(deadlocked, free) {
		if placed[root] {
			continue
		}
		roots, placed[root] = append(roots, g.session(root)), true
		across.walk(root, placed, func(blocker, waiter Process) {
			g.session(blocker).Blocked = append(g.session(blocker).Blocked, g.session(waiter))
		})
	}
	return roots
}

// walk visits, breadth first, all that wait for a process and have not been seen.
func (e edges) walk(from Process, seen map[Process]bool, visit func(blocker, waiter Process)) {
	for queue := []Process{from}; len(queue) > 0; queue = queue[1:] {
		for _, waiter := range e[queue[0]] {
			if !seen[waiter] {
				seen[waiter], queue = true, append(queue, waiter)
				visit(queue[0], waiter)
			}
		}
	}
}

// inCycle reports whether a process waits for itself through a chain of other processes.
func (e edges) inCycle(process Process) bool {
	seen := map[Process]bool{}
	e.walk(process, seen, func(_, _ Process) {})
	return seen[process]
}
