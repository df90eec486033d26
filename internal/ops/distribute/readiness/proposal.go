package readiness

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// maxReferenceBytes is the size beyond which a copy on every worker is not proposed.
const maxReferenceBytes = 1 << 30

// Role says whether a proposal shards a table, copies it to every worker or leaves it alone.
type Role string

// The roles.
const (
	Sharded   Role = "sharded"
	Reference Role = "reference"
	// Local tables stay on the coordinator alone.
	Local Role = "local"
)

// Fate says whether a proposal keeps, widens or drops a foreign key.
type Fate string

// The fates.
const (
	Keep  Fate = "keep"
	Widen Fate = "widen"
	Drop  Fate = "drop"
)

// Proposal holds all tables that are related to a request's tables, by foreign keys or by having a column like their key.
type Proposal struct {
	Tables      []ProposedTable `json:"tables"`
	ForeignKeys []ProposedKey   `json:"foreign_keys"`
}

// ProposedTable is one table of a proposal.
type ProposedTable struct {
	Member
	Size
	Role Role `json:"role"`
	// Added says that the request lacks it in this role, and Done that it is a reference table already.
	Added bool `json:"added"`
	Done  bool `json:"done"`
	// Keeps holds the unique indexes for whose sake the tenants' own table is to be a reference table.
	Keeps []string `json:"keeps,omitempty"`
}

// ProposedKey is a foreign key between two of a proposal's tables, which From and To index.
type ProposedKey struct {
	Name string `json:"name"`
	From int    `json:"from"`
	To   int    `json:"to"`
	Fate Fate   `json:"fate"`
}

// Members returns the request that follows the proposal.
func (p Proposal) Members() []Member {
	var members []Member
	for _, t := range p.Tables {
		if t.Role != Local && !t.Done {
			members = append(members, t.Member)
		}
	}
	return members
}

// Adds reports whether the proposal goes beyond the request.
func (p Proposal) Adds() bool {
	return slices.ContainsFunc(p.Tables, func(t ProposedTable) bool { return t.Added })
}

// edge is a foreign key.
type edge = queries.ListAllForeignKeysRow

// proposer grows a proposal along foreign keys.
type proposer struct {
	*survey
	Proposal
	keyType shardkey.Type
	edges   []edge
	// position finds a table in Tables by its OID.
	position map[uint32]int
	// tenantColumns are the keys that refer to another table: any table with such a column belongs to the set.
	tenantColumns []string
	columns       map[uint32][]queries.ListColumnNamesRow
}

// propose shards every related table that has the key, makes reference tables of the others that those point at, and leaves the rest local.
func (s *survey) propose(ctx context.Context) error {
	sharded := s.sharded()
	if len(sharded) == 0 || slices.ContainsFunc(sharded, func(m *member) bool { return m.keyType != sharded[0].keyType || m.keyType == "" }) {
		return nil
	}
	p := &proposer{survey: s, keyType: sharded[0].keyType, position: map[uint32]int{}, columns: map[uint32][]queries.ListColumnNamesRow{}}
	var err error
	if p.edges, err = s.conn.Q.ListAllForeignKeys(ctx); err != nil {
		return err
	}
	for _, m := range s.members {
		if err := p.add(ctx, m.root().OID, m.Key, Reference); err != nil {
			return err
		}
	}
	for size := 0; size != len(p.Tables); {
		size = len(p.Tables)
		if err := p.addByForeignKey(ctx); err != nil {
			return err
		}
		if err := p.addByTenantColumn(ctx); err != nil {
			return err
		}
	}
	if err := p.keepTenantsWhole(ctx); err != nil {
		return err
	}
	if err := p.addUnsharded(ctx); err != nil {
		return err
	}
	if len(p.ForeignKeys) > 0 || p.Adds() {
		s.report.Proposal = &p.Proposal
	}
	return nil
}

