package status

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const jobsPerTable = 20

// TableState says where a table's rows are.
type TableState string

// A table's states.
const (
	Local        TableState = "local"
	Distributing TableState = "distributing"
	Distributed  TableState = "distributed"
	Reference    TableState = "reference"
	// Undistributing is a table that is local again, while its shards are being dropped.
	Undistributing TableState = "undistributing"
)

// Table is one of the application's tables.
type Table struct {
	Name        sqltext.Name  `json:"-"`
	SQLName     string        `json:"name"`
	State       TableState    `json:"state"`
	Key         string        `json:"key"`
	KeyType     shardkey.Type `json:"key_type,omitempty"`
	Partitioned bool          `json:"partitioned"`
	Group       int32         `json:"group"`
	ShardCount  int           `json:"shard_count"`
	// Job is the job that last distributed or undistributed the table, or is doing so.
	Job int64 `json:"job,omitempty"`
	// Running is the move, rebalance or undistribution that is at work on the table, or is queued for it.
	Running RunningJob `json:"running_job,omitzero"`
	// Size is nil until every part of the table has been sampled.
	Size *monitor.Size `json:"size"`
}

// RunningJob is a job that has not ended.
type RunningJob struct {
	ID   int64  `json:"id"`
	Kind string `json:"kind"`
}

// TableList is a page of tables, and how many match in all.
type TableList struct {
	Tables []Table `json:"tables"`
	Total  int64   `json:"total"`
}

// TableDetail is all that a table's page shows.
type TableDetail struct {
	Table
	Shards    []Shard        `json:"shards"`
	Columns   []Column       `json:"columns"`
	Parts     []Part         `json:"parts"`
	Colocated []sqltext.Name `json:"-"`
	// Parent and Partitions are set only for a distributed table.
	Parent     sqltext.Name   `json:"-"`
	Partitions []sqltext.Name `json:"-"`
	// Copies holds a reference table's copies, one for each worker.
	Copies []Copy `json:"copies,omitempty"`
	// Advice says why to reshard it, if there is a reason.
	Advice *Advice `json:"reshard_advice,omitempty"`
	// Located answers a search for a key.
	Located *Location `json:"located,omitempty"`
	// Old is the table kept from before cutover, if there is one.
	Old     string        `json:"old,omitempty"`
	OldSize *monitor.Size `json:"-"`
	History []jobs.Job    `json:"-"`
}

// Shard is one placement. On its node, it is the table of the same name in Schema.
type Shard struct {
	Index int    `json:"index"`
	Node  string `json:"node"`
	// Address is the node's host:port/database.
	Address string        `json:"address"`
	Schema  string        `json:"schema"`
	Size    *monitor.Size `json:"size"`
}

// Copy is a reference table on one worker.
type Copy struct {
	Node string        `json:"node"`
	Size *monitor.Size `json:"size"`
}

// Column is one column of a table.
type Column struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	NotNull bool   `json:"not_null"`
}

// inventory is the metadata that describing tables needs, read once.
type inventory struct {
	*Reader
	nodes  cluster.Nodes
	tables topology.Tables
	groups map[int32]topology.Group
	// addresses saves parsing a node's URL for each of its shards.
	addresses map[topology.NodeID]string
	// running holds the first job that moves or undistributes a table, by its claim.
	running map[string]RunningJob
}

func (s *Reader) inventory(ctx context.Context) (*inventory, error) {
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	addresses := map[topology.NodeID]string{}
	for _, node := range nodes {
		addresses[node.ID] = node.Address()
	}
	claims, err := s.cluster.Queries.ListUnfinishedClaims(ctx, []string{move.Kind, move.RebalanceKind, reshard.Kind, undistribute.Kind})
	if err != nil {
		return nil, fmt.Errorf("list the running jobs: %w", err)
	}
	running := map[string]RunningJob{}
	for _, row := range slices.Backward(claims) {
		running[row.Claim] = RunningJob{ID: row.ID, Kind: row.Kind}
	}
	tables, err := topology.LoadTables(ctx, s.cluster.Queries)
	return &inventory{Reader: s, nodes: nodes, tables: tables, groups: map[int32]topology.Group{}, addresses: addresses, running: running}, err
}

// group returns a colocation group, and reads each only once. Group 0, which reference tables have, has no placements.
func (v *inventory) group(ctx context.Context, id int32) (group topology.Group, err error) {
	group, loaded := v.groups[id]
	if loaded || id == 0 {
		return group, nil
	}
	// A canceled distribution may have deleted its group since the tables were read.
	if group, err = topology.LoadGroup(ctx, v.cluster.Queries, id); err != nil && !pgerr.IsNoRows(err) {
		return group, err
	}
	v.groups[id] = group
	return group, nil
}

// Tables lists the tables whose name holds the search text, by name.
func (s *Reader) Tables(ctx context.Context, search string, skip, limit int32) (TableList, error) {
	rows, err := s.cluster.Queries.ListApplicationTables(ctx, queries.ListApplicationTablesParams{Search: search, SkipRows: skip, MaxRows: limit})
	if err != nil {
		return TableList{}, err
	}
	known, err := s.inventory(ctx)
	if err != nil {
		return TableList{}, err
	}
	list := TableList{Tables: make([]Table, len(rows))}
	for i, row := range rows {
		if list.Tables[i], _, err = known.describe(ctx, sqltext.Name{Schema: row.Schema, Name: row.Name}); err != nil {
			return TableList{}, err
		}
		list.Total = row.Total
	}
	return list, nil
}

