package change

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// step is a run of a script's statements, as a job keeps it.
type step struct {
	Kind StepKind `json:"kind"`
	// File is the index of its script among the job's.
	File int `json:"file,omitempty"`
	// From and To bound the indexes of its statements; To is one past the last.
	From int `json:"from"`
	To   int `json:"to"`
	// Locks holds the lock table entries that it needs, for each node on which it has work.
	Locks topology.Counts `json:"locks"`
	// Heavy holds the tables that it rewrites or scans.
	Heavy []int32 `json:"heavy"`
}

// workers returns the workers on which the step has work.
func (st step) workers() []topology.NodeID {
	return slices.DeleteFunc(slices.Collect(maps.Keys(st.Locks)), func(node topology.NodeID) bool { return node == topology.CoordinatorID })
}

// cutter cuts a script into the fewest steps that its statements and its own COMMITs allow.
type cutter struct {
	session    *session
	file       int
	autocommit bool

	steps []step
	next  int
	// open is the last step's state, while more statements may join it.
	open *openStep
	// begun is the BEGIN that has had no COMMIT yet.
	begun *script.Statement
	// deferring is a SET CONSTRAINTS that defers constraints of shards. It is kept until the script's next COMMIT.
	deferring *script.Statement
	// temporary holds the number of steps there were when each temporary relation was made.
	temporary map[string]int
}

type openStep struct {
	txnKind txnKind
	// newLabels says that an enum has values that cannot be used before a commit.
	newLabels bool
	// linked says that a statement goes through routers, and constraints is a SET CONSTRAINTS that concerns shards.
	linked      bool
	constraints *script.Statement
	// routes holds the locks on each table's router, which its statements share.
	routes map[int32]int
	modes  map[int32]lockwait.Mode
	// backfilled holds the tables on whose shards a backfill has taken its locks, which the next one shares.
	backfilled map[int32]bool
}

// add puts a statement in a step, and raises its lock level to what the step already holds on its tables.
func (c *cutter) add(st script.Statement, e *effect) error {
	defer func() {
		c.next++
		c.session.routed = c.open != nil && c.open.txnKind == unpreparedTxn
	}()
	switch command := st.Command.(type) {
	case script.Setting:
		return nil
	case script.Begin:
		c.begun = &st
		return nil
	case script.Commit:
		if !command.Chain {
			c.begun = nil
		}
		c.deferring = nil
		c.close()
		return nil
	}
	def, _ := st.Command.(script.Definition)
	if c.open != nil && (c.open.newLabels && !def.AddsLabel || e.txnKind == noTxn ||
		e.txnKind != anyTxn && c.open.txnKind != anyTxn && e.txnKind != c.open.txnKind) {
		c.open = nil
	}
	if c.open == nil {
		c.begin()
	}
	if _, queries := st.Command.(script.Query); queries && len(e.tables) > 0 {
		if c.open.backfilled[e.tables[0].ID] {
			e.locksPerShard = 0
		}
		c.open.backfilled[e.tables[0].ID] = true
	}
	c.join(e)
	unreached := c.checkConstraints(st, e)
	if c.open.newLabels = def.AddsLabel; e.txnKind == noTxn || c.autocommit && c.begun == nil {
		c.close()
	}
	return cmp.Or(unreached, c.checkTemporary(st))
}

// checkConstraints refuses a SET CONSTRAINTS that would have to apply to statements that go through a link, which does not pass it on.
func (c *cutter) checkConstraints(st script.Statement, e *effect) error {
	if cmd, sets := st.Command.(script.SetConstraints); sets && (len(cmd.Names) == 0 || e.place == OnShards) {
		c.open.constraints = &st
		if cmd.Deferred && (!c.autocommit || c.begun != nil) {
			c.deferring = &st
		} else if len(cmd.Names) == 0 {
			c.deferring = nil
		}
	}
	var set *script.Statement
	if e.place == ThroughRouters {
		c.open.linked, set = true, c.deferring
	}
	if c.open.linked {
		set = cmp.Or(set, c.open.constraints)
	}
	if set == nil {
		return nil
	}
	c.deferring, c.open.constraints = nil, nil
	return atStatement(*set, refusef("set_constraints", "SET CONSTRAINTS does not reach the shards of statements that go through routers. "+
		"Remove it, and order the statements so that each leaves the constraints true, or make the constraint INITIALLY DEFERRED."))
}

// begin starts a step. It takes the settings and the BEGIN that come before its first statement.
func (c *cutter) begin() {
	from := 0
	if len(c.steps) > 0 {
		from = c.steps[len(c.steps)-1].To
	}
	c.steps = append(c.steps, step{Kind: Atomic, File: c.file, From: from, Locks: topology.Counts{}})
	c.open = &openStep{routes: map[int32]int{}, modes: map[int32]lockwait.Mode{}, backfilled: map[int32]bool{}}
}

func (c *cutter) close() {
	if c.open != nil {
		c.steps[len(c.steps)-1].To = c.next + 1
	}
	c.open, c.session.earlierLocks = nil, c.session.heldLocks
}

func (c *cutter) join(e *effect) {
	st := &c.steps[len(c.steps)-1]
	st.To = c.next + 1
	switch c.open.txnKind = max(c.open.txnKind, e.txnKind); c.open.txnKind {
	case unpreparedTxn:
		st.Kind = Routed
	case noTxn:
		st.Kind = Concurrent
	case anyTxn, preparedTxn:
	}
	if e.place == OnWorkers || slices.ContainsFunc(e.tasks, func(t task) bool { return t.table.ID == 0 }) {
		for _, worker := range c.session.workers {
			st.Locks[worker]++
		}
	}
	for i, t := range e.tables {
		e.lock = max(e.lock, c.open.modes[t.ID])
		c.open.modes[t.ID] = e.lock
		if e.heavy() {
			st.Heavy = appendNew(st.Heavy, t.ID)
		}
		if more := max(1, e.locksPerRoute)*ddl.RouterRelations(t.Shards) - c.open.routes[t.ID]; more > 0 && !t.Partitioned {
			c.open.routes[t.ID] += more
			st.Locks[topology.CoordinatorID] += more
		}
		for _, node := range c.session.placements(t) {
			switch {
			case e.txnKind == noTxn:
				st.Locks[node] = 1
			case e.txnKind == preparedTxn && i == 0:
				st.Locks[node] += e.locksPerShard
			}
		}
	}
}

func (c *cutter) checkTemporary(st script.Statement) error {
	if st.Temporary != "" {
		c.temporary[st.Temporary] = len(c.steps)
	}
	for _, name := range st.Relations {
		if made, temporary := c.temporary[name.Name]; temporary && made != len(c.steps) && (name.Schema == "" || name.Schema == "pg_temp") {
			return atStatement(st, refusef("temporary_table",
				"temporary table %s is made in an earlier step, and lasts only as long as that. Make it an ordinary table, and drop it at the end.", name))
		}
	}
	return nil
}

// finish returns the steps. Even an empty script has one, whose transaction records the file as applied.
func (c *cutter) finish() ([]step, error) {
	if len(c.steps) == 0 {
		c.begin()
	}
	c.steps[len(c.steps)-1].To = c.next
	if c.begun != nil {
		return c.steps, atStatement(*c.begun, refusef("transaction_control", "this BEGIN has no COMMIT. Is the script cut short?"))
	}
	return c.steps, nil
}
