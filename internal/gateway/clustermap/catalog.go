package clustermap

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// sameOnWorkers lists PostgreSQL's own functions that are not immutable, and yet may run on a worker as the link's role. They
// read no table, and depend on no setting other than those which the gateway sends along: the time zone, the formats of dates
// and intervals, and the text search configuration.
var sameOnWorkers = strings.Fields(`
	age date date_add date_part date_subtract date_trunc extract make_timestamptz overlaps time timestamp timestamptz timetz timezone
	to_char to_date to_number to_timestamp
	array_to_string concat concat_ws convert convert_from convert_to format length numeric quote_literal quote_nullable
	array_to_json json_build_array json_build_object jsonb_build_array jsonb_build_object row_to_json to_json to_jsonb
	phraseto_tsquery plainto_tsquery to_tsquery to_tsvector websearch_to_tsquery
	json_agg json_object_agg jsonb_agg jsonb_object_agg generate_series ts_headline
	clock_timestamp gen_random_uuid random uuidv4 uuidv7`)

// leaveTablesAlone lists PostgreSQL's own volatile functions that neither use a table, nor wait for a session, nor change a setting.
var leaveTablesAlone = strings.Fields(`clock_timestamp currval gen_random_uuid lastval nextval pg_sleep random timeofday uuidv4 uuidv7`)

// ofTransaction lists PostgreSQL's own stable functions whose answer is right only if the coordinator's transaction lasts as long as the client's.
var ofTransaction = strings.Fields(`pg_current_xact_id pg_current_xact_id_if_assigned pg_current_snapshot txid_current txid_current_if_assigned txid_current_snapshot`)

// Catalog judges statements by the names that they use. Where a name could mean several things, the judgement holds for all.
type Catalog struct {
	// Encoding is the database's, which every node shares.
	Encoding string

	version   string
	functions map[string][]queries.ListFunctionTraitsRow
	// ownOperators holds the application's own operators, which no worker has.
	ownOperators map[sqltext.Name]bool
	sharedTypes  map[sqltext.Name]bool
	typesByOID   map[uint32]SharedType
	// tables holds the sharded tables by their OIDs on the coordinator. shardedNames is true for the names of distributed ones.
	tables       map[uint32]*Table
	shardedNames map[string]bool
	// plainRelations can be read without a side effect. Functions or views may lock rows of those in lockedByCode FOR UPDATE.
	plainRelations, lockedByCode map[string]bool
}

// SharedType is a type that means the same on every worker.
type SharedType struct {
	Name sqltext.Name
	// Portable says that its binary form does too.
	Portable bool
}

// loadCatalog returns the former catalog if nothing has changed.
func loadCatalog(ctx context.Context, from *cluster.Cluster, former *Catalog) (c *Catalog, err error) {
	state, err := from.Queries.GetCatalogVersion(ctx)
	if err != nil || state.Version == former.version {
		return former, err
	}
	err = from.Transact(ctx, func(tx pgx.Tx) error {
		// Defaults are read as text, which must mean the same under every client's settings.
		if _, err := tx.Exec(ctx, "SET LOCAL search_path = pg_catalog; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres"); err != nil {
			return err
		}
		c, err = readCatalog(ctx, queries.New(tx), state)
		return err
	})
	return c, err
}

func readCatalog(ctx context.Context, q *queries.Queries, state queries.GetCatalogVersionRow) (*Catalog, error) {
	c := &Catalog{
		Encoding: state.Encoding, version: state.Version, functions: map[string][]queries.ListFunctionTraitsRow{},
		ownOperators: map[sqltext.Name]bool{}, sharedTypes: map[sqltext.Name]bool{}, typesByOID: map[uint32]SharedType{},
	}
	if err := c.loadTables(ctx, q); err != nil {
		return nil, err
	}
	functions, err := q.ListFunctionTraits(ctx)
	if err != nil {
		return nil, err
	}
	for _, function := range functions {
		c.functions[function.Name] = append(c.functions[function.Name], function)
	}
	operators, err := q.ListApplicationOperators(ctx)
	if err != nil {
		return nil, err
	}
	for _, operator := range operators {
		c.ownOperators[sqltext.Name(operator)] = true
	}
	types, err := q.ListSharedTypes(ctx)
	if err != nil {
		return nil, err
	}
	for _, row := range types {
		name := sqltext.Name{Schema: row.Schema, Name: row.Name}
		c.sharedTypes[name], c.typesByOID[row.OID] = true, SharedType{Name: name, Portable: row.Portable}
	}
	if c.plainRelations, err = setOf(q.ListPlainRelations(ctx)); err != nil {
		return nil, err
	}
	c.lockedByCode, err = setOf(q.ListTablesLockedByCode(ctx))
	return c, err
}

func setOf(names []string, err error) (map[string]bool, error) {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set, err
}

