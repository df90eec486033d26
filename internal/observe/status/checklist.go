package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
)

// check looks for one kind of problem, and has the sentence to show, if any, when it finds none.
type check struct {
	find func(Overview) []Finding
	fine string
}

var checks = []check{
	{eachNode(unreachableFindings), "Every node answers."},
	{eachNode(identityFindings), ""},
	{linkFindings, ""},
	{driftFindings, ""},
	{eachNode(inDoubtFindings), "No transaction is in doubt."},
	{eachNode(capacityFindings), "No node reports a shortage or a wrong setting."},
	{lockFindings, "No session has waited long for a lock."},
	{gatewayFindings, ""},
	{directFindings, ""},
	{jobFindings, "No job needs you."},
}

func (o Overview) checklist() []Finding {
	var findings []Finding
	for _, check := range checks {
		found := check.find(o)
		if len(found) == 0 && check.fine != "" && !o.samplesOnly {
			found = []Finding{{Level: Fine, Message: check.fine}}
		}
		findings = append(findings, found...)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(byUrgency, a.Level), slices.Index(byUrgency, b.Level))
	})
	return findings
}

func findingf(level Level, code, format string, args ...any) Finding {
	return Finding{Level: level, Code: code, Message: fmt.Sprintf(format, args...)}
}

func eachNode(find func(Node) []Finding) func(Overview) []Finding {
	return func(o Overview) (findings []Finding) {
		for _, node := range o.Nodes {
			for _, finding := range find(node) {
				finding.Node = node.Name
				findings = append(findings, finding)
			}
		}
		return findings
	}
}

func unreachableFindings(n Node) []Finding {
	switch {
	case n.State == Down && n.Coordinator:
		return []Finding{findingf(Problem, "coordinator_down", "The coordinator is down, so the application cannot work and no job runs. Cannot reach %s.", n.Error)}
	case n.State == Down:
		return []Finding{findingf(Problem, "node_down", "Cannot reach %s.", n.Error)}
	case n.State == Unknown:
		return []Finding{findingf(Warning, "not_sampled", "%s has not answered yet.", n.Name)}
	default:
		return nil
	}
}

func identityFindings(n Node) (findings []Finding) {
	if n.OtherDatabase && n.State == Up {
		findings = append(findings, findingf(Problem, "other_database", "The database at %s is not %s: it is empty, or is another node.", n.Address, n.Name))
	}
	if n.WentBack != "" {
		findings = append(findings, findingf(Problem, "went_back", "%s", n.WentBack))
	}
	if n.RotationDue {
		findings = append(findings, findingf(Problem, "rotation_due", "A routing worker that was removed still has the password of the link to %s.", n.Name))
	}
	if len(n.LinkLacks) > 0 {
		findings = append(findings, findingf(Warning, "link_option", "The link to %s lacks its URL's %s, which the coordinator's PostgreSQL is too old for.",
			n.Name, strings.Join(n.LinkLacks, " and ")))
	}
	return findings
}

func linkFindings(o Overview) (findings []Finding) {
	working := 0
	for _, n := range o.Nodes {
		for _, link := range n.Links {
			if link.Error == "" {
				working++
			} else if n.State != Down {
				findings = append(findings, Finding{
					Level: Problem, Code: "link_broken", Node: n.Name, Message: fmt.Sprintf("%s cannot use its link to %s: %s.", link.Router, n.Name, link.Error),
				})
			}
		}
	}
	if len(findings) == 0 && working > 0 && !slices.ContainsFunc(o.Nodes, func(n Node) bool { return n.State != Up || !n.Coordinator && len(n.Links) == 0 }) {
		return []Finding{{Level: Fine, Message: "A row has been read through every link."}}
	}
	return findings
}

