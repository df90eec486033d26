package catalog

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Relation is what can be known of a relation without a lock.
type Relation queries.FindRelationsRow

// Relations holds relations by name.
type Relations map[sqltext.Name]Relation

// FindAll returns those of the named relations that exist. It takes no lock.
func FindAll(ctx context.Context, q *queries.Queries, names []sqltext.Name) (Relations, error) {
	var params queries.FindRelationsParams
	for _, name := range names {
		params.Schemas, params.Names = append(params.Schemas, name.Schema), append(params.Names, name.Name)
	}
	rows, err := q.FindRelations(ctx, params)
	found := make(Relations, len(rows))
	for _, row := range rows {
		found[sqltext.Name{Schema: row.Schema, Name: row.Name}] = Relation(row)
	}
	return found, err
}

// Outlines holds tables by OID, with only those fields of their columns, constraints and indexes that a comparison needs.
type Outlines map[uint32]*Table

// ReadOutlines reads any number of tables in three queries. Like Read, it waits for a table that is locked exclusively.
func ReadOutlines(ctx context.Context, q *queries.Queries, oids []uint32) (Outlines, error) {
	outlines := make(Outlines, len(oids))
	for _, oid := range oids {
		outlines[oid] = &Table{OID: oid}
	}
	columns, err := q.OutlineColumns(ctx, oids)
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		t := outlines[c.TableOID]
		t.Columns = append(t.Columns, Column{
			Name: c.Name, Type: c.Type, Collation: c.Collation, NotNull: c.NotNull, Expression: c.Expression, Generated: c.Generated, Identity: c.Identity,
		})
	}
	constraints, err := q.OutlineConstraints(ctx, oids)
	if err != nil {
		return nil, err
	}
	for _, c := range constraints {
		t := outlines[c.TableOID]
		t.Constraints = append(t.Constraints, Constraint{
			Name: c.Name, Kind: c.Kind, Definition: c.Definition, Valid: c.Valid, IndexOID: c.IndexOID, Columns: []string{c.NotNullColumn},
		})
	}
	for _, t := range outlines {
		t.separateNotNulls()
	}
	indexes, err := q.OutlineIndexes(ctx, oids)
	for _, i := range indexes {
		t := outlines[i.TableOID]
		t.Indexes = append(t.Indexes, Index{OID: i.OID, Name: i.Name, IsUnique: i.IsUnique, Valid: i.Valid, Body: i.Body})
	}
	return outlines, err
}
