package readiness

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// checkGeneratedColumns refuses generated columns that a worker could not compute, or that logical decoding could not carry.
func (s *survey) checkGeneratedColumns(context.Context) error {
	for m, t := range definitions(s.members...) {
		for _, c := range t.Columns {
			column := sqltext.Ident(c.Name)
			if c.IsGenerated() && c.UsesRelation && t.Name == m.Name {
				s.refuse(verdict.Problemf("generated_column", "Column %s of %s is generated from another relation, which workers do not have.", column, t.Name).
					WithFix(lossyFix("computing the column", ddl.Table.Alter(t.Name, ddl.FixGeneratedColumn(c.Name)))))
			}
		}
		if !s.report.Empty {
			s.refuse(mover.CheckVirtualColumns(m.Name, t.Name, t, s.splits(m))...)
		}
	}
	return nil
}

// checkObjectIdentifiers refuses regclass and the other OID alias types. Their values are sent as names of objects that workers lack.
func (s *survey) checkObjectIdentifiers(ctx context.Context) error {
	for _, m := range s.members {
		columns, err := s.conn.Q.ListObjectIdentifierColumns(ctx, m.root().OID)
		if err != nil {
			return err
		}
		for _, c := range columns {
			column := sqltext.Ident(c.Name)
			// Many such columns name only what PostgreSQL has built in, as regconfig does for a language.
			probe := fmt.Sprintf("SELECT FROM %s WHERE %s::oid >= %d", m.Name, column, firstUserOID)
			if c.Nested {
				probe = fmt.Sprintf("SELECT FROM %s WHERE strpos(%s::text, '.') > 0", m.Name, column)
			}
			foreign, err := s.exists(ctx, probe)
			if err != nil {
				return err
			}
			if foreign {
				s.refuse(verdict.Problemf("object_identifier", "Column %s of %s holds values of type %s, which name objects that the workers do not have. "+
					"The fix stores the names as text, and rewrites the table.", column, m.Name, c.Type).
					WithFix(lossyFix("following renamed objects", ddl.Table.Alter(m.Name, ddl.FixObjectIdentifier(c.Name)))))
			}
		}
	}
	return nil
}

// firstUserOID is the first OID that PostgreSQL gives to an object that is not built in.
const firstUserOID = 16384
