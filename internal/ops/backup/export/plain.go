package export

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

// The kinds of entry that are told apart.
const (
	table       = "TABLE"
	constraint  = "CONSTRAINT"
	check       = "CHECK CONSTRAINT"
	index       = "INDEX"
	indexAttach = "INDEX ATTACH"
	foreignKey  = "FK CONSTRAINT"
)

const partitionBy = "\nPARTITION BY "

// partKinds are what a template has in the place of a router, in pg_dump's order. It sorts the kinds in one list together.
var partKinds = [][]string{{constraint, check}, {index}, {indexAttach}, {foreignKey}}

// afterRows are the kinds with which pg_dump begins what comes after the rows.
var afterRows = []string{
	constraint, check, index, indexAttach, foreignKey, "STATISTICS", "RULE", "TRIGGER", "POLICY", "ROW SECURITY", "PUBLICATION", "SUBSCRIPTION",
	"EVENT TRIGGER", "MATERIALIZED VIEW DATA", "ACL", "DEFAULT ACL",
}

func rankOf(kind string) int {
	return slices.IndexFunc(partKinds, func(kinds []string) bool { return slices.Contains(kinds, kind) })
}

func isProperty(e entry) bool {
	return e.kind == "COMMENT" || e.kind == "ACL" || e.kind == "SECURITY LABEL"
}

// part is a constraint or an index.
type part struct {
	table uint32
	name  string
}

// plainSchema turns a dump of the coordinator, with its templates, into one of a database that was never distributed. A router keeps its
// place, its columns and all that depends on it. Its storage, constraints and indexes come from its template.
type plainSchema struct {
	sharded ddl.Family
	parts   map[address]part
	// own holds Shardhelm's objects outside its schemas, and ownPrefix starts the names of its publications.
	own       map[address]bool
	ownPrefix string
	// ownsWrapper says that the application has no use for postgres_fdw.
	ownsWrapper bool
	// quotedSchemas holds how pg_dump writes each of the application's schemas, by the name of its templates' schema.
	quotedSchemas    map[string]string
	formerIdentities []queries.ListChangedIdentitiesRow
}

// unit is an entry with the comments on it.
type unit []entry

func (s plainSchema) convert(entries []entry) []entry {
	tables := map[uint32]entry{}
	var units []unit
	for _, e := range entries {
		if e.kind == table {
			tables[e.oid] = e
		}
		if last := len(units) - 1; last >= 0 && e.kind != "ACL" && isProperty(e) && e.about == units[last][0].id {
			units[last] = append(units[last], e)
		} else {
			units = append(units, unit{e})
		}
	}
	// The parts of each rank are gathered where the first of them stands.
	var kept []unit
	gathered, dropped := make([][]unit, len(partKinds)), map[int]bool{}
	for _, u := range units {
		rank := rankOf(u[0].kind)
		if rank >= 0 && gathered[rank] == nil {
			kept, gathered[rank] = append(kept, u), []unit{}
		}
		switch converted := s.convertUnit(u, tables, dropped); {
		case converted == nil:
			dropped[u[0].id] = true
		case rank >= 0:
			gathered[rank] = append(gathered[rank], converted)
		default:
			kept = append(kept, converted)
		}
	}
	var plain []entry
	for _, u := range kept {
		if rank := rankOf(u[0].kind); rank >= 0 {
			u = slices.Concat(s.sorted(gathered[rank])...)
		}
		plain = append(plain, u...)
	}
	return plain
}

// convertUnit returns nil for what the plain database does not have.
func (s plainSchema) convertUnit(u unit, tables map[uint32]entry, dropped map[int]bool) unit {
	e := u[0]
	if m, found := s.memberOf(e); found {
		switch inTemplate := ddl.IsHiddenSchema(e.schema); {
		case e.kind == table && !inTemplate:
			e.sql = withStatement(e.sql, s.inOwnSchema(replicaIdentity.FindString(tables[m.Def.OID].sql)))
			return append(unit{plainTable(e, tables[m.Def.OID], m)}, u[1:]...)
		case e.kind != table && inTemplate:
			return s.fromTemplate(u, tables[m.Router])
		}
		return nil
	}
	if s.isOwn(e) || isProperty(e) && dropped[e.about] {
		return nil
	}
	if e.kind == "ACL" {
		if e.sql = linkGrant.ReplaceAllString(e.sql, ""); strings.TrimSpace(e.sql) == "" {
			return nil
		}
		return unit{e}
	}
	return append(unit{s.withFormerIdentity(e)}, u[1:]...)
}

