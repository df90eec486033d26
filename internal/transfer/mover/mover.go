// Package mover copies tables under a snapshot, replays their changes on the
// copies, and compares the two while writes go on.
//
// It knows sources, targets and which target a row goes to, but no kind of job.
package mover

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// Limits protect the source.
type Limits = jobs.Limits

// DefaultWALBytes is the default for Limits.WALBytes.
const DefaultWALBytes = 16 << 30

// Series places a copy among its job's others, so that progress is shown of them all.
type Series struct {
	// Rows and Bytes are what the earlier ones have copied.
	Rows, Bytes int64
	// Later is the size of the later ones, as a multiple of this one's.
	Later float64
}

// Mover moves the rows of some tables for a job. Each of its methods can be
// called again after a crash, on a new Mover.
type Mover struct {
	// Series may be set before Copy.
	Series Series
	// Lanes, if set, returns how many further connections to each node may read side by side.
	Lanes func(context.Context) (extra topology.Counts, release func(), err error)

	run     *jobs.Run
	tables  []*Table
	limits  atomic.Pointer[Limits]
	streams []*stream

	lifetime  context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	replaying sync.Once
}

// New returns a mover, which must be closed. A job that has several, one after
// another, gives each its own number. From now on it shows the lag, and aborts
// the job if a source retains too much WAL.
func New(run *jobs.Run, number int, tables []*Table, limits Limits) *Mover {
	m := &Mover{run: run, tables: tables}
	m.limits.Store(&limits)
	for _, table := range tables {
		for index, place := range table.Sources {
			s := m.streamFrom(place.Node, number)
			s.sources = append(s.sources, source{Table: table, index: index})
			for _, target := range table.Targets {
				if !slices.Contains(s.targets, target.Node) {
					s.targets = append(s.targets, target.Node)
				}
			}
		}
	}
	for _, s := range m.streams {
		s.queueBudget = max(leastQueueBudget, queueBudget/int64(len(m.streams)))
	}
	m.lifetime, m.stop = context.WithCancel(run.Owned())
	m.running.Go(func() { m.watchLag(m.lifetime) })
	return m
}

// Prefix starts the name of each slot, publication and stream of a cluster. The job's number follows it.
func Prefix(c *cluster.Cluster) string { return "shardhelm_" + c.ID + "_" }

func (m *Mover) streamFrom(node topology.NodeID, number int) *stream {
	if i := slices.IndexFunc(m.streams, func(s *stream) bool { return s.node.ID == node }); i >= 0 {
		return m.streams[i]
	}
	s := &stream{
		run: m.run, node: m.run.Nodes.Get(node), limit: noLimit,
		name:            fmt.Sprintf("%s%d_%d_%d", Prefix(m.run.Cluster), m.run.ID, number, node),
		heartbeatPrefix: rand.Text() + " ", heartbeatWanted: make(chan struct{}, 1),
	}
	m.streams = append(m.streams, s)
	return s
}

// Close stops replaying changes. The slots remain.
func (m *Mover) Close() {
	m.stop()
	m.running.Wait()
}

// Changes returns how many row changes this mover has replayed.
func (m *Mover) Changes() int64 {
	var changes int64
	for _, s := range m.streams {
		changes += s.changes.Load()
	}
	return changes
}

// eachStream runs work for all streams at once, and stops at the first error.
func (m *Mover) eachStream(ctx context.Context, work func(context.Context, *stream) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range m.streams {
		group.Go(func() error { return work(ctx, s) })
	}
	return group.Wait()
}

func (m *Mover) mark(state jobs.CellState) {
	for _, table := range m.tables {
		m.run.Mark(state, table.Cells...)
	}
}
