// Package transfer is the one pipeline that takes live rows from sources to targets: publish, copy, index, catch up,
// verify and cut over. Distributing, moving, resharding, undistributing and giving a new worker its copies each configure it.
// The packages in this folder are its parts. None of them knows a kind of job.
package transfer

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

// Options are what the operator may choose for any transfer.
type Options struct {
	Limits mover.Limits `json:"limits"`
	// Locks is the cutover's policy. Its timeout also applies to every other lock.
	Locks  lockwait.Policy `json:"locks"`
	Verify bool            `json:"verify"`
	// Manual waits for the operator before each cutover.
	Manual bool `json:"manual"`
}

// DDLLocks returns the policy for locks outside the cutover. It retries for longer, since giving up on one of those ends the job.
func (o Options) DDLLocks() lockwait.Policy {
	return lockwait.Policy{Timeout: o.Locks.Timeout, RetryFor: max(o.Locks.RetryFor, lockwait.Default.RetryFor)}
}

// PlacementsClaim keeps a group's shards from moving while a table joins or leaves it. It
// names the group by its key type and shard count, since a default group may not exist yet.
func PlacementsClaim(group topology.Group) string {
	return fmt.Sprintf("placements of %d %s shards", len(group.Placements), group.KeyType)
}

// ListNames names the first few of some tables, for a job's title.
func ListNames(names []sqltext.Name) string {
	const most = 3
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, name.String())
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}