// addByForeignKey adds the tables that have the key and are tied to a sharded table by a foreign key.
func (p *proposer) addByForeignKey(ctx context.Context) error {
	for _, e := range p.edges {
		fromKey, toKey := p.keyOf(e.FromOID), p.keyOf(e.ToOID)
		var oid uint32
		var wanted []string
		switch {
		case fromKey != "" && !p.has(e.ToOID):
			oid, wanted = e.ToOID, slices.Concat(paired(e.Columns, e.ReferencedColumns, fromKey), p.tenantColumns)
		case toKey != "" && !p.has(e.FromOID):
			oid, wanted = e.FromOID, slices.Concat(p.tenantColumns, paired(e.ReferencedColumns, e.Columns, toKey))
		default:
			continue
		}
		key, err := p.firstKeyColumn(ctx, oid, wanted)
		if err == nil && key != "" && len(p.Tables) < MaxMembers {
			err = p.add(ctx, oid, key, Sharded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addByTenantColumn adds the tables that have one of tenantColumns, even if no foreign key ties them to the others.
func (p *proposer) addByTenantColumn(ctx context.Context) error {
	oids, err := p.conn.Q.ListTablesWithColumns(ctx, p.tenantColumns)
	if err != nil {
		return err
	}
	for _, oid := range oids {
		if len(p.Tables) >= MaxMembers {
			break
		}
		key, err := p.firstKeyColumn(ctx, oid, p.tenantColumns)
		if err == nil && key != "" {
			err = p.add(ctx, oid, key, Sharded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepTenantsWhole makes a reference table of the tenants' own if it has a unique key, such as a slug, that shards could not enforce.
func (p *proposer) keepTenantsWhole(ctx context.Context) error {
	for oid, i := range p.position {
		t := &p.Tables[i]
		isReferenced := slices.ContainsFunc(p.edges, func(e edge) bool {
			return e.ToOID == oid && e.FromOID != oid && p.keyOf(e.FromOID) != "" && slices.Equal(e.ReferencedColumns, []string{t.Key})
		})
		if t.Role != Sharded || t.Bytes > maxReferenceBytes || !isReferenced {
			continue
		}
		def, err := catalog.Read(ctx, p.conn.Q, oid)
		if err != nil {
			return err
		}
		for _, index := range def.Indexes {
			if def.Kind == catalog.Ordinary && isTenantTable(def, t.Key) && index.Valid && rules.LacksKey(def, index, t.Key) && !rules.HasGeneratedID(def, index.Columns) {
				t.Keeps = append(t.Keeps, index.Name)
			}
		}
	}
	for i := range p.Tables {
		if t := &p.Tables[i]; len(t.Keeps) > 0 {
			t.Role, t.Key, t.Added = Reference, "", true
		}
	}
	return nil
}

// addUnsharded adds the other tables that a foreign key ties to a sharded table, and decides what becomes of each such foreign key.
func (p *proposer) addUnsharded(ctx context.Context) error {
	touching := slices.DeleteFunc(p.edges, func(e edge) bool { return p.keyOf(e.FromOID) == "" && p.keyOf(e.ToOID) == "" })
	for _, e := range touching {
		if err := p.add(ctx, e.ToOID, "", Reference); err != nil {
			return err
		}
	}
	for _, e := range touching {
		if err := p.add(ctx, e.FromOID, "", Local); err != nil {
			return err
		}
		p.ForeignKeys = append(p.ForeignKeys, ProposedKey{Name: e.Name, From: p.position[e.FromOID], To: p.position[e.ToOID], Fate: p.fate(e)})
	}
	return nil
}

func (p *proposer) fate(e edge) Fate {
	from, to := p.Tables[p.position[e.FromOID]], p.Tables[p.position[e.ToOID]]
	switch {
	case from.Role != Sharded || to.Role == Local:
		return Drop
	case to.Role == Reference || slices.Contains(paired(e.Columns, e.ReferencedColumns, from.Key), to.Key):
		return Keep
	case !slices.Contains(e.Columns, from.Key) && !slices.Contains(e.ReferencedColumns, to.Key):
		return Widen
	}
	return Drop
}

// add puts a table into the proposal, unless it is there. Without a key it gets the wanted role, if that suits it.
func (p *proposer) add(ctx context.Context, oid uint32, key string, wanted Role) error {
	if p.has(oid) {
		return nil
	}
	relation, err := p.conn.Q.NameRelation(ctx, oid)
	if err != nil {
		return err
	}
	t := ProposedTable{Member: Member{Name: sqltext.Name{Schema: relation.Schema, Name: relation.Name}, Key: key}, Role: wanted}
	if t.Size, err = p.measure(ctx, oid); err != nil {
		return err
	}
	asked := p.memberOf(t.Name) != nil
	switch known, isKnown := p.known.Find(t.Name); {
	case isKnown && known.Reference():
		t.Role, t.Key, t.Done = Reference, "", true
	case key != "":
		t.Role = Sharded
	case !asked && (relation.Kind != catalog.Ordinary || t.Bytes > maxReferenceBytes):
		t.Role = Local
	}
	t.Added = !asked && !t.Done && t.Role != Local
	p.position[oid], p.Tables = len(p.Tables), append(p.Tables, t)
	if t.Role == Sharded && !slices.Contains(p.tenantColumns, key) && p.isTenantColumn(oid, key) {
		p.tenantColumns = append(p.tenantColumns, key)
	}
	return nil
}

// isTenantColumn tells a key such as tenant_id from a table's own id, whose name other tables use for something else.
func (p *proposer) isTenantColumn(oid uint32, key string) bool {
	return key != "id" && !slices.ContainsFunc(p.edges, func(e edge) bool {
		return e.ToOID == oid && slices.Equal(e.ReferencedColumns, []string{key}) && e.Columns[0] != key
	})
}

func (p *proposer) has(oid uint32) bool {
	_, found := p.position[oid]
	return found
}

// keyOf returns the key of a table that is to be sharded, or "".
func (p *proposer) keyOf(oid uint32) string {
	if !p.has(oid) {
		return ""
	}
	return p.Tables[p.position[oid]].Key
}

// firstKeyColumn returns the first of the names that is a column of the table with the key's type, or "".
func (p *proposer) firstKeyColumn(ctx context.Context, oid uint32, names []string) (_ string, err error) {
	if _, read := p.columns[oid]; !read {
		if p.columns[oid], err = p.conn.Q.ListColumnNames(ctx, oid); err != nil {
			return "", err
		}
	}
	for _, name := range names {
		for _, column := range p.columns[oid] {
			if keyType, _ := shardkey.TypeOf(column.TypeOID); column.Name == name && keyType == p.keyType {
				return name, nil
			}
		}
	}
	return "", nil
}

// paired returns the column that a foreign key matches with one on its other side, if any.
func paired(these, those []string, column string) []string {
	if i := slices.Index(these, column); i >= 0 {
		return those[i : i+1]
	}
	return nil
}
