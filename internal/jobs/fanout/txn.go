package fanout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Txn is one attempt at a step.
type Txn struct {
	// Coordinator is the coordinator's lane, inside its transaction.
	Coordinator *cluster.Conn
	Attempt     lockwait.Attempt
	// Unlocked is when every lane had committed. It stays zero if one did not confirm that.
	Unlocked time.Time

	run     *jobs.Run
	control *cluster.Conn
	// commitStarted says that a commit has been started, so that after an error only recovery can tell the outcome.
	commitStarted bool

	// lanes holds each worker's lanes for shards, and routers holds each routing worker's lane for its routers.
	lanes, routers map[topology.NodeID][]*lane
}

type lane struct {
	*cluster.Conn
	begun bool
	// locksRouters says that the lane holds locks on routers, and so commits last.
	locksRouters bool
	// stopHeartbeat stops the heartbeat that runs while the lane is idle.
	stopHeartbeat func()
}

func newLane(conn *cluster.Conn) *lane { return &lane{Conn: conn, stopHeartbeat: func() {}} }

func (t *Txn) open(ctx context.Context, session cluster.Session, lanes topology.Counts) error {
	coordinator := t.run.Cluster.Coordinator()
	wanted := []jobs.ConnRequest{{Node: coordinator, Session: session}}
	if len(lanes) > 0 {
		wanted = append(wanted, jobs.ConnRequest{Node: coordinator})
	}
	for node, n := range lanes {
		if node != topology.CoordinatorID {
			wanted = append(wanted, slices.Repeat([]jobs.ConnRequest{{Node: t.run.Nodes.Get(node)}}, n)...)
		}
	}
	conns, err := t.run.ConnectAll(ctx, wanted...)
	if err != nil {
		return err
	}
	t.Coordinator = conns[0]
	for _, conn := range conns[1:] {
		if id := conn.Node.ID; id == topology.CoordinatorID {
			t.control = conn
		} else {
			t.lanes[id] = append(t.lanes[id], newLane(conn))
			t.Attempt.Expect(conn.Node)
		}
	}
	t.Attempt.Add(t.Coordinator)
	return t.Coordinator.Run(ctx, "BEGIN", sqltext.SetLockTimeout(t.Attempt.Budget()), sqltext.AdvisoryLock(twophase.StepLock(t.run)))
}

