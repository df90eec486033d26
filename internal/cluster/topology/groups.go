package topology

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/queries"
)

// Group is a colocation group.
type Group struct {
	ID      int32
	KeyType shardkey.Type
	// Placements holds the worker of each shard index.
	Placements []NodeID
}

// RoundRobin returns placements that assign the shards to the workers in rotation.
func RoundRobin(shards int, workers []NodeID) []NodeID {
	placements := make([]NodeID, shards)
	for i := range placements {
		placements[i] = workers[i%len(workers)]
	}
	return placements
}

// ShardsPerWorker counts the group's shards on each worker that has any.
func (g Group) ShardsPerWorker() Counts {
	counts := Counts{}
	for _, node := range g.Placements {
		counts[node]++
	}
	return counts
}

// LoadGroup reads a group with its placements.
func LoadGroup(ctx context.Context, q *queries.Queries, id int32) (Group, error) {
	row, err := q.GetGroup(ctx, id)
	if err != nil {
		return Group{}, fmt.Errorf("read colocation group %d: %w", id, err)
	}
	group := Group{ID: id, KeyType: shardkey.Type(row.KeyType), Placements: make([]NodeID, len(row.WorkerIds))}
	for i, worker := range row.WorkerIds {
		group.Placements[i] = NodeID(worker)
	}
	return group, nil
}

// CreateGroup records a new group.
func CreateGroup(ctx context.Context, q *queries.Queries, group Group, isDefault bool) (int32, error) {
	id, err := q.InsertGroup(ctx, queries.InsertGroupParams{
		KeyType: string(group.KeyType), ShardCount: int32(len(group.Placements)), IsDefault: isDefault,
	})
	if err != nil {
		return 0, fmt.Errorf("record a colocation group: %w", err)
	}
	workers := make([]int32, len(group.Placements))
	for i, node := range group.Placements {
		workers[i] = int32(node)
	}
	return id, q.InsertPlacements(ctx, queries.InsertPlacementsParams{GroupID: id, WorkerIds: workers})
}

// FindDefaultGroup returns the default group for a key type and shard count, if there is one.
func FindDefaultGroup(ctx context.Context, q *queries.Queries, keyType shardkey.Type, shards int) (id int32, found bool, err error) {
	id, err = q.FindDefaultGroup(ctx, queries.FindDefaultGroupParams{KeyType: string(keyType), ShardCount: int32(shards)})
	if pgerr.IsNoRows(err) {
		return 0, false, nil
	}
	return id, err == nil, err
}

// JoinDefaultGroup returns the default group with the given group's key type and shard count, and creates it if there is none.
// The caller's transaction must be short, because other jobs that want the same default group wait until it ends.
func JoinDefaultGroup(ctx context.Context, q *queries.Queries, group Group) (int32, error) {
	shards := len(group.Placements)
	if err := lockDefaultGroup(ctx, q, group); err != nil {
		return 0, err
	}
	id, found, err := FindDefaultGroup(ctx, q, group.KeyType, shards)
	if err != nil {
		return 0, err
	}
	if found {
		// Another job may be removing the group's last table, and with it the group. In that case a new group is created.
		if _, err := q.HoldGroup(ctx, id); !pgerr.IsNoRows(err) {
			return id, err
		}
	}
	return CreateGroup(ctx, q, group, true)
}

func lockDefaultGroup(ctx context.Context, q *queries.Queries, like Group) error {
	if err := q.LockUntilCommit(ctx, fmt.Sprintf("default group %s %d", like.KeyType, len(like.Placements))); err != nil {
		return fmt.Errorf("lock the default colocation group: %w", err)
	}
	return nil
}

// MakeDefault makes a group the default for its key type and shard count, unless another is.
func MakeDefault(ctx context.Context, q *queries.Queries, group Group) error {
	if err := lockDefaultGroup(ctx, q, group); err != nil {
		return err
	}
	return q.MakeGroupDefault(ctx, group.ID)
}

// ForgetTable removes a table from the metadata, and its group if no other table is in it.
func ForgetTable(ctx context.Context, q *queries.Queries, table Table) error {
	// With the group locked first, the check below sees every table that joined or left meanwhile.
	if err := q.LockGroup(ctx, table.GroupID); err != nil {
		return fmt.Errorf("lock the colocation group: %w", err)
	}
	if err := q.DeleteTable(ctx, table.ID); err != nil {
		return fmt.Errorf("remove the table from the metadata: %w", err)
	}
	return q.DeleteGroupIfEmpty(ctx, table.GroupID)
}
