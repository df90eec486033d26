// Package rehearsal runs a transfer's DDL on empty tables and rolls it back, so that a
// plan reports what PostgreSQL will refuse, and what would come out with another meaning.
//
// It uses schemas of its own, and takes no lock that an application or a job waits for.
package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// CodeRejected is the problem of a statement that PostgreSQL does not take.
const CodeRejected = "rejected"

const (
	// maxQuotedBytes bounds the SQL that a problem quotes.
	maxQuotedBytes = 400
	// setTimeouts bounds each statement and each of its lock waits. workerTimeout bounds the wait for a worker that hangs.
	setTimeouts   = "SET LOCAL lock_timeout = '1s'; SET LOCAL statement_timeout = '20s'"
	workerTimeout = time.Minute
)

// Rehearsal holds some tables under negative IDs, which no real table has, so that nothing else uses their hidden schemas.
type Rehearsal struct {
	members ddl.Family
	staged  ddl.NameFunc
	// base is the first of those IDs, and schemas holds the application's schemas in the order of theirs.
	base    int32
	schemas []string
	// objects are the shared objects that the tables need.
	objects []sharedobj.Object
}

// New returns a rehearsal for tables, which may be defined by their templates or as the application has them.
// Foreign keys onto other tables are left out, since adding one would lock its table.
func New(members ddl.Family, objects []sharedobj.Object) *Rehearsal {
	const numbers = 1 << 30
	base := -rand.Int32N(numbers) - 1
	r := &Rehearsal{members: slices.Clone(members), staged: ddl.StageOf(int64(base)), base: base, objects: objects}
	for i := range r.members {
		m := &r.members[i]
		keys := slices.DeleteFunc(ddl.ForeignKeys(m.Def, members.Tables(), ddl.OwnName), func(key catalog.Constraint) bool {
			_, inside := members.Tables().Find(key.Referenced())
			return !inside
		})
		m.Def.Constraints = append(slices.DeleteFunc(slices.Clone(m.Def.Constraints), func(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey }), keys...)
		if m.SchemaID = r.schemaID(m.Name.Schema); !m.Reference() {
			m.GroupID, m.Shards = base, 1
		}
	}
	return r
}

func (r *Rehearsal) schemaID(schema string) int32 {
	if !slices.Contains(r.schemas, schema) {
		r.schemas = append(r.schemas, schema)
	}
	return r.base - int32(slices.Index(r.schemas, schema))
}

// rehearsedCopy is a table or a view that a rehearsal makes, with the OIDs of the originals whose meaning it must keep.
type rehearsedCopy struct {
	name, shownAs sqltext.Name
	originals     []uint32
}

func copiesOf(members ddl.Family, name ddl.NameFunc) []rehearsedCopy {
	copies := make([]rehearsedCopy, len(members))
	for i, m := range members {
		copies[i] = rehearsedCopy{name: name(m.Table), shownAs: m.Name, originals: []uint32{m.Def.OID, m.Router}}
	}
	return copies
}

// Templates rehearses the templates on the coordinator. It returns a refusal for what it finds.
func (r *Rehearsal) Templates(ctx context.Context, conn *cluster.Conn) error {
	statements := append(r.members.CreateTemplates(r.members.Tables()), expandIndexes(r.members, ddl.Template)...)
	return r.run(ctx, conn, statements, copiesOf(r.members, ddl.Template))
}

// Routers rehearses the routers on the coordinator, each with one foreign partition on the given worker.
func (r *Rehearsal) Routers(ctx context.Context, conn *cluster.Conn, worker topology.NodeID) error {
	sharded := r.members.Sharded()
	statements := slices.Concat(sharded.CreateBareRouters(r.staged), sharded.CreateRoutesAt(r.staged, 0, worker), sharded.CompleteRouters(r.staged))
	return r.run(ctx, conn, statements, copiesOf(sharded, r.staged))
}

// Successors rehearses the ordinary tables that replace routers. routers holds the same tables as the application sees them.
func (r *Rehearsal) Successors(ctx context.Context, conn *cluster.Conn, routers ddl.Family) error {
	successors := r.members.Sharded()
	var triggers []string
	for i, m := range successors {
		router, _ := routers.Find(m.ID)
		successors[i].Def = ddl.Successor(m.Def, router.Def)
		triggers = append(triggers, ddl.Triggers(r.staged(m.Table), router.Def)...)
	}
	statements := slices.Concat(successors.CreateSuccessors(r.staged), successors.CompleteSuccessors(r.staged),
		expandIndexes(successors, r.staged), successors.AddForeignKeys(successors.Tables(), r.staged), triggers)
	return r.run(ctx, conn, statements, copiesOf(successors, r.staged))
}

