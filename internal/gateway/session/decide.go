package session

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// longestDirect bounds the text of a statement that may go direct.
const longestDirect = 1 << 20

// needsShard reports whether a router might refuse a statement that a shard can run.
func needsShard(r *script.Request) bool { return r.Merges || len(r.Suspects) > 0 }

// whyAlwaysRouted returns why a statement is routed whatever its session and its values, or "".
func (s *Session) whyAlwaysRouted(p *prepared) string {
	switch r, m := p.outline(), s.server.Maps.Current(); {
	case s.server.RoutesAll:
		return "Its gateway runs with --route-all."
	case p.shape == nil:
		return "It is too long, spelt in a rare way, or made by PREPARE or within a function."
	case !r.IsQuery:
		return "Only SELECT, INSERT, UPDATE, DELETE and MERGE go direct."
	// A table may have been distributed since the map was read.
	case m.MayBeDistributed(r.Relations), needsShard(r) && m.Doubts(r.Relations):
		return ""
	}
	return "It names no distributed table. Views and functions are not looked into."
}

// Unguarded returns the relations of a direct statement that has been decided without a lock on the coordinator,
// and has not ended yet. It may be called from any goroutine.
func (s *Session) Unguarded() []sqltext.Name {
	if r := s.unguarded.Load(); r != nil {
		return r.Relations
	}
	return nil
}

// decide returns a statement's plan, or else why it is routed. The plan holds until the session's unguarded is cleared.
func (s *Session) decide(p *prepared) (plan *direct.Plan, reason string, err error) {
	r := p.outline()
	// Routing is always right, so an older reason for it is good enough unless the statement would then be refused.
	if m := s.server.Maps.Current(); !s.direct.fresh() && !needsShard(r) && time.Since(s.direct.keyAt) < settingsLast {
		if known := s.server.Plans.Find(p.planKey(&s.direct.Context), m.Catalog); known != nil && known.Reason != "" {
			return nil, known.Reason, nil
		}
	}
	if err := s.refreshDirectSettings(); err != nil || s.direct.reason != "" {
		return nil, s.direct.reason, err
	}
	if !s.changedCatalog && !s.server.Maps.Current().ReadSince(s.catalogChangedAt) && s.server.Maps.Reload(s.ctx) != nil {
		return nil, "The gateway could not read its map after the session's DDL.", nil //nolint:nilerr // the coordinator can do without the map
	}
	// This comes before the map is looked at. So a gateway that has stored a claim either finds the statement, or the statement finds the claim.
	s.unguarded.Store(r)
	m := s.server.Maps.Current()
	if s.changedCatalog || m.Doubts(r.Relations) {
		s.unguarded.Store(nil)
		plan, reason, err = s.planCarefully(p, m)
	} else if plan, err = s.knownPlan(p, m); plan == nil && err == nil {
		plan, reason, err = s.planCarefully(p, m)
	}
	if plan != nil && plan.Reason != "" {
		return nil, plan.Reason, nil
	}
	return plan, reason, err
}

// knownPlan returns nil if no session has made the statement's plan from the map's catalog.
func (s *Session) knownPlan(p *prepared, m *clustermap.Map) (*direct.Plan, error) {
	if p.plan != nil && p.plan.Catalog == m.Catalog && p.plan.Context == s.direct.Key {
		return p.plan, nil
	}
	// The coordinator keeps the types that it first gave the parameters, and raises an error if those of the columns have changed.
	if p.onCoordinator {
		described := s.send(wire.Describe, &pgproto3.Describe{ObjectType: wire.OfStatement, Name: p.name})
		if err := s.drain(); err != nil {
			return nil, err
		}
		p.types = described.parameterTypes
	}
	p.plan = s.server.Plans.Find(p.planKey(&s.direct.Context), m.Catalog)
	return p.plan, nil
}

// planCarefully locks the statement's relations on the coordinator, and believes the map only if it has them as they are now.
func (s *Session) planCarefully(p *prepared, m *clustermap.Map) (plan *direct.Plan, reason string, err error) {
	described, err := s.inspect(p)
	if err != nil {
		return nil, "", err
	}
	// The map cannot show what the session's own transaction has changed.
	if !m.Confirms(described.Relations) && !s.changedCatalog && s.server.Maps.Reload(s.ctx) == nil {
		m = s.server.Maps.Current()
	}
	if !m.Confirms(described.Relations) {
		return nil, "One of its tables was being changed.", nil
	}
	same := func(a, b clustermap.Relation) bool { return a.OID == b.OID && slices.Equal(a.Privileges, b.Privileges) }
	if plan, err = s.knownPlan(p, m); err != nil || plan != nil && slices.EqualFunc(plan.Relations, described.Relations, same) {
		return plan, "", err
	}
	plan = direct.NewPlan(p.planKey(&s.direct.Context), m.Catalog, &s.direct.Context, p.sql, p.literals, described)
	if plan.Reason == "" && plan.Values != nil {
		values := s.describeOwn(plan.ValuesSQL(p.literals), plan.Parameters, hideOwnContext)
		if err := s.drain(); err != nil {
			return nil, "", err
		}
		plan.TakeValues(values.columns)
	}
	if plan.Reason == "" {
		plan.Try(s.ctx, s.server.Cluster, m.Nodes, s.direct.Environment, p.literals)
	}
	if !s.changedCatalog {
		s.server.Plans.Add(plan)
		p.plan = plan
	}
	return plan, "", nil
}

// inspect has the coordinator check a statement, lock its relations and say what they are.
func (s *Session) inspect(p *prepared) (d direct.Description, err error) {
	if p.onCoordinator && p.plan == nil {
		if _, err := s.knownPlan(p, s.server.Maps.Current()); err != nil {
			return d, err
		}
	}
	described := s.describeOwn(p.sql, p.types, placeError(p.outline()))
	names := make([]string, len(p.shape.Outline.Relations))
	for i, name := range p.shape.Outline.Relations {
		names[i] = "pg_catalog.to_regclass(" + sqltext.Literal(name.String()) + ")"
	}
	answer := s.call("SELECT shardhelm_gateway.inspect(ARRAY["+strings.Join(names, ", ")+"])", arguments{})
	if err := s.drain(); err != nil {
		return d, err
	}
	d.Parameters, d.Columns = described.parameterTypes, described.columns
	if err = scanJSON(s, answer, 0, &d.Relations); err == nil && s.settings.repeatable && !s.changedCatalog {
		err = s.readVersionsAfresh(d.Relations)
	}
	return d, err
}

// readVersionsAfresh asks on a connection of the gateway's own, since the client's snapshot may be older than a job's commit.
func (s *Session) readVersionsAfresh(relations []clustermap.Relation) error {
	oids := make([]uint32, len(relations))
	for i, relation := range relations {
		oids[i] = relation.OID
	}
	answer, err := s.server.Cluster.Queries.InspectRelations(s.ctx, oids)
	if err != nil {
		return s.refuse(s.lostCoordinator(err))
	}
	var present []clustermap.Relation
	err = json.Unmarshal(answer, &present)
	for i := range present {
		relations[i].Version = present[i].Version
	}
	return err
}
