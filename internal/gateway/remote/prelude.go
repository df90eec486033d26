package remote

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// ClauseSettings are the settings on which the meaning of an expression depends. Its zero value stands for a link's own.
type ClauseSettings struct {
	// SearchPath is a list of quoted names.
	SearchPath                                           string
	TimeZone, DateStyle, IntervalStyle, TextSearchConfig string
}

func (c ClauseSettings) statements() []string {
	path := "SET LOCAL search_path TO DEFAULT"
	if c.SearchPath != "" {
		path = "SET LOCAL search_path TO " + c.SearchPath
	}
	return []string{
		path, setLocal("TimeZone", c.TimeZone), setLocal("DateStyle", c.DateStyle), setLocal("IntervalStyle", c.IntervalStyle),
		setLocal("default_text_search_config", c.TextSearchConfig),
	}
}

func setLocal(setting, value string) string {
	if value == "" {
		return "SET LOCAL " + setting + " TO DEFAULT"
	}
	return "SET LOCAL " + setting + " TO " + sqltext.Literal(value)
}

// localState is what the gateway has set within a worker's transaction. A rollback to a savepoint undoes it.
type localState struct {
	lockTimeout string
	clause      ClauseSettings
	// constraints counts the client's SET CONSTRAINTS that have been run.
	constraints int
}

// sendPrelude buffers what must run on the worker before a request, and returns how many requests that takes.
func (b *branch) sendPrelude(r linkRequest, s Statement, fresh, isUpsert bool) (requests int) {
	send := func(statements ...string) {
		if len(statements) > 0 {
			b.conn.Send(&pgproto3.Query{String: strings.Join(statements, "; ")})
			requests++
		}
	}
	var statements []string
	if fresh {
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
		statements = []string{"BEGIN ISOLATION LEVEL " + level + " " + mode, setLocal("application_name", b.t.name)}
	}
	for len(b.savepoints)+1 < b.depth {
		b.savepoints = append(b.savepoints, b.applied)
		statements = append(statements, fmt.Sprintf("SAVEPOINT s%d", len(b.savepoints)+1))
	}
	statements = append(statements, b.applyLocalState(s, isUpsert)...)
	if takesSnapshot := r.runs && !strings.HasPrefix(r.sql, "FETCH "); takesSnapshot && !b.hasOneSnapshot() {
		statements = append(statements, pool.AwaitPrepared)
	}
	send(statements...)
	return requests
}

func (b *branch) hasOneSnapshot() bool { return b.repeatable || b.snapshotOf != 0 }

// applyLocalState returns the statements that give the worker's transaction what the client's has.
func (b *branch) applyLocalState(s Statement, isUpsert bool) (statements []string) {
	b.t.mu.Lock()
	defer b.t.mu.Unlock()
	wanted := localState{lockTimeout: s.settings.LockTimeout, constraints: len(b.t.constraints)}
	if isUpsert {
		wanted.clause = s.UpsertSettings
	}
	if wanted.lockTimeout != b.applied.lockTimeout {
		statements = append(statements, setLocal("lock_timeout", wanted.lockTimeout))
	}
	if wanted.clause != b.applied.clause {
		statements = append(statements, wanted.clause.statements()...)
	}
	statements = append(statements, b.t.constraints[min(b.applied.constraints, wanted.constraints):]...)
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
	t.mu.Unlock()
	return t.Writers()
}

// Mark returns the point to which RollBackTo can take the transaction's SET CONSTRAINTS back.
func (t *Transaction) Mark() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.constraints)
}

// RollBackTo forgets each SET CONSTRAINTS since a mark. The links roll the workers back.
func (t *Transaction) RollBackTo(mark int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.constraints = t.constraints[:min(mark, len(t.constraints))]
}
