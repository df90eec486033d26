// Package shardset builds, and removes again, the shards and reference copies that a mover fills.
package shardset

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

// Set is the shards and reference copies that a job builds.
type Set struct {
	run     *jobs.Run
	marker  string
	members ddl.Family
	group   topology.Group
	copies  []topology.NodeID
	// parts holds one entry per shard index, and one per copy.
	parts []placement
	shown map[int32]int
}

// placement is the tables that are built together on one worker.
type placement struct {
	members ddl.Family
	index   int
	node    topology.NodeID
}

// New shows the members' placements, and returns the set of them all: a group's
// shards, and a copy of each reference table on the given workers. Their guards wait for marker.
func New(run *jobs.Run, marker string, members ddl.Family, group topology.Group, copies []topology.NodeID) *Set {
	s := &Set{run: run, marker: marker, members: members, group: group, copies: copies, shown: map[int32]int{}}
	for _, m := range members.Leaves() {
		s.shown[m.ID] = run.ShowTable(m.Name.String(), s.placements(m))
	}
	for _, part := range []ddl.Family{members.References(), members.Sharded()} {
		if len(part) == 0 {
			continue
		}
		for index, node := range s.placements(part[0]) {
			s.parts = append(s.parts, placement{members: part, index: index, node: node})
		}
	}
	return s
}

func (s *Set) placements(m ddl.Member) []topology.NodeID {
	if m.Reference() {
		return s.copies
	}
	return s.group.Placements
}

func (s *Set) cell(m ddl.Member, index int) jobs.Cell {
	return jobs.Cell{Table: s.shown[m.ID], Shard: index}
}

// pieces returns one piece for each placement.
func (s *Set) pieces(stage string, statements func(placement) []string) []fanout.Piece {
	pieces := make([]fanout.Piece, len(s.parts))
	for i, p := range s.parts {
		pieces[i] = fanout.Piece{Name: fmt.Sprintf("%s %s %d", stage, s.marker, i), Unit: fanout.UnitOn(p.node, statements(p)...)}
		if leaves := p.members.Leaves(); len(leaves) > 0 {
			pieces[i].Unit = fanout.PlacementUnit(p.node, leaves[0].Name.String(), s.cell(leaves[0], p.index), statements(p))
		}
	}
	return pieces
}

func (s *Set) units(statements func(placement) []string) []fanout.Unit {
	var units []fanout.Unit
	for _, p := range s.parts {
		if all := statements(p); len(all) > 0 {
			units = append(units, fanout.UnitOn(p.node, all...))
		}
	}
	return units
}

func (s *Set) building() fanout.Pieces {
	return fanout.Pieces{AdvisoryLock: ddl.GroupLock(s.group.ID), Done: jobs.CellQueued}
}

// Create creates the shards, empty and guarded, together with some other pieces.
func (s *Set) Create(ctx context.Context, others ...fanout.Piece) error {
	s.run.SetActivity("Creating shards.")
	return s.building().RunOnce(ctx, s.run, append(others, s.creations()...))
}

func (s *Set) creations() []fanout.Piece {
	return s.pieces("create", func(p placement) []string {
		return p.members.CreateShards(p.index, s.run.Cluster.LinkRole(p.node), s.marker)
	})
}

func (s *Set) completions() []fanout.Piece {
	return s.pieces("complete", func(p placement) []string { return p.members.CompleteShards(p.index) })
}

// withWork leaves out the pieces that have nothing to do, which would still open a lane.
func withWork(pieces []fanout.Piece) []fanout.Piece {
	return slices.DeleteFunc(pieces, func(piece fanout.Piece) bool { return len(piece.Statements) == 0 })
}

// Built returns all that Create and Complete have done.
func (s *Set) Built() []fanout.Piece { return append(s.creations(), withWork(s.completions())...) }

// Complete gives the filled shards their checks and indexes.
func (s *Set) Complete(ctx context.Context, connections *Reservation) error {
	s.run.SetActivity("Building indexes and checks on the shards.")
	lanes, release, err := connections.reserveIndexLanes(ctx)
	if err != nil {
		return err
	}
	defer release()
	pieces := s.completions()
	// The size of each piece is estimated from its rows, so that the largest go first.
	const bytesPerRow = 100
	s.run.Update(func(shown *jobs.Progress) {
		for i, p := range s.parts {
			for _, m := range p.members.Leaves() {
				if rows := shown.Tables[s.shown[m.ID]].Rows; rows != nil {
					pieces[i].Bytes += rows[p.index] * bytesPerRow
				}
			}
		}
	})
	return fanout.Pieces{Lanes: lanes, Done: jobs.CellStreaming, Pausable: true}.RunOnce(ctx, s.run, withWork(pieces))
}

