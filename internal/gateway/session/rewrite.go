package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// relation is the answer of shardhelm_gateway.describe for one relation.
type relation struct {
	Router      bool     `json:"router"`
	Partitioned bool     `json:"partitioned"`
	Columns     []string `json:"columns"`
	Cascades    []int32  `json:"cascades"`
	Leaves      []struct {
		ID int32 `json:"id"`
		remote.ShardName
	} `json:"leaves"`
	// UpdateTrigger names a trigger that would not fire as it should for a row that an upsert updates.
	UpdateTrigger string `json:"update_trigger"`
	// SecondWriter names a function that the statement may run, and whose own insert would be taken for the upsert's.
	SecondWriter string `json:"second_writer"`

	oid uint32
}

// resolver is what a statement's names mean to the client's session. The locks that the session holds keep it true.
type resolver struct {
	clustermap.Scope
	relations map[sqltext.Name]relation
}

func (r resolver) Distribution(name sqltext.Name) script.Distribution {
	found := r.relations[name]
	d := script.Distribution{Router: found.Router, Partitioned: found.Partitioned, Columns: found.Columns, Cascades: found.Cascades}
	for _, leaf := range found.Leaves {
		d.Tables = append(d.Tables, leaf.ID)
	}
	return d
}

// rewrite finds out whether a request's suspects are distributed, and if so rewrites or refuses it.
// r is the statement's own request, or the one that it executes.
func (s *Session) rewrite(st *statement, r *script.Request, from source, callsFunctions bool) error {
	// The client's own statement is checked first, so that its errors are PostgreSQL's, at their right positions.
	var described *reply
	if name := from.name; from.prepared || r != st.Request {
		if r != st.Request {
			name = s.encodeText(st.Executes)
		}
		described = s.send(wire.Describe, &pgproto3.Describe{ObjectType: wire.OfStatement, Name: name})
	} else {
		s.describeOwn(st.SQL, nil, placeError(r))
	}
	names, err := s.resolve(r.Suspects, queries.DescribeRelationsParams{Calls: callsFunctions, Deletes: r.Deletes})
	if err != nil {
		return err
	}
	st.rewritten, err = r.Rewrite(names)
	if refusal, refused := errors.AsType[*script.RefusalError](err); refused {
		return s.refuse(notSupported(refusal))
	} else if err != nil || st.rewritten.SQL == "" {
		return err
	}
	if r != st.Request && st.Kind != script.ExecuteRequest {
		return s.refuse(notSupported(&script.RefusalError{
			Message: "the gateway must rewrite the prepared statement " + sqltext.Ident(st.Executes) + ", and cannot do so within another statement",
			Hint:    "Write the statement out in the place of EXECUTE.",
		}))
	}
	if described != nil {
		st.arguments.types = described.parameterTypes
	}
	if r != st.Request {
		if err := s.evaluateArguments(st); err != nil {
			return err
		}
	}
	if len(st.rewritten.Upserts) > 0 {
		return s.planUpserts(st, names)
	}
	return nil
}

// resolve locks relations, and then looks them up. No job can distribute, move or undistribute one until the transaction ends.
func (s *Session) resolve(names []sqltext.Name, lookup queries.DescribeRelationsParams) (resolver, error) {
	lookups := make([]string, len(names))
	for i, name := range names {
		// Unlike LOCK, this needs no privilege on the table. The statement itself would give the same error, without this position.
		s.describeOwn("SELECT FROM ONLY "+name.String(), nil, func(e *wire.Error) { e.Position = 0 })
		lookups[i] = sqltext.Literal(name.String()) + "::pg_catalog.regclass::pg_catalog.oid"
	}
	oids := "ARRAY[" + strings.Join(lookups, ", ") + "]"
	answer := s.call(fmt.Sprintf("SELECT shardhelm_gateway.describe(%[1]s, %[2]t, %[3]t), pg_catalog.to_json(%[1]s::pg_catalog.int8[]), "+
		"pg_catalog.to_json(pg_catalog.current_schemas(true))", oids, lookup.Calls, lookup.Deletes), arguments{})
	if err := s.drain(); err != nil {
		return resolver{}, err
	}
	var relations []relation
	r := resolver{Scope: clustermap.Scope{Catalog: s.server.Maps.Current().Catalog}, relations: map[sqltext.Name]relation{}}
	err := errors.Join(scanJSON(s, answer, 0, &relations), scanJSON(s, answer, 1, &lookup.Relations), scanJSON(s, answer, 2, &r.Path))
	if err == nil && s.settings.repeatable {
		relations, err = s.describeAfresh(lookup)
	}
	if err != nil {
		return r, err
	}
	for i, name := range names {
		relations[i].oid = lookup.Relations[i]
		r.relations[name] = relations[i]
	}
	r.Path = slices.DeleteFunc(r.Path, isTemporary)
	return r, nil
}

// describeAfresh asks on a connection of the gateway's own, since the client's snapshot may be older than the table's cutover.
func (s *Session) describeAfresh(lookup queries.DescribeRelationsParams) (relations []relation, err error) {
	answer, err := s.server.Cluster.Queries.DescribeRelations(s.ctx, lookup)
	if err != nil {
		return nil, s.refuse(s.lostCoordinator(err))
	}
	return relations, json.Unmarshal(answer, &relations)
}

// evaluateArguments turns those of an EXECUTE into parameters.
func (s *Session) evaluateArguments(st *statement) error {
	const name = ownName + "_arguments"
	parameters := make([]string, len(st.arguments.types))
	for i := range parameters {
		parameters[i] = fmt.Sprintf("$%d", i+1)
	}
	s.parseOwn(name, "SELECT "+strings.Join(parameters, ", "), st.arguments.types)
	evaluated := s.call("EXECUTE "+name+" "+st.Arguments, arguments{})
	s.closeOwn(wire.OfStatement, name)
	err := s.drain()
	st.arguments.formats, st.arguments.values = nil, evaluated.row
	return err
}
