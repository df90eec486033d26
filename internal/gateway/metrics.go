package gateway

import "github.com/prometheus/client_golang/prometheus"

// Describe makes the gateway a prometheus.Collector.
func (g *Gateway) Describe(chan<- *prometheus.Desc) {}

// Collect reports the gateway's activity.
func (g *Gateway) Collect(metrics chan<- prometheus.Metric) {
	report := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("shardhelm_gateway_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		report(prometheus.GaugeValue, name, help, float64(value), labels)
	}
	a := g.Activity()
	gauge("clients", "Clients that are signed in.", a.Clients, nil)
	gauge("pool_size", "The most connections to one worker.", a.PoolSize, nil)
	gauge("queued_transactions", "Transactions that wait for their first connection to a worker.", a.Queued, nil)
	for _, pool := range a.Pools {
		const help = "Pooled connections to a worker."
		gauge("pool_connections", help, pool.InUse, prometheus.Labels{"node": pool.Node, "state": "in_use"})
		gauge("pool_connections", help, pool.Idle, prometheus.Labels{"node": pool.Node, "state": "idle"})
		gauge("pool_waiting", "Transactions that wait for a connection to a worker.", pool.Waiting, prometheus.Labels{"node": pool.Node})
	}
	const commits = "Commits that have written on a worker."
	report(prometheus.CounterValue, "statements_total", "Statements from clients.", a.Totals.Statements, nil)
	const paths = "Statements on rows that have succeeded."
	report(prometheus.CounterValue, "paths_total", paths, a.Totals.Direct, prometheus.Labels{"path": "direct"})
	report(prometheus.CounterValue, "paths_total", paths, a.Totals.Routed, prometheus.Labels{"path": "routed"})
	report(prometheus.CounterValue, "errors_total", "Errors that clients' statements have got.", a.Totals.Errors, nil)
	report(prometheus.CounterValue, "commits_total", commits, a.Totals.OneWorkerCommits, prometheus.Labels{"kind": "one_worker"})
	report(prometheus.CounterValue, "commits_total", commits, a.Totals.TwoPhaseCommits, prometheus.Labels{"kind": "two_phase"})
	report(prometheus.CounterValue, "deadlocks_total", "Deadlocks across nodes that this gateway has ended.", a.Totals.Deadlocks, nil)
}