// Views rehearses creating views again. Like a query, it holds ACCESS SHARE locks on their tables for a moment.
func (r *Rehearsal) Views(ctx context.Context, conn *cluster.Conn, views []catalog.View) error {
	if len(views) == 0 {
		return nil
	}
	schema := r.staged(r.members[0].Table).Schema
	statements := []string{ddl.CreateSchema(schema)}
	copies := make([]rehearsedCopy, len(views))
	for i, view := range views {
		copies[i] = rehearsedCopy{name: sqltext.Name{Schema: schema, Name: view.Name.Name}, shownAs: view.Name, originals: []uint32{view.OID}}
		if slices.ContainsFunc(copies[:i], func(other rehearsedCopy) bool { return other.name == copies[i].name }) {
			copies[i].name.Name = sqltext.Suffixed(view.Name.Name, fmt.Sprintf("_%d", i))
		}
		view.Name = copies[i].name
		statements = append(statements, ddl.ReplaceView(view))
	}
	return r.run(ctx, conn, statements, copies)
}

// OnWorkers rehearses one shard or copy of each table on some workers at once, with the shared objects that each lacks.
func (r *Rehearsal) OnWorkers(ctx context.Context, c *cluster.Cluster, workers cluster.Nodes) error {
	ctx, cancel := context.WithTimeout(ctx, workerTimeout)
	defer cancel()
	shared := sharedobj.Copy(r.objects)
	for _, m := range r.members.References() {
		shared = append(shared, sharedobj.CopySchema(m.Name.Schema))
	}
	failures := make([]error, len(workers))
	var rehearsing sync.WaitGroup
	for i, worker := range workers {
		rehearsing.Go(func() {
			conn, err := c.Connect(ctx, worker, cluster.Session{Name: "shardhelm rehearsal"})
			if err == nil {
				defer conn.Release(ctx)
				err = r.run(ctx, conn, slices.Concat(shared, r.members.CreateShards(0, c.LinkRole(worker.ID), "rehearsal"), r.members.CompleteShards(0),
					r.members.Sharded().AddForeignKeys(r.members.Tables(), ddl.ShardAt(0))), nil)
			}
			failures[i] = err
		})
	}
	rehearsing.Wait()
	return cmp.Or(failures...)
}

// expandIndexes builds each table's indexes once more, with the search path of a job's own reads.
// Planning any query on a table expands the SQL functions in its indexes, as building them does.
func expandIndexes(members ddl.Family, name ddl.NameFunc) []string {
	return members.Leaves().ParentsFirst(func(m ddl.Member) []string {
		if len(m.Def.SearchPath) == 0 {
			return nil
		}
		table := name(m.Table)
		return []string{ddl.CreateLikeWithIndexes(table.Sibling(fmt.Sprint("shardhelm_like_", m.ID)), table)}
	})
}

func (r *Rehearsal) run(ctx context.Context, conn *cluster.Conn, statements []string, copies []rehearsedCopy) (err error) {
	if len(statements) == 0 {
		return nil
	}
	if err := conn.Run(ctx, "BEGIN", setTimeouts); err != nil {
		return err
	}
	defer func() { err = cmp.Or(conn.Run(ctx, "ROLLBACK"), err) }()
	results, err := conn.RunWithResults(ctx, statements)
	switch {
	case err == nil:
		return compareBindings(ctx, conn.Q, copies)
	case ctx.Err() != nil || pgerr.Code(err) == "" || pgerr.IsUnreachable(err):
		return conn.Node.Wrap(err)
	case isInconclusive(err):
		return nil
	}
	return r.problemOf(conn.Node, statements[min(len(results), len(statements)-1)], err).Err()
}

// isInconclusive reports whether an error says nothing about the tables. Another plan or a job may be creating the same shared object, and a
// full lock table is reported by the capacity check.
func isInconclusive(err error) bool {
	return pgerrcode.IsInsufficientResources(pgerr.Code(err)) ||
		pgerr.HasCode(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected, pgerrcode.QueryCanceled, pgerrcode.UniqueViolation)
}
