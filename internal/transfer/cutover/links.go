package cutover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// linksStayOpen is how long the links are taken to be open. A later attempt has the sessions open them again.
	linksStayOpen = 30 * time.Second
	// The trigger works for one lease after every worker has answered. So it stops by itself, with
	// no lock on the application's table, when the links are open, a worker freezes or the console dies.
	lease = time.Second
	// Links are all open once none has been added for quietPeriod, or else after longestOpening.
	quietPeriod    = 400 * time.Millisecond
	longestOpening = 15 * time.Second
)

// LinkOpener has the sessions that write to some tables open their links one by one, before the cutover needs them all.
type LinkOpener struct {
	Run     *jobs.Run
	Tables  []sqltext.Name
	Workers []topology.NodeID
	until   time.Time
}

func (o *LinkOpener) trigger() string { return fmt.Sprintf("shardhelm_open_links_%d", o.Run.ID) }

// Open returns when the sessions have their links.
func (o *LinkOpener) Open(ctx context.Context, policy lockwait.Policy) error {
	if time.Now().Before(o.until) {
		return nil
	}
	o.Run.SetActivity("Letting the application's sessions open their links.")
	statements := make([]string, len(o.Tables))
	for i, table := range o.Tables {
		statements[i] = ddl.CreateLinkTrigger(o.trigger(), table, o.Workers)
	}
	// This is tried only once. The cutover retries it, and names the sessions in the way.
	if err := lockwait.OneByOne(ctx, o.Run, o.Run.Cluster.Coordinator(), lockwait.Policy{Timeout: policy.Timeout}, statements); err != nil {
		if gaveUp, ok := errors.AsType[*lockwait.GaveUpError](err); ok {
			return &lockwait.RetryError{Reason: gaveUp.Reason()}
		}
		return err
	}
	o.until = time.Now().Add(linksStayOpen)
	q := o.Run.Cluster.Queries
	defer func() { _ = q.EndLinkOpening(ctx, o.trigger()) }() // or else the lease runs out
	for began, before := time.Now(), int64(-1); time.Since(began) < longestOpening; {
		links, err := o.count(ctx)
		if err != nil || links <= before {
			return err
		}
		before = links
		if err := q.RenewLinkOpening(ctx, queries.RenewLinkOpeningParams{TriggerName: o.trigger(), Seconds: lease.Seconds()}); err != nil {
			return err
		}
		fault.At(ctx, fault.WhileLinksOpen)
		if err := cluster.Sleep(ctx, quietPeriod); err != nil {
			return err
		}
	}
	return nil
}

func (o *LinkOpener) count(ctx context.Context) (int64, error) {
	var total int64
	for _, id := range o.Workers {
		links, err := cluster.Query(ctx, o.Run.Cluster, o.Run.Nodes.Get(id), func(q *queries.Queries) (int64, error) {
			return q.CountSessions(ctx, o.Run.Cluster.LinkRole(id))
		})
		if err != nil {
			return 0, err
		}
		total += links
	}
	return total, nil
}

// Withdraw drops the triggers as soon as their tables are free, without ever queueing for one.
func (o *LinkOpener) Withdraw(ctx context.Context) {
	o.until = time.Time{}
	drop := func(conn *cluster.Conn) error {
		tables, err := conn.Q.ListTablesWithTrigger(ctx, o.trigger())
		for _, table := range tables {
			err = errors.Join(err, conn.Run(ctx, "LOCK TABLE ONLY "+table+" NOWAIT", ddl.DropLinkTrigger(o.trigger(), table)))
		}
		return err
	}
	for o.Run.On(ctx, o.Run.Cluster.Coordinator(), drop) != nil {
		if cluster.Sleep(ctx, lease) != nil {
			return
		}
	}
}

// Remove drops the triggers, whatever their tables are called by now.
func (o *LinkOpener) Remove(ctx context.Context, policy lockwait.Policy) error {
	tables, err := o.Run.Cluster.Queries.ListTablesWithTrigger(ctx, o.trigger())
	if err != nil {
		return err
	}
	for i, table := range tables {
		tables[i] = ddl.DropLinkTrigger(o.trigger(), table)
	}
	if err := o.Run.Cluster.Queries.EndLinkOpening(ctx, o.trigger()); err != nil {
		return err
	}
	return lockwait.OneByOne(ctx, o.Run, o.Run.Cluster.Coordinator(), policy, tables)
}