// linkGrant matches what routing workers are granted while a table is being distributed.
var linkGrant = regexp.MustCompile(`(?m)^GRANT .* TO ` + topology.LinkRolePrefix + `\w+;\n`)

func (s plainSchema) isOwn(e entry) bool {
	switch e.kind {
	case "SCHEMA":
		return ddl.IsHiddenSchema(e.name)
	case "USER MAPPING":
		_, server, _ := strings.Cut(e.name, " SERVER ")
		_, isLink := topology.ParseLinkServer(server)
		return isLink
	case "PUBLICATION", "PUBLICATION TABLE":
		return strings.HasPrefix(e.name, s.ownPrefix)
	case "ACL":
		// The wrapper is a part of its extension, and has no entry.
		if e.name == "FOREIGN DATA WRAPPER postgres_fdw" {
			return s.ownsWrapper
		}
	}
	return ddl.IsHiddenSchema(e.schema) || e.oid != 0 && s.own[e.address]
}

// memberOf returns the distributed table whose router or template an entry is, or is a constraint or an index of.
func (s plainSchema) memberOf(e entry) (ddl.Member, bool) {
	i := slices.IndexFunc(s.sharded, func(m ddl.Member) bool {
		switch e.kind {
		case indexAttach:
			return (e.schema == m.Name.Schema || e.schema == m.Def.Name.Schema) && slices.ContainsFunc(m.Def.Indexes, func(i catalog.Index) bool { return i.Name == e.name })
		case table:
			return e.oid == m.Router || e.oid == m.Def.OID
		}
		return rankOf(e.kind) >= 0 && (s.parts[e.address].table == m.Router || s.parts[e.address].table == m.Def.OID)
	})
	if i < 0 {
		return ddl.Member{}, false
	}
	return s.sharded[i], true
}

var (
	hashPartitioning = regexp.MustCompile(`(?s)` + partitionBy + `HASH \((?:"(?:[^"]|"")*"|[^"])*?\);\n`)
	storageOptions   = regexp.MustCompile(`\n\)(\nWITH \(.*\));\n`)
)

func plainTable(router, template entry, m ddl.Member) entry {
	router.tablespace, router.accessMethod, router.headerEnd = template.tablespace, template.accessMethod, template.headerEnd
	if !m.Partitioned {
		end := ";\n"
		if options := storageOptions.FindStringSubmatch(template.sql); options != nil {
			end = options[1] + end
		}
		router.sql = hashPartitioning.ReplaceAllLiteralString(router.sql, end)
	}
	// A router cannot have these.
	for _, c := range m.Def.Constraints {
		if c.Kind == catalog.Check && c.NoInherit && c.Valid {
			router.sql = fmt.Sprintf("%s%s;\n\n", router.sql, ddl.Table.Alter(m.Name, ddl.AddConstraint(c)))
		}
	}
	return router
}

var templateSchema = regexp.MustCompile(`\bshardhelm_template_\d+\b`)

func (s plainSchema) inOwnSchema(sql string) string {
	return templateSchema.ReplaceAllStringFunc(sql, func(schema string) string { return cmp.Or(s.quotedSchemas[schema], schema) })
}

func (s plainSchema) fromTemplate(u unit, router entry) unit {
	u = slices.Clone(u)
	for i := range u {
		u[i].schema, u[i].owner = router.schema, router.owner
		u[i].sql = s.inOwnSchema(u[i].sql)
	}
	u[0].fromTemplate = true
	return u
}

// sorted merges the templates' parts with the others as pg_dump would order them: by schema and name, except that what another part needs
// stands just before that one.
func (s plainSchema) sorted(units []unit) []unit {
	type list struct {
		schema       string
		fromTemplate bool
	}
	least, place := map[list]string{}, map[int]string{}
	for _, u := range slices.Backward(units) {
		e := u[0]
		name, in := cmp.Or(s.parts[e.address].name, e.name), list{e.schema, e.fromTemplate}
		least[in] = min(name, cmp.Or(least[in], name))
		place[e.id] = least[in]
	}
	slices.SortStableFunc(units, func(a, b unit) int {
		return cmp.Or(cmp.Compare(a[0].schema, b[0].schema), cmp.Compare(place[a[0].id], place[b[0].id]))
	})
	return units
}