// Table describes one table.
func (s *Reader) Table(ctx context.Context, name sqltext.Name) (detail TableDetail, err error) {
	if detail.Columns, err = s.columns(ctx, name); err != nil {
		return detail, err
	}
	known, err := s.inventory(ctx)
	if err != nil {
		return detail, err
	}
	if detail.Parts, err = s.parts(ctx, name, known.tables); err != nil {
		return detail, err
	}
	if detail.Table, detail.Shards, err = known.describe(ctx, name); err != nil {
		return detail, err
	}
	if recorded, found := known.tables.Find(name); found && detail.State != Undistributing {
		known.addRelatedTables(&detail, recorded)
	}
	if detail.State == Distributed && detail.Parent.Name == "" {
		detail.Advice = advise(detail.Shards, len(known.nodes.Receiving()))
	}
	detail.History, err = s.runner.List(ctx, jobs.Filter{Claim: jobs.TableClaim(name), Limit: jobsPerTable})
	return detail, err
}

// addRelatedTables adds a table's old table, parent, partitions, colocated tables and copies to its detail.
func (v *inventory) addRelatedTables(detail *TableDetail, table topology.Table) {
	if table.HasOld() && table.ParentID == 0 {
		detail.Old, detail.OldSize = table.Old.String(), v.samples.SizeOf(topology.CoordinatorID, table.Old)
	}
	for _, other := range v.tables {
		switch {
		case other.ID == table.ParentID:
			detail.Parent = other.Name
		case other.ParentID == table.ID:
			detail.Partitions = append(detail.Partitions, other.Name)
		case other.ID != table.ID && other.GroupID == table.GroupID && !other.Reference() && other.ParentID == 0:
			detail.Colocated = append(detail.Colocated, other.Name)
		}
	}
	if detail.State == Reference {
		for _, worker := range v.nodes.Workers() {
			detail.Copies = append(detail.Copies, Copy{Node: worker.Name, Size: v.samples.SizeOf(worker.ID, table.Name)})
		}
	}
}

func (s *Reader) columns(ctx context.Context, name sqltext.Name) ([]Column, error) {
	found, err := s.cluster.Queries.FindRelation(ctx, queries.FindRelationParams{Schema: name.Schema, Name: name.Name})
	if pgerr.IsNoRows(err) || err == nil && (found.Kind != "r" && found.Kind != "p" || ddl.IsHiddenSchema(name.Schema)) {
		return nil, fmt.Errorf("table %s: %w", name, verdict.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	rows, err := s.cluster.Queries.ListColumnNames(ctx, found.OID)
	columns := make([]Column, len(rows))
	for i, row := range rows {
		columns[i] = Column{Name: row.Name, Type: row.Type, NotNull: row.NotNull}
	}
	return columns, err
}

func (v *inventory) describe(ctx context.Context, name sqltext.Name) (Table, []Shard, error) {
	t := Table{Name: name, SQLName: name.String(), State: Local, Size: v.samples.SizeOf(topology.CoordinatorID, name)}
	recorded, found := v.tables.Find(name)
	if !found {
		return t, []Shard{}, nil
	}
	if !recorded.Active() {
		job, err := v.cluster.Queries.GetJob(ctx, recorded.JobID)
		if err != nil || job.Kind == undistribute.Kind {
			t.State, t.Job = Undistributing, recorded.JobID
			return t, []Shard{}, err
		}
	}
	t.KeyType, t.Partitioned, t.Running = recorded.KeyType, recorded.Partitioned, v.running[jobs.TableClaim(name)]
	t.Key, t.Group, t.ShardCount, t.Job = recorded.Key, recorded.GroupID, recorded.Shards, recorded.JobID
	shards, err := v.shards(ctx, recorded)
	switch {
	case !recorded.Active():
		t.State = Distributing
	case recorded.Reference():
		t.State = Reference
	default:
		t.State, t.Size = Distributed, sum(shards)
	}
	return t, shards, err
}

func (v *inventory) shards(ctx context.Context, table topology.Table) ([]Shard, error) {
	group, err := v.group(ctx, table.GroupID)
	if err != nil {
		return nil, err
	}
	shards := make([]Shard, len(group.Placements))
	for i, node := range group.Placements {
		name := ddl.Shard(table, i)
		shards[i] = Shard{Index: i, Node: v.nodes.Get(node).Name, Address: v.addresses[node], Schema: name.Schema, Size: v.samples.SizeOf(node, name)}
	}
	return shards, nil
}

func sum(shards []Shard) *monitor.Size {
	var total monitor.Size
	for _, shard := range shards {
		if shard.Size == nil {
			return nil
		}
		total.Bytes += shard.Size.Bytes
		total.Rows += shard.Size.Rows
	}
	return &total
}
