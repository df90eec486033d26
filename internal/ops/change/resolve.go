package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// relation is what a name in a statement means.
type relation struct {
	// name has a schema: the one it was found in, or else the one it would be created in.
	name sqltext.Name
	// table is the distributed or reference table that it is, or is an index of. It is zero for any other relation.
	table topology.Table
	index bool

	// oid and kind are those of a local relation that exists.
	oid  uint32
	kind string
	// indexed is a local index's table.
	indexed sqltext.Name
	// stale marks a router, or an index of one, that the script has dropped or renamed but that the rehearsal has left in place.
	stale bool
}

// managed reports whether workers have a part in the relation.
func (r relation) managed() bool { return r.table.ID != 0 }

// sharded reports whether the relation is, or belongs to, a router.
func (r relation) sharded() bool { return r.managed() && !r.table.Reference() }

func (r relation) exists() bool { return r.managed() || r.oid != 0 && !r.stale }

// resolve follows the search path as PostgreSQL does. It trusts the metadata and the templates rather than the routers, which a rehearsal
// does not change.
func (s *session) resolve(ctx context.Context, name sqltext.Name) (relation, error) {
	if known, ok := s.resolved[name]; ok {
		return known, nil
	}
	schemas, err := s.schemasFor(ctx, name)
	if err != nil {
		return relation{}, err
	}
	searched := append([]string{}, schemas...)
	for _, t := range s.tables {
		if slices.Contains(schemas, t.Name.Schema) {
			searched = appendNew(searched, ddl.TemplateSchema(t.SchemaID))
		}
	}
	rows, err := s.q.ListSameNamed(ctx, queries.ListSameNamedParams{Name: name.Name, Schemas: searched})
	if err != nil {
		return relation{}, err
	}
	found := relation{name: name}
	for _, schema := range slices.Backward(schemas) {
		// The loop runs backwards, so the earliest schema that has the name wins. If none has it, the first schema does.
		if r := s.findIn(sqltext.Name{Schema: schema, Name: name.Name}, rows); r.managed() || r.oid != 0 || !found.managed() && found.oid == 0 {
			found = r
		}
	}
	if name.Schema == "" && s.settings.temporary[name.Name] {
		found = relation{name: sqltext.Name{Schema: "pg_temp", Name: name.Name}}
	}
	if len(s.resolved) >= maxCachedNames {
		clear(s.resolved)
	}
	s.resolved[name] = found
	return found, nil
}

// schemasFor returns the schemas in which a name is looked up: its own, or else those of the search path.
func (s *session) schemasFor(ctx context.Context, name sqltext.Name) ([]string, error) {
	if name.Schema != "" {
		return []string{name.Schema}, nil
	}
	env, err := s.environment(ctx)
	if err != nil {
		return nil, err
	}
	return env.path, nil
}

func (s *session) findIn(name sqltext.Name, rows []queries.ListSameNamedRow) relation {
	if t, managed := s.tables.Find(name); managed {
		return relation{name: name, table: t}
	}
	found := relation{name: name}
	for _, row := range rows {
		if t, indexed := s.tableOf(sqltext.Name{Schema: row.Schema, Name: row.IndexedName}); indexed && t.Name.Schema == name.Schema {
			return relation{name: name, table: t, index: true}
		}
		if row.Schema == name.Schema {
			found.oid, found.kind, found.stale = row.OID, row.Kind, s.rehearsal && (s.routers[row.OID] || s.routers[row.IndexedOID])
			found.index, found.indexed = row.IndexedOID != 0, name.Sibling(row.IndexedName)
		}
	}
	return found
}

// tableOf returns the table that has the given template.
func (s *session) tableOf(template sqltext.Name) (topology.Table, bool) {
	for _, t := range s.tables {
		if t.Name.Name == template.Name && ddl.Template(t) == template {
			return t, true
		}
	}
	return topology.Table{}, false
}
