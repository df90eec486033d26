package capacity

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// server has 80 free connections, 8 free prepared transactions, 1000 lock table entries, 2 free slots and 1 free WAL sender.
var server = Headroom{
	ServerKey: "a", MaxConnections: 100, ReservedConnections: 3, OtherConnections: 7, FreeUnderLimits: 1000,
	MaxPrepared: 10, OtherPrepared: 2, MaxLocks: 10, MaxBackends: 90,
	MaxSlots: 4, UsedSlots: 2, MaxSenders: 4, UsedSenders: 3, WALLevel: "logical",
}

func TestCompareNamesTheSettingToRaise(t *testing.T) {
	replica := server
	replica.WALLevel = "replica"
	for _, tt := range []struct {
		need     Need
		headroom Headroom
		want     []string
	}{
		{Need{Connections: 80, Prepared: 8, Locks: 1000, Slots: 1}, server, nil},
		{Need{Connections: 81}, server, []string{"connections: ALTER SYSTEM SET max_connections = 107;"}},
		{Need{Prepared: 9}, server, []string{"prepared_transactions: ALTER SYSTEM SET max_prepared_transactions = 26;"}},
		{Need{Locks: 1500}, server, []string{"lock_table: ALTER SYSTEM SET max_locks_per_transaction = 31;"}},
		{Need{Slots: 3}, server, []string{
			"replication_slots: ALTER SYSTEM SET max_replication_slots = 5;", "wal_senders: ALTER SYSTEM SET max_wal_senders = 6;",
		}},
		{Need{Slots: 1}, replica, []string{"wal_level: ALTER SYSTEM SET wal_level = logical;"}},
		{Need{Connections: 1}, replica, nil},
	} {
		var report Report
		report.compare(tt.need, tt.headroom)
		var got []string
		for _, p := range report.Problems {
			got = append(got, p.Code+": "+p.Fix)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%+v: got %q, want %q", tt.need, got, tt.want)
		}
	}
}

func TestCompareAcrossNodes(t *testing.T) {
	other := server
	other.ServerKey = "b"
	for _, tt := range []struct {
		name        string
		second      reading
		each        int
		connections topology.Counts
		problems    []string
	}{
		{"two servers", reading{other, nil}, 50, topology.Counts{1: 80, 2: 80}, nil},
		{"two databases share a server", reading{server, nil}, 10, topology.Counts{1: 40, 2: 40}, nil},
		{"and exceed it together", reading{server, nil}, 50, topology.Counts{1: 40, 2: 40}, []string{"connections", "connections"}},
		{"one does not answer", reading{Headroom{}, pgerr.ErrUnresponsive}, 10, topology.Counts{1: 80}, []string{"node_unreachable"}},
	} {
		report := compareAll([]Need{{Node: cluster.Node{ID: 1}, Connections: tt.each}, {Node: cluster.Node{ID: 2}, Connections: tt.each}}, []reading{{server, nil}, tt.second})
		var codes []string
		for _, p := range report.Problems {
			codes = append(codes, p.Code)
		}
		if !maps.Equal(report.Connections, tt.connections) || !slices.Equal(codes, tt.problems) || !errors.Is(report.Unreachable, tt.second.err) {
			t.Errorf("%s: got %v, %v and %v", tt.name, report.Connections, codes, report.Unreachable)
		}
	}
}
