package session

import (
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// placeholderConstraint is named to the coordinator in the place of a constraint that only the shards have.
const placeholderConstraint = "shardhelm_gateway.on_shards"

// foundConstraint is the answer of shardhelm_gateway.find_constraint.
type foundConstraint struct {
	Schema     int32 `json:"schema"`
	Deferrable bool  `json:"deferrable"`
	// Local says that the coordinator has a constraint of that name too.
	Local bool `json:"local"`
}

// findConstraints finds out which of the constraints that a SET CONSTRAINTS names are enforced by shards.
func (s *Session) findConstraints(st *statement) error {
	lookups := make([]string, len(st.Constraints))
	for i, name := range st.Constraints {
		schemas := "pg_catalog.current_schemas(true)"
		if name.Schema != "" {
			schemas = "ARRAY[" + sqltext.Literal(name.Schema) + "::pg_catalog.name]"
		}
		lookups[i] = "shardhelm_gateway.find_constraint(" + schemas + ", " + sqltext.Literal(name.Name) + ")"
	}
	answer := s.call("SELECT "+strings.Join(lookups, ", "), arguments{})
	if err := s.drain(); err != nil {
		return err
	}
	names := make([]string, len(st.Constraints))
	for i, name := range st.Constraints {
		var found *foundConstraint
		if err := scanJSON(s, answer, i, &found); err != nil {
			return err
		}
		if names[i] = name.String(); found == nil {
			continue
		}
		if st.Deferred && !found.Deferrable {
			return s.refuse(wire.Errorf(pgerrcode.WrongObjectType, `constraint "%s" is not deferrable`, name.Name))
		}
		if st.constraints = append(st.constraints, remote.ShardConstraint{Schema: found.Schema, Name: s.encodeText(name.Name)}); !found.Local {
			names[i] = placeholderConstraint
		}
	}
	if len(st.constraints) > 0 {
		st.rewritten.SQL = "SET CONSTRAINTS " + strings.Join(names, ", ") + " IMMEDIATE"
		if st.Deferred {
			st.rewritten.SQL = strings.TrimSuffix(st.rewritten.SQL, "IMMEDIATE") + "DEFERRED"
		}
	}
	return nil
}

// setConstraints awaits a SET CONSTRAINTS on the coordinator, and then repeats it on the workers.
func (s *Session) setConstraints(st *statement) error {
	if err := s.drain(); err != nil || len(st.Constraints) > 0 && len(st.constraints) == 0 {
		return err
	}
	writers := s.workers.SetConstraints(st.Deferred, st.constraints...)
	if len(writers) == 0 {
		return nil
	}
	// Going through the links puts it within the right savepoint, and makes a worker's error fail the coordinator's transaction.
	s.call("SELECT shardhelm_gateway.use_links("+workerArray(writers)+")", arguments{})
	if s.status != wire.Idle {
		s.sendSync()
	}
	return s.drain()
}
