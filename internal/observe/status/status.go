// Package status joins the monitor's samples with the metadata into what pages, the JSON interface and the metrics show.
package status

import (
	"sync"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
)

// Reader answers from the latest samples and the coordinator's metadata.
type Reader struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
	samples *monitor.Monitor
	drift   *drift.Service
	// heavyKeys holds a heavyKeys for each table that has been sampled, by its shards' first schema and its name.
	heavyKeys sync.Map
}

// New returns a reader of a monitor's samples.
func New(c *cluster.Cluster, runner *jobs.Runner, samples *monitor.Monitor, drifts *drift.Service) *Reader {
	return &Reader{cluster: c, runner: runner, samples: samples, drift: drifts}
}