// driftFindings has one finding for each node.
func driftFindings(o Overview) (findings []Finding) {
	if o.drift == nil {
		return nil
	}
	for _, n := range o.Nodes {
		if found := o.driftOn(n.Name); len(found) > 0 {
			first := strings.TrimPrefix(found[0].Table+": "+found[0].Message, ": ")
			findings = append(findings, Finding{
				Level: Problem, Code: "drift", Node: n.Name, Topic: DriftTopic, Message: fmt.Sprintf("%s has drifted (differences: %d). %s", n.Name, len(found), first),
			})
		}
	}
	if len(findings) == 0 && len(o.drift.Gaps) == 0 && o.drift.Tables > 0 {
		return []Finding{{Level: Fine, Message: "The last check found no drift."}}
	}
	return findings
}

func (o Overview) driftOn(node string) []drift.Finding {
	if o.drift == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.drift.Findings), func(f drift.Finding) bool { return f.Node != node })
}

func inDoubtFindings(n Node) []Finding {
	if n.InDoubt == 0 {
		return nil
	}
	finding := findingf(Problem, "in_doubt", "%s has prepared transactions in doubt (%d), which hold their locks until they are settled.", n.Name, n.InDoubt)
	finding.Topic = RecoveryTopic
	return []Finding{finding}
}

func lockFindings(o Overview) []Finding {
	waitedLong := func(s *Session) bool {
		return slices.ContainsFunc(s.Waits, func(w Wait) bool { return w.Seconds >= longWait.Seconds() })
	}
	switch roots := o.Locks.Blockers; {
	case slices.ContainsFunc(roots, func(s *Session) bool { return s.Deadlock }):
		return []Finding{{Level: Problem, Code: "deadlock", Message: "Sessions are in a deadlock across nodes, which no server will end.", Topic: LocksTopic}}
	case slices.ContainsFunc(roots, func(s *Session) bool { return slices.ContainsFunc(s.Blocked, waitedLong) }):
		return []Finding{{Level: Warning, Code: "lock_wait", Message: fmt.Sprintf("A session has waited for a lock for over %s.", longWait), Topic: LocksTopic}}
	}
	return nil
}

func capacityFindings(n Node) (findings []Finding) {
	if n.State != Up {
		return nil
	}
	if n.ReadOnly {
		findings = append(findings, findingf(Problem, "read_only", "%s has default_transaction_read_only = on, so writes fail there. "+
			"A managed service may set that when its disk is full.", n.Name))
	}
	if n.Prepared.Limit == 0 {
		findings = append(findings, findingf(Problem, "prepared_transactions", "%s has max_prepared_transactions = 0, so no job can commit there. Raise it and restart the server.", n.Name))
	}
	if n.Coordinator && n.WALLevel != "logical" {
		findings = append(findings, findingf(Warning, "wal_level", "%s has wal_level = %s, and distributing a table with rows needs logical. Set it and restart the server.", n.Name, n.WALLevel))
	}
	for _, limit := range []struct {
		Usage
		what string
	}{{n.Connections, "connections"}, {n.Prepared, "prepared transactions"}, {n.Slots, "replication slots"}} {
		if limit.Tight() {
			findings = append(findings, findingf(Warning, "shortage", "%s uses %d of its %d %s.", n.Name, limit.Used, limit.Limit, limit.what))
		}
	}
	return findings
}

func jobFindings(o Overview) (findings []Finding) {
	for _, job := range slices.Concat(o.Unfinished, o.failed) {
		var message string
		level, code := Warning, "job_waits"
		switch {
		case job.State == jobs.Failed:
			level, code, message = Problem, "job_failed", "failed: "+job.Error
		case job.Progress.Stuck:
			level, code, message = Problem, "job_stuck", "cannot finish its clean-up."
		case job.State == jobs.Waiting:
			message = "waits for you to cut over."
		case job.State == jobs.Paused:
			message = "is paused."
		case job.State == jobs.Running && len(job.Progress.Waits) > 0:
			message = "is held up by another session on " + job.Progress.Waits[0].Node + "."
		default:
			continue
		}
		findings = append(findings, Finding{Level: level, Code: code, Message: fmt.Sprintf("Job %d (%s) %s", job.ID, job.Title, message), Job: job.ID})
	}
	return findings
}
