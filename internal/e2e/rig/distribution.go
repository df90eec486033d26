package rig

import (
	"net/url"
	"strings"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// StartStreaming starts a distribution and returns when it waits for the operator's cutover.
func (c *Cluster) StartStreaming(pairs ...string) int64 {
	id := c.Start("/distributions", append(pairs, "cutover", "manual")...)
	c.Await(id, jobs.Waiting)
	return id
}

// CutOver asks a waiting job for its cutover, and waits for it to succeed.
func (c *Cluster) CutOver(id int64) {
	c.Ask(id, jobs.CutOver)
	c.Await(id, jobs.Succeeded)
}

// MembersForm asks for four shards of members written "table/key", or "table" for a reference table.
func MembersForm(members ...string) url.Values {
	form := url.Values{"shards": {"4"}, "accept": {verdict.AcceptAll}}
	for _, member := range members {
		if table, key, sharded := strings.Cut(member, "/"); sharded {
			form.Add("table", table)
			form.Add("key", key)
		} else {
			form.Add("reference", table)
		}
	}
	return form
}