// LockContested takes the locks that earlier attempts did not get. Call it before taking any other.
func (t *Txn) LockContested(ctx context.Context) error {
	for _, lock := range t.Attempt.First {
		err := t.Coordinator.Run(ctx, "SAVEPOINT contested", lock.SQL(), "RELEASE contested")
		// Locking early is optional, so it is no error if the table is gone or the role may not lock it.
		if pgerr.HasCode(err, pgerrcode.UndefinedTable, pgerrcode.InsufficientPrivilege) {
			err = t.Coordinator.Run(ctx, "ROLLBACK TO contested")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Txn) addLane(ctx context.Context, lanes map[topology.NodeID][]*lane, node topology.NodeID) error {
	t.Attempt.Expect(t.run.Nodes.Get(node))
	conn, err := t.run.Connect(ctx, t.run.Nodes.Get(node), cluster.Session{})
	if err != nil {
		return err
	}
	lanes[node] = append(lanes[node], newLane(conn))
	return nil
}

// Run runs units in the step's transactions, and returns when all are done.
// Set inOrder if units must see each other's changes; only one lane per node is then used.
func (t *Txn) Run(ctx context.Context, units []Unit, inOrder bool) error {
	defer t.Coordinator.KeepAlive(ctx)()
	counts := topology.Counts{}
	units = slices.DeleteFunc(slices.Clone(units), func(unit Unit) bool { return t.run.Abandoned(unit.Node) })
	for _, unit := range units {
		if len(t.lanes[unit.Node]) == 0 {
			if err := t.addLane(ctx, t.lanes, unit.Node); err != nil {
				return err
			}
		}
		if counts[unit.Node] = len(t.lanes[unit.Node]); inOrder {
			counts[unit.Node] = 1
		}
	}
	group, working := errgroup.WithContext(ctx)
	for node, q := range queuesByNode(units, counts, batchUnits) {
		for _, l := range t.lanes[node][:counts[node]] {
			group.Go(func() error {
				l.stopHeartbeat()
				if err := t.drain(working, l, q); err != nil || !l.begun {
					return err
				}
				l.stopHeartbeat = l.KeepAlive(ctx)
				return nil
			})
		}
	}
	return group.Wait()
}

func (t *Txn) drain(ctx context.Context, l *lane, q *queue) error {
	for batch := q.next(); len(batch) > 0; batch = q.next() {
		batch = append(UnitOn(l.Node.ID, t.begin(l)...).Statements, batch...)
		if err := runBatch(ctx, t.run, t.Attempt.Watch, l.Conn, batch); err != nil {
			return err
		}
	}
	return nil
}

// begin returns the statements that open a lane's transaction, unless it is open.
func (t *Txn) begin(l *lane) []string {
	if l.begun {
		return nil
	}
	l.begun = true
	t.Attempt.Add(l.Conn)
	return []string{"BEGIN", sqltext.SetLockTimeout(t.Attempt.Budget())}
}

func (t *Txn) allLanes() []*lane {
	var all []*lane
	for _, lanes := range []map[topology.NodeID][]*lane{t.lanes, t.routers} {
		for _, node := range slices.Sorted(maps.Keys(lanes)) {
			all = append(all, lanes[node]...)
		}
	}
	return all
}

// OnFirstLane calls ask with a worker's first lane, inside its transaction. Run must have opened that transaction before.
func (t *Txn) OnFirstLane(ctx context.Context, node topology.NodeID, ask func(*cluster.Conn) error) error {
	l := t.lanes[node][0]
	l.stopHeartbeat()
	defer func() { l.stopHeartbeat = l.KeepAlive(ctx) }()
	return l.Node.Wrap(ask(l.Conn))
}

func (t *Txn) commit(ctx context.Context, step string) (confirmed bool, err error) {
	if err := t.Coordinator.Run(ctx, "SET LOCAL role = none"); err != nil {
		return false, err
	}
	if err := t.Coordinator.Q.RecordStep(ctx, queries.RecordStepParams{JobID: t.run.ID, Step: step}); err != nil {
		return false, t.Coordinator.Node.Wrap(fmt.Errorf("record the step: %w", err))
	}
	var shards, routers []*cluster.Conn
	for _, l := range t.allLanes() {
		if l.stopHeartbeat(); l.locksRouters {
			routers = append(routers, l.Conn)
		} else if l.begun {
			shards = append(shards, l.Conn)
		}
	}
	if len(shards)+len(routers) == 0 {
		t.commitStarted = true
		if err := twophase.CommitAlone(ctx, t.Coordinator); err != nil {
			return false, err
		}
		t.Unlocked = time.Now()
		return true, nil
	}
	if t.control == nil {
		if t.control, err = t.run.Connect(ctx, t.Coordinator.Node, cluster.Session{}); err != nil {
			return false, err
		}
	}
	t.commitStarted = true
	return twophase.Transaction{
		Run: t.run, Step: step, Control: t.control, Shards: shards, Routers: append(routers, t.Coordinator),
		Unlocked: func() { t.Unlocked = time.Now() },
	}.Commit(ctx)
}

func (t *Txn) close(ctx context.Context) {
	var closing sync.WaitGroup
	closing.Go(func() { cluster.ReleaseAll(ctx, t.Coordinator, t.control) })
	for _, l := range t.allLanes() {
		closing.Go(func() {
			l.stopHeartbeat()
			l.Release(ctx)
		})
	}
	closing.Wait()
}
