package status

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shardhelm/shardhelm/internal/jobs"
)

// gauge is one metric of a node or of a job.
type gauge[T any] struct {
	name, help string
	value      func(T) float64
}

var nodeGauges = []gauge[Node]{
	{"node_up", "Whether the node answered the last sample.", func(n Node) float64 { return boolToFloat(n.State == Up) }},
	{"node_other_database", "Whether the database at the node's address is empty, or is another node.", func(n Node) float64 { return boolToFloat(n.OtherDatabase) }},
	{"node_went_back", "Whether the node has lost commits, and nobody has accepted that.", func(n Node) float64 { return boolToFloat(n.WentBack != "") }},
	{"node_draining", "Whether the worker gets no new shards.", func(n Node) float64 { return boolToFloat(n.Draining) }},
	{"node_placements", "Shards on the node.", func(n Node) float64 { return float64(n.Placements) }},
	{"node_size_bytes", "Size of the node's database.", func(n Node) float64 { return float64(n.Bytes) }},
	{"node_connections", "Connections to the node's server.", func(n Node) float64 { return float64(n.Connections.Used) }},
	{"node_max_connections", "The server's max_connections.", func(n Node) float64 { return float64(n.Connections.Limit) }},
	{"node_retained_wal_bytes", "WAL that the server's slots retain.", func(n Node) float64 { return float64(n.RetainedWAL) }},
	{"node_in_doubt_transactions", "This cluster's transactions that have been prepared for over 10 s, or that a node that is down has not confirmed.", func(n Node) float64 { return float64(n.InDoubt) }},
}

var jobGauges = []gauge[jobs.Job]{
	{"job_lag_bytes", "How far the job's shards are behind their source.", func(j jobs.Job) float64 { return float64(j.Progress.Lag.Bytes) }},
	{"job_lag_seconds", "How long the job's shards are behind their source.", func(j jobs.Job) float64 { return j.Progress.Lag.Seconds }},
	{"job_copied_rows", "Rows that the job has copied.", func(j jobs.Job) float64 { return float64(j.Progress.Copy.Rows) }},
	{"job_lock_waits", "Sessions that hold up the job.", func(j jobs.Job) float64 { return float64(len(j.Progress.Waits)) }},
}

// Describe implements prometheus.Collector.
func (o Overview) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(o, descriptions)
}

// Collect implements prometheus.Collector.
func (o Overview) Collect(metrics chan<- prometheus.Metric) {
	// labels holds names and values in turn.
	emit := func(name, help string, value float64, labels ...string) {
		constant := prometheus.Labels{}
		for pair := range slices.Chunk(labels, 2) {
			constant[pair[0]] = pair[1]
		}
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("shardhelm_"+name, help, nil, constant), prometheus.GaugeValue, value)
	}
	emit("problems", "Problems on the overview.", float64(len(o.Problems)))
	for _, node := range o.Nodes {
		for _, g := range nodeGauges {
			emit(g.name, g.help, g.value(node), "node", node.Name)
		}
		emit("node_lock_waits", "Sessions that wait for a lock on the node.", float64(o.Locks.Waiting[node.Name]), "node", node.Name)
		for _, link := range node.Links {
			emit("link_up", "Whether a row could be read through a router's link to the node.", boolToFloat(link.Error == ""), "router", link.Router, "node", node.Name)
		}
		if o.drift != nil {
			emit("drift_findings", "Differences that the last check found on the node.", float64(len(o.driftOn(node.Name))), "node", node.Name)
		}
	}
	if o.samplesOnly {
		return
	}
	if o.drift != nil {
		emit("drift_checked_timestamp_seconds", "When drift was last measured.", float64(o.drift.At.Unix()))
	}
	emit("gateways", "Gateways that are running.", float64(len(o.gateways.Running)))
	emit("gateway_switched_on", "Whether the coordinator's links go to a gateway.", boolToFloat(o.gateways.On()))
	emit("jobs_failed", "Jobs that have failed within the last hour, and have not been run again.", float64(len(o.failed)))
	emit("jobs_stuck", "Jobs that cannot finish their clean-up.", float64(len(slices.DeleteFunc(slices.Clone(o.Unfinished), func(j jobs.Job) bool { return !j.Progress.Stuck }))))
	for _, job := range o.Unfinished {
		for _, g := range jobGauges {
			emit(g.name, g.help, g.value(job), "job_id", strconv.FormatInt(job.ID, 10))
		}
	}
	for _, state := range []jobs.State{jobs.Queued, jobs.Running, jobs.Paused, jobs.Waiting} {
		inState := slices.DeleteFunc(slices.Clone(o.Unfinished), func(j jobs.Job) bool { return j.State != state })
		emit("jobs", "Jobs that have not ended.", float64(len(inState)), "state", string(state))
	}
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
