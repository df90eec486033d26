package direct

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// firstOwnOID is the lowest OID that may stand for another type on another node.
	firstOwnOID = 10_000
	// plansBytes bounds all plans together. Each counts as its shape does.
	plansBytes = 4 << 20
)

// Context is what a statement's meaning takes from the client's session.
type Context struct {
	// Key is equal for all sessions with the same role, names and settings.
	Key unique.Handle[string]
	// Path holds the schemas that the session searches, without its temporary one.
	Path        []string
	Environment *pool.Environment
}

// Description is what the coordinator has said of a statement, on the client's session.
type Description struct {
	Parameters []uint32
	// Columns is nil if the statement gives no rows.
	Columns []pgproto3.FieldDescription
	// Relations holds what each of the request's Relations is.
	Relations []clustermap.Relation
}

// Plan says how the statements of one shape run, in one context and for as long as the catalog stays the same.
type Plan struct {
	PlanKey
	Catalog *clustermap.Catalog
	Description
	// Reason says why they are routed. If it is empty, each is direct whose own keys lie on one shard.
	Reason string

	*script.Direct
	// ValueFormats holds the format in which each of its Values is taken from the coordinator.
	ValueFormats []int16

	tables []*clustermap.Table
	// group is one of its distributed tables.
	group *clustermap.Table
	// types holds those of the parameters and then of the values. workerTypes has 0 for those that are cast to by name.
	types, workerTypes []uint32
	fixed              []string
	// serial sets the plan's SQL apart from every other's, which a worker may have prepared under other settings.
	serial uint64
}

var plansMade atomic.Uint64

type names struct {
	clustermap.Scope
	tables map[sqltext.Name]*clustermap.Table
}

func (n names) Table(relation sqltext.Name) *script.ShardedTable {
	if table := n.tables[relation]; table != nil {
		return &table.ShardedTable
	}
	return nil
}

// NewPlan proves what it can of a statement. If the plan then has Values, TakeValues must follow.
func NewPlan(key PlanKey, catalog *clustermap.Catalog, context *Context, sql string, literals []script.Literal, described Description) *Plan {
	p := &Plan{PlanKey: key, Catalog: catalog, Description: described, serial: plansMade.Add(1)}
	known := names{clustermap.Scope{Catalog: catalog, Path: context.Path}, map[sqltext.Name]*clustermap.Table{}}
	written := key.Shape.Outline.Relations
	for i, name := range written {
		known.tables[name] = catalog.Table(described.Relations[i])
	}
	proof, err := script.ProveDirect(sql, literals, known)
	if notDirect, rejected := errors.AsType[*script.NotDirectError](err); rejected {
		p.Reason = notDirect.Reason
		return p
	}
	p.Direct = proof
	for _, name := range proof.Names {
		if p.tables = append(p.tables, known.tables[name]); known.tables[name].Group != 0 {
			p.group = known.tables[name]
		}
	}
	for _, need := range proof.Needs {
		if name := proof.Names[need.Table]; !slices.Contains(described.Relations[slices.Index(written, name)].Privileges, need.Verb) {
			p.route("The role lacks %s on the whole of %s, so the coordinator checks its privileges.", need.Verb, name)
		}
	}
	for _, index := range proof.Fixed {
		p.fixed = append(p.fixed, strings.Clone(literals[index].Text))
	}
	p.checkKeys()
	p.addTypes(described.Parameters)
	return p
}

func (p *Plan) route(format string, args ...any) {
	p.Reason = cmp.Or(p.Reason, fmt.Sprintf(format, args...))
}

func (p *Plan) checkKeys() {
	for _, table := range p.tables {
		if table.Group != 0 && table.KeyType == "" && p.Inserts {
			p.route("The key of %s is rounded as it is stored.", table.Name)
		}
	}
	// A sequence's value is lost if the rows then turn out to lie on several shards.
	isValue := func(key script.Operand) bool { return key.Kind == script.ValuePiece }
	if p.Inserts && slices.ContainsFunc(p.Keys, isValue) && slices.ContainsFunc(p.Keys, func(key script.Operand) bool { return key != p.Keys[0] }) {
		p.route("It inserts several rows whose keys the coordinator evaluates. Insert them one by one.")
	}
}

func (p *Plan) addTypes(types []uint32) {
	for _, oid := range types {
		if _, shared := p.Catalog.Type(oid); !shared {
			p.route("A parameter or a value has a type that the workers lack.")
		}
		if p.types = append(p.types, oid); oid >= firstOwnOID {
			oid = 0
		}
		p.workerTypes = append(p.workerTypes, oid)
	}
}

// TakeValues notes the columns of the query for the plan's Values.
func (p *Plan) TakeValues(columns []pgproto3.FieldDescription) {
	for _, column := range columns {
		format := int16(pgtype.TextFormatCode)
		if p.isPortable(column.DataTypeOID) {
			format = pgtype.BinaryFormatCode
		}
		p.ValueFormats = append(p.ValueFormats, format)
		p.addTypes([]uint32{column.DataTypeOID})
	}
}

func (p *Plan) isPortable(oid uint32) bool {
	found, _ := p.Catalog.Type(oid)
	return found.Portable
}

// PlanKey tells plans apart.
type PlanKey struct {
	Shape   *Shape
	Context unique.Handle[string]
	// Types holds those that the client has given its parameters.
	Types string
}

// Plans holds the plans that have been made from the latest catalog. When it is full, it starts again with none.
type Plans struct {
	mu      sync.RWMutex
	catalog *clustermap.Catalog
	byKey   map[PlanKey]*Plan
	bytes   int
}

// Find returns nil if there is no such plan.
func (all *Plans) Find(key PlanKey, catalog *clustermap.Catalog) *Plan {
	all.mu.RLock()
	defer all.mu.RUnlock()
	if all.catalog != catalog {
		return nil
	}
	return all.byKey[key]
}

// Add lets other sessions use a plan.
func (all *Plans) Add(p *Plan) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.catalog != p.Catalog || all.bytes > plansBytes {
		all.catalog, all.byKey, all.bytes = p.Catalog, map[PlanKey]*Plan{}, 0
	}
	all.byKey[p.PlanKey], all.bytes = p, all.bytes+len(p.Shape.text)+entryBytes*(1+len(p.Columns)/4)
}