// ForeignKeys returns the work that a cutover does once no more changes are replayed.
func (s *Set) ForeignKeys(all topology.Tables) []fanout.Unit {
	return s.units(func(p placement) []string { return p.members.AddForeignKeys(all, ddl.ShardAt(p.index)) })
}

// Finish does what is left once the shards are in use: it validates their foreign keys and lifts their guards.
func (s *Set) Finish(ctx context.Context, all topology.Tables, policy lockwait.Policy) error {
	if err := s.completeForeignKeys(ctx, all, policy); err != nil {
		return err
	}
	s.markDone()
	cutover.LiftGuards(ctx, s.run, s.workers())
	return nil
}

// completeForeignKeys validates the keys that the cutover has added as NOT VALID.
func (s *Set) completeForeignKeys(ctx context.Context, all topology.Tables, policy lockwait.Policy) error {
	adoptions := map[topology.NodeID][]string{}
	units := s.units(func(p placement) []string {
		validate, adopt := p.members.CompleteForeignKeys(all, ddl.ShardAt(p.index))
		adoptions[p.node] = append(adoptions[p.node], adopt...)
		return validate
	})
	if len(units) > 0 {
		s.run.SetActivity("Validating foreign keys on the shards.")
	}
	if err := (fanout.Pieces{}).Run(ctx, s.run, units); err != nil {
		return err
	}
	for node, statements := range adoptions {
		if err := lockwait.OneByOne(ctx, s.run, s.run.Nodes.Get(node), policy, statements); err != nil {
			return err
		}
	}
	return nil
}

// Drop removes what Create has made. A table that merely has the name of a copy is left alone.
// It drops nothing if the coordinator has lost a cutover, since the set then holds rows that no other node has.
func (s *Set) Drop(ctx context.Context) error {
	inUse, err := s.inUse(ctx)
	if err != nil {
		return err
	}
	if len(inUse) > 0 {
		s.run.Note("The coordinator has lost the cutover that %s has committed. The new shards are kept, with all that was written to them since", s.run.Nodes.Get(inUse[0]))
		return nil
	}
	created, _, err := fanout.CheckPieces(ctx, s.run, s.pieces("create", func(p placement) []string {
		return p.members.ChildrenFirst(func(m ddl.Member) []string { return ddl.DropShard(m.Table, p.index) })
	}))
	if err != nil {
		return err
	}
	units := make([]fanout.Unit, len(created))
	for i, piece := range created {
		// Without their placements, which go on showing why the job stopped.
		units[i] = fanout.Unit{Node: piece.Node}
		for _, statement := range piece.Statements {
			units[i].Statements = append(units[i].Statements, fanout.Statement{SQL: statement.SQL})
		}
	}
	return s.building().Run(ctx, s.run, units)
}

func (s *Set) markDone() {
	s.run.Update(func(shown *jobs.Progress) {
		for _, p := range s.parts {
			for _, m := range p.members.Leaves() {
				shown.Set(jobs.CellDone, s.cell(m, p.index))
			}
		}
	})
}

// Only narrows the set to the shards with one index.
func (s *Set) Only(index int) *Set {
	s.parts = slices.DeleteFunc(s.parts, func(p placement) bool { return p.index != index })
	return s
}

// MoverTables returns a mover's work: each member that holds rows, from the given source to its places in the set.
func (s *Set) MoverTables(source func(topology.Table) mover.Origin) []*mover.Table {
	return s.moverTables(s.members, source)
}

func (s *Set) moverTables(members ddl.Family, source func(topology.Table) mover.Origin) []*mover.Table {
	var flows []*mover.Table
	for _, m := range members.Leaves() {
		origin := source(m.Table)
		flow := &mover.Table{Name: m.Name.String(), Def: m.Def, TargetKey: mover.KeyOf(m.Table), SourceKey: origin.Key, Sources: origin.Places}
		for _, p := range s.parts {
			if p.members[0].Reference() == m.Reference() {
				flow.Targets = append(flow.Targets, mover.Location{Node: p.node, Name: ddl.Shard(m.Table, p.index)})
				flow.Cells = append(flow.Cells, s.cell(m, p.index))
			}
		}
		flows = append(flows, flow)
	}
	return flows
}

// OnCoordinator is the source of a table that still has its rows there.
func OnCoordinator(t topology.Table) mover.Origin { return mover.At(topology.CoordinatorID, t.Name) }
