package remote

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// localState is what the gateway has set within a worker's transaction. A rollback to a savepoint undoes it.
type localState struct {
	environment *pool.Environment
	// constraints counts the client's SET CONSTRAINTS that have been run.
	constraints int
}

// needs is what must hold on the worker before a request runs.
type needs struct {
	environment *pool.Environment
	// depth counts the transaction and its savepoints.
	depth int
	// awaits says that the request takes a snapshot which must see the transactions that are now prepared.
	awaits bool
}

// sendPrelude buffers what must run on the worker before a request, and returns how many requests that takes.
func (b *branch) sendPrelude(n needs, s Statement, fresh bool) (requests int) {
	send := func(statements ...string) {
		if len(statements) > 0 {
			b.conn.SendQuery(strings.Join(statements, "; "))
			requests++
		}
	}
	var statements []string
	if fresh {
		requests, b.applied.environment = b.conn.SendEnvironment(n.environment), n.environment
		level, mode := "REPEATABLE READ", "READ WRITE"
		switch b.repeatable = s.settings.Repeatable || b.serializable; {
		case b.serializable:
			level = "SERIALIZABLE"
		case b.repeatable:
		case s.OwnSnapshot:
			// Under READ COMMITTED each of the statement's cursors would have a snapshot of its own.
			b.snapshotOf, mode = s.serial, "READ ONLY"
		default:
			level = "READ COMMITTED"
		}
		if b.hasOneSnapshot() {
			send(pool.AwaitPrepared) // inside the transaction it would take the snapshot before it waits
		}
		statements = []string{"BEGIN ISOLATION LEVEL " + level + " " + mode, "SET LOCAL application_name TO " + sqltext.Literal(b.t.name)}
	}
	for len(b.savepoints)+1 < n.depth {
		b.savepoints = append(b.savepoints, b.applied)
		statements = append(statements, fmt.Sprintf("SAVEPOINT s%d", len(b.savepoints)+1))
	}
	statements = append(statements, b.applyLocalState(n.environment)...)
	if n.awaits && !b.hasOneSnapshot() {
		statements = append(statements, pool.AwaitPrepared)
	}
	send(statements...)
	return requests
}

func (b *branch) hasOneSnapshot() bool { return b.repeatable || b.snapshotOf != 0 }

// applyLocalState returns the statements that give the worker's transaction what the client's has.
func (b *branch) applyLocalState(environment *pool.Environment) []string {
	b.t.mu.Lock()
	defer b.t.mu.Unlock()
	wanted := localState{environment: environment, constraints: len(b.t.constraints)}
	statements := append(environment.ChangeFrom(b.applied.environment, "SET LOCAL"), b.t.constraints[min(b.applied.constraints, wanted.constraints):]...)
	b.applied = wanted
	return statements
}

// ShardConstraint is a constraint that the shards enforce.
type ShardConstraint struct {
	// Schema is the number of its table's schema.
	Schema int32
	Name   string
}

// SetConstraints notes a SET CONSTRAINTS, of all constraints if none is given. Each worker gets it before its next
// statement. It returns the workers that have written, which the caller must now reach through their links.
func (t *Transaction) SetConstraints(deferred bool, constraints ...ShardConstraint) []topology.NodeID {
	statements := []string{"SET CONSTRAINTS ALL IMMEDIATE"}
	if len(constraints) > 0 {
		statements = nil
	} else if deferred {
		statements[0] = "SET CONSTRAINTS ALL DEFERRED"
	}
	for _, c := range constraints {
		statements = append(statements, fmt.Sprintf("SELECT shardhelm.set_constraint(%d, %s, %t)", c.Schema, sqltext.Literal(c.Name), deferred))
	}
	t.mu.Lock()
	t.constraints = append(t.constraints, statements...)
	t.used.Store(true)
	t.mu.Unlock()
	return t.Writers()
}

// Mark returns the point to which RollBackTo can take the transaction's SET CONSTRAINTS back.
func (t *Transaction) Mark() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.constraints)
}

// RollBackTo forgets each SET CONSTRAINTS since a mark.
func (t *Transaction) RollBackTo(mark int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.constraints = t.constraints[:min(mark, len(t.constraints))]
}
