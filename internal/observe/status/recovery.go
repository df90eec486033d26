package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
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
	// If the node does not answer, GID lacks the lane number at its end, and PreparedAt is zero.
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
	// Bytes is the object's size. For a replication slot, it is the WAL that the slot retains.
	Bytes int64 `json:"bytes"`
	// Job is 0 if it is not known.
	Job int64 `json:"job"`
	// Outlook says what Shardhelm will do about the object. If that is nothing, Fix is the SQL with which to remove it.
	Outlook string `json:"outlook"`
	Fix     string `json:"fix,omitempty"`
	// Of is set if the leftover is an old table, and names the distributed table that has replaced it.
	Of sqltext.Name `json:"-"`
}

// Recovery lists the in-doubt transactions and the leftovers, from the nodes' latest samples and the metadata.
func (s *Reader) Recovery(ctx context.Context) (Recovery, error) {
	known, err := s.inventory(ctx)
	if err != nil {
		return Recovery{}, err
	}
	records, err := s.cluster.Queries.ListCommitRecords(ctx)
	if err != nil {
		return Recovery{}, fmt.Errorf("list the commit records: %w", err)
	}
	r := Recovery{InDoubt: []InDoubt{}, Leftovers: []Leftover{}, Unsampled: []string{}}
	for _, node := range known.nodes {
		h, sampled := s.samples.Health(node.ID)
		if !sampled || h.Err != nil {
			r.Unsampled, r.InDoubt = append(r.Unsampled, node.Name), append(r.InDoubt, unconfirmed(node, records)...)
			continue
		}
		r.InDoubt = append(r.InDoubt, s.prepared(h)...)
		for _, row := range h.JobObjects {
			leftover, err := s.leftover(ctx, node, row, h.At)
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

func (s *Reader) prepared(h monitor.Health) (doubts []InDoubt) {
	for _, row := range h.PreparedTransactions {
		doubt := InDoubt{
			Node: h.Node, GID: row.GID, PreparedAt: row.PreparedAt, Job: jobIDIn(row.GID, s.cluster.JobPrefix()),
			Outlook: "Its job may still decide. If the job's console is gone, it is rolled back within seconds.",
		}
		if slices.ContainsFunc(h.CommitRecords, func(r queries.ShardhelmCommitRecord) bool { return strings.HasPrefix(row.GID, r.Attempt+":") }) {
			doubt.Committed, doubt.Outlook = true, "Its job commits it. If the job's console is gone, another does within seconds."
		}
		if strings.HasPrefix(row.GID, twophase.ClientPrefix(s.cluster)) {
			doubt.Outlook = "Its client's transaction on the coordinator may still commit. If that is gone, it is rolled back within seconds."
			if doubt.Committed {
				doubt.Outlook = "Its gateway commits it. If that is gone, another gateway or a console does within seconds."
			}
		}
		doubts = append(doubts, doubt)
	}
	return doubts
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

func (s *Reader) leftover(ctx context.Context, node cluster.Node, row queries.SampleJobObjectsRow, sampledAt time.Time) (Leftover, error) {
	leftover := Leftover{Node: node.Name, Kind: row.Kind, Name: row.Name, Bytes: row.Bytes, Job: jobIDIn(row.Suffix, "")}
	for name, size := range s.samples.Sizes(node.ID).Tables {
		if name.Schema == row.Name {
			leftover.Bytes += size.Bytes
		}
	}
	job, err := s.cluster.Queries.GetJob(ctx, leftover.Job)
	switch {
	case err != nil && !pgerr.IsNoRows(err):
		return leftover, err
	case err == nil && (!jobs.State(job.State).Ended() || job.EndedAt.After(sampledAt)):
		leftover.Outlook = "Its job uses it, and removes it when it ends or is canceled."
	case row.Kind == "stage schema" && leftover.Bytes > 0:
		leftover.Outlook = mayBeOnlyCopy
	default:
		leftover.Outlook, leftover.Fix = "No job uses it, so it stays until an administrator removes it.", removalSQL(row)
	}
	return leftover, nil
}

func removalSQL(row queries.SampleJobObjectsRow) string {
	switch row.Kind {
	case "replication slot":
		return "SELECT pg_drop_replication_slot(" + sqltext.Literal(row.Name) + ");"
	case "publication":
		return ddl.DropLeftoverPublication(row.Name) + ";"
	default:
		return ddl.DropLeftoverSchema(row.Name) + ";"
	}
}

func (v *inventory) oldTables() (old []Leftover) {
	for _, table := range v.tables.Where(func(t topology.Table) bool { return t.HasOld() && t.ParentID == 0 }) {
		leftover := Leftover{
			Node: topology.CoordinatorName, Kind: "old table", Name: table.Old.String(), Job: table.JobID, Of: table.Name,
			Outlook: "It is kept, read-only, until you drop it.",
		}
		if size := v.samples.SizeOf(topology.CoordinatorID, table.Old); size != nil {
			leftover.Bytes = size.Bytes
		}
		old = append(old, leftover)
	}
	return old
}
