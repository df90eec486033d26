package clustermap

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// claims is what the running jobs may change.
type claims struct {
	// Runs names those jobs.
	Runs []string
	// names holds the tables, without their schemas. everything says that a job changes the objects which all tables share.
	names      map[string]bool
	everything bool
}

func loadClaims(ctx context.Context, q *queries.Queries) (claims, error) {
	running, err := q.ListRunningClaims(ctx)
	c := claims{Runs: []string{}, names: map[string]bool{}}
	for _, job := range running {
		c.Runs = append(c.Runs, jobs.RunName(job.ID, job.Epoch))
		for _, claim := range job.ExclusiveClaims {
			if name, isTable := jobs.ClaimedTable(claim); isTable {
				c.names[name.Name] = true
			}
			c.everything = c.everything || claim == jobs.SharedObjectsClaim
		}
	}
	return c, err
}

// including returns the claims together with some earlier ones.
func (c claims) including(earlier claims) claims {
	c.names, c.everything = maps.Clone(c.names), c.everything || earlier.everything
	maps.Copy(c.names, earlier.names)
	return c
}

// onFamilies returns the claims with all partitions of each table, and the tables that it is a partition of.
func (c claims) onFamilies(catalog *Catalog) claims {
	roots := map[int32]bool{}
	for _, table := range catalog.tables {
		roots[table.root] = roots[table.root] || c.names[table.Name.Name]
	}
	c.names = maps.Clone(c.names)
	for _, table := range catalog.tables {
		if roots[table.root] {
			c.names[table.Name.Name] = true
		}
	}
	return c
}

// Claimed reports whether a running job may change one of the relations.
func (m *Map) Claimed(relations []sqltext.Name) bool {
	return m.everything || slices.ContainsFunc(relations, func(name sqltext.Name) bool { return m.names[name.Name] })
}

// Doubts reports whether the map may be wrong about the relations. They must then be locked, and their versions confirmed.
func (m *Map) Doubts(relations []sqltext.Name) bool {
	return m.Claimed(relations) || time.Until(m.trustedUntil) <= 0
}
