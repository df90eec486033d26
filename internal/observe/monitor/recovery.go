package monitor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/queries"
)

// Recovery is what jobs have yet to settle or to remove.
type Recovery struct {
	InDoubt   []InDoubt  `json:"in_doubt"`
	Leftovers []Leftover `json:"leftovers"`
	// Unsampled names the nodes that may hold more.
	Unsampled []string `json:"unsampled"`
}

// InDoubt is a prepared transaction or, on a node that does not answer, a commit that it has not confirmed.
type InDoubt struct {
	Node string `json:"node"`
	// GID lacks its last part, the lane, and PreparedAt is zero, if the node does not answer.
	GID        string    `json:"gid"`
	PreparedAt time.Time `json:"prepared_at,omitzero"`
	Job        int64     `json:"job"`
	// Committed says that the decision to commit is recorded.
	Committed bool `json:"committed"`
	// Outlook says what will be done about it.
	Outlook string `json:"outlook"`
}

// Leftover is something that a job created and that is not meant to stay.
type Leftover struct {
	Node string `json:"node"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Bytes is its size or, of a slot, the WAL that it retains.
	Bytes int64 `json:"bytes"`
	// Job is 0 if it is not known.
	Job int64 `json:"job"`
	// Outlook says what will be done about it, and Fix is SQL for the operator if that is nothing.
	Outlook string `json:"outlook"`
	Fix     string `json:"fix,omitempty"`
	// Of is the table whose old table this is, if it is one.
	Of sqltext.Name `json:"-"`
}

// work is what jobs have under way on one node.
type work struct {
	inDoubt     []InDoubt
	scaffolding []queries.SampleScaffoldingRow
	builds      []queries.SampleIndexBuildsRow
}

func (m *Monitor) sampleWork(ctx context.Context, node cluster.Node, q *queries.Queries, anyPrepared bool) (w work, err error) {
	if w.scaffolding, err = q.SampleScaffolding(ctx, mover.Prefix(m.cluster)); err != nil {
		return w, err
	}
	if w.builds, err = q.SampleIndexBuilds(ctx, m.cluster.JobPrefix()); err != nil || !anyPrepared {
		return w, err
	}
	// Records are read first: one that is read later may have gone with its transactions, and would seem never to have been.
	records, err := m.cluster.Queries.ListCommitRecords(ctx)
	if err != nil {
		return w, nil //nolint:nilerr // the coordinator's failure is not this node's, and its own sample reports it
	}
	prepared, err := q.SamplePrepared(ctx, m.cluster.JobPrefix())
	for _, row := range prepared {
		doubt := InDoubt{
			Node: node.Name, GID: row.GID, PreparedAt: row.PreparedAt, Job: jobIn(row.GID, m.cluster.JobPrefix()),
			Outlook: "Its job may still decide. If the job's console is gone, it is rolled back within seconds.",
		}
		if slices.ContainsFunc(records, func(r queries.ShardhelmCommitRecord) bool { return strings.HasPrefix(row.GID, r.Attempt+":") }) {
			doubt.Committed, doubt.Outlook = true, "Its job commits it. If the job's console is gone, another does within seconds."
		}
		w.inDoubt = append(w.inDoubt, doubt)
	}
	return w, err
}

// Recovery joins the nodes' latest samples with the metadata.
func (m *Monitor) Recovery(ctx context.Context) (Recovery, error) {
	known, err := m.inventory(ctx)
	if err != nil {
		return Recovery{}, err
	}
	records, err := m.cluster.Queries.ListCommitRecords(ctx)
	if err != nil {
		return Recovery{}, err
	}
	r := Recovery{InDoubt: []InDoubt{}, Leftovers: []Leftover{}, Unsampled: []string{}}
	for _, node := range known.nodes {
		h, sampled := m.healthOf(node.ID)
		if !sampled || h.err != nil {
			r.Unsampled, r.InDoubt = append(r.Unsampled, node.Name), append(r.InDoubt, unconfirmed(node, records)...)
			continue
		}
		r.InDoubt = append(r.InDoubt, h.inDoubt...)
		for _, row := range h.scaffolding {
			leftover, err := m.leftover(ctx, node, row, h.at)
			if err != nil {
				return r, err
			}
			r.Leftovers = append(r.Leftovers, leftover)
		}
		unplaced, err := known.unplacedShards(ctx, node)
		if err != nil {
			return r, err
		}
		r.Leftovers = append(r.Leftovers, unplaced...)
	}
	r.Leftovers = append(r.Leftovers, known.oldTables()...)
	return r, nil
}

func unconfirmed(node cluster.Node, records []queries.ShardhelmCommitRecord) (doubts []InDoubt) {
	for _, record := range records {
		if slices.Contains(record.NodeIds, int32(node.ID)) {
			doubts = append(doubts, InDoubt{
				Node: node.Name, GID: record.Attempt, Job: record.JobID, Committed: true, Outlook: "It is committed as soon as the node answers.",
			})
		}
	}
	return doubts
}

func (m *Monitor) leftover(ctx context.Context, node cluster.Node, row queries.SampleScaffoldingRow, sampledAt time.Time) (Leftover, error) {
	leftover := Leftover{Node: node.Name, Kind: row.Kind, Name: row.Name, Bytes: row.Bytes, Job: jobIn(row.Suffix, "")}
	for name, size := range m.sizesOn(node.ID).tables {
		if name.Schema == row.Name {
			leftover.Bytes += size.Bytes
		}
	}
	job, err := m.cluster.Queries.GetJob(ctx, leftover.Job)
	switch {
	case err != nil && !cluster.NoRows(err):
		return leftover, err
	case err == nil && (!jobs.State(job.State).Ended() || job.EndedAt.After(sampledAt)):
		leftover.Outlook = "Its job uses it, and removes it when it ends or is canceled."
	default:
		leftover.Outlook, leftover.Fix = "No job uses it, so it stays until an administrator removes it.", removal(row)
	}
	return leftover, nil
}

func removal(row queries.SampleScaffoldingRow) string {
	switch row.Kind {
	case "replication slot":
		return "SELECT pg_drop_replication_slot(" + sqltext.Literal(row.Name) + ");"
	case "publication":
		return "DROP PUBLICATION " + sqltext.Ident(row.Name) + ";"
	default:
		return "DROP SCHEMA " + sqltext.Ident(row.Name) + " CASCADE;"
	}
}

func (v *inventory) oldTables() (old []Leftover) {
	for _, table := range v.tables.Where(func(t cluster.Table) bool { return t.HasOld() && t.ParentID == 0 }) {
		leftover := Leftover{
			Node: cluster.CoordinatorName, Kind: "old table", Name: table.Old.String(), Job: table.JobID, Of: table.Name,
			Outlook: "It is kept, read-only, until you drop it.",
		}
		if size := v.sizeOf(cluster.CoordinatorID, table.Old); size != nil {
			leftover.Bytes = size.Bytes
		}
		old = append(old, leftover)
	}
	return old
}