// DoesOnlyWhatItSays reports whether none of a statement's functions and views can write, lock or change a setting.
func (c *Catalog) DoesOnlyWhatItSays(r *script.Request) bool {
	for _, name := range r.Functions {
		overloads := c.functions[name]
		if len(overloads) == 0 || slices.ContainsFunc(overloads, func(f queries.ListFunctionTraitsRow) bool {
			return f.Volatile && (f.Schema != "pg_catalog" || !slices.Contains(leaveTablesAlone, name))
		}) {
			return false
		}
	}
	return !slices.ContainsFunc(r.Relations, func(name sqltext.Name) bool { return !c.plainRelations[name.Name] })
}

// CallsApplicationCode reports whether a statement may call a function that is not PostgreSQL's. Even a stable one can change a setting.
func (c *Catalog) CallsApplicationCode(r *script.Request) bool {
	return slices.ContainsFunc(r.Functions, func(name string) bool {
		return slices.ContainsFunc(c.functions[name], func(f queries.ListFunctionTraitsRow) bool { return f.Schema != "pg_catalog" })
	})
}

// Type returns the type that has an OID on the coordinator, if the workers have it.
func (c *Catalog) Type(oid uint32) (found SharedType, shared bool) {
	found, shared = c.typesByOID[oid]
	return found, shared
}

// IsFunction reports whether any schema has a function of that name.
func (c *Catalog) IsFunction(name string) bool { return c.functions[name] != nil }

// LockOn returns the strength of the row locks that a statement takes on a table, or "" if it may take several.
// postgres_fdw sends FOR UPDATE for the rows of an UPDATE too, and a link's SQL does not show which it is.
func (c *Catalog) LockOn(r *script.Request, table string) script.LockStrength {
	plain := c.DoesOnlyWhatItSays(r) && r.Kind != script.ProcedureRequest
	switch unknown := slices.ContainsFunc(r.Functions, func(name string) bool { return c.functions[name] == nil }); {
	case r.MayLockForUpdate, unknown, r.QuotesForUpdate && !plain && !slices.Contains(r.Updated, table), r.Deletes && !slices.Contains(r.Updated, table):
		return ""
	case plain && len(r.Locks) == 1 && len(r.Updated) == 0:
		return r.Locks[0]
	case plain && slices.Contains(r.Updated, table), !c.lockedByCode[table]:
		return script.ForNoKeyUpdate
	}
	return ""
}

// Scope is the catalog as a session with some search path sees it.
type Scope struct {
	*Catalog
	// Path holds every schema that the session searches, pg_catalog included.
	Path []string
}

// candidates returns all that a name may stand for.
func (s Scope) candidates(name sqltext.Name) []sqltext.Name {
	if name.Schema != "" {
		return []sqltext.Name{name}
	}
	names := make([]sqltext.Name, len(s.Path))
	for i, schema := range s.Path {
		names[i] = sqltext.Name{Schema: schema, Name: name.Name}
	}
	return names
}

// everyFunction reports whether there are functions of a name, and all pass a test.
func (s Scope) everyFunction(name sqltext.Name, passes func(queries.ListFunctionTraitsRow) bool) (all bool) {
	candidates := s.candidates(name)
	for _, f := range s.functions[name.Name] {
		if slices.Contains(candidates, sqltext.Name{Schema: f.Schema, Name: f.Name}) {
			if all = passes(f); !all {
				break
			}
		}
	}
	return all
}

// RunsOnWorkers reports whether a function is harmless, and gives on every worker what it gives on the coordinator.
func (s Scope) RunsOnWorkers(function sqltext.Name) bool {
	return s.everyFunction(function, func(f queries.ListFunctionTraitsRow) bool {
		return f.Shared && (f.Immutable || f.Schema == "pg_catalog" && slices.Contains(sameOnWorkers, f.Name))
	})
}

// IsVolatile also holds for a function that the map does not know.
func (s Scope) IsVolatile(function sqltext.Name) bool {
	return !s.everyFunction(function, func(f queries.ListFunctionTraitsRow) bool { return !f.Volatile })
}

// HasOneValue reports whether a function returns a single value, which is the same throughout a statement.
func (s Scope) HasOneValue(function sqltext.Name) bool {
	return !slices.Contains(ofTransaction, function.Name) &&
		s.everyFunction(function, func(f queries.ListFunctionTraitsRow) bool { return f.Scalar && !f.Volatile })
}

// WorkersHaveOperator reports whether an operator is PostgreSQL's or an extension's. A worker that lacks the extension raises an error.
func (s Scope) WorkersHaveOperator(operator sqltext.Name) bool {
	return !slices.ContainsFunc(s.candidates(operator), func(name sqltext.Name) bool { return s.ownOperators[name] })
}

// WorkersHaveType reports whether a type means the same on every worker.
func (s Scope) WorkersHaveType(name sqltext.Name) bool {
	return slices.ContainsFunc(s.candidates(name), func(name sqltext.Name) bool { return s.sharedTypes[name] })
}
