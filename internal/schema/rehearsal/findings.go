package rehearsal

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// problemOf describes a statement's failure with the application's names in place of those of the hidden schemas.
func (r *Rehearsal) problemOf(node cluster.Node, statement string, err error) verdict.Problem {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && node.ID == topology.CoordinatorID {
		for _, o := range r.objects {
			if pin := o.PinSearchPath(); pin != "" && strings.Contains(failure.Where, `"`+o.Name().Name+`"`) {
				return verdict.Problemf("function_search_path", "The body of %s works only with the application's search path: %s. "+
					"Shardhelm's own sessions lack that path, as do pg_restore and autovacuum. The fix gives the function its own.", o, failure.Message).WithFix(pin + ";")
			}
		}
	}
	statement = r.withRealSchemas(sqltext.WithoutSearchPath(statement))
	if len(statement) > maxQuotedBytes {
		statement = strings.ToValidUTF8(statement[:maxQuotedBytes], "") + "…"
	}
	return verdict.Problemf(CodeRejected, "The job would fail on %s: %s. Change or drop what this statement makes again: %s",
		node, strings.TrimSuffix(r.withRealSchemas(pgerr.Describe(err)), "."), statement)
}

func (r *Rehearsal) withRealSchemas(text string) string {
	var pairs []string
	for _, m := range r.members {
		for _, hidden := range []sqltext.Name{ddl.Shard(m.Table, 0), r.staged(m.Table)} {
			pairs = append(pairs, sqltext.Ident(hidden.Schema)+".", sqltext.Ident(m.Name.Schema)+".")
		}
	}
	for _, schema := range r.schemas {
		pairs = append(pairs, sqltext.Ident(ddl.TemplateSchema(r.schemaID(schema)))+".", sqltext.Ident(schema)+".")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// compareBindings refuses each part of a copy that calls other operators or functions than its original does.
func compareBindings(ctx context.Context, q *queries.Queries, copies []rehearsedCopy) error {
	if len(copies) == 0 {
		return nil
	}
	var names []sqltext.Name
	var oids []uint32
	for _, c := range copies {
		names, oids = append(names, c.name), append(oids, c.originals...)
	}
	made, err := catalog.FindAll(ctx, q, names)
	if err != nil {
		return err
	}
	byOID := map[uint32]rehearsedCopy{}
	for _, c := range copies {
		byOID[made[c.name].OID], oids = c, append(oids, made[c.name].OID)
	}
	expressions, err := catalog.ReadExpressions(ctx, q, oids...)
	if err != nil {
		return err
	}
	var problems []verdict.Problem
	for part, copied := range expressions {
		c := byOID[part.Relation]
		for _, oid := range c.originals {
			original, exists := expressions[catalog.Part{Relation: oid, Kind: part.Kind, Name: part.Name}]
			if !exists {
				continue
			}
			if !slices.Equal(original.Bindings, copied.Bindings) {
				problems = append(problems, verdict.Problemf("changed_meaning", "Made again from the SQL that PostgreSQL prints, %s of %s would call "+
					"other operators or functions than it does now. Define it again with explicit casts, or with OPERATOR(schema.name) in place of "+
					"IS DISTINCT FROM, NULLIF, CASE, USING and row comparisons.", part, c.shownAs))
			}
			break
		}
	}
	slices.SortFunc(problems, func(a, b verdict.Problem) int { return strings.Compare(a.Message, b.Message) })
	return verdict.Refuse(problems...)
}
