package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// nodeLocalFunctions holds the name prefixes of the built-in functions whose result depends on the node that they run on.
var nodeLocalFunctions = []string{
	"nextval", "currval", "lastval", "setval", "set_config", "setseed", "version", "format_type", "obj_description", "col_description",
	"current_", "pg_", "has_", "to_reg", "txid_", "inet_client", "inet_server", "lo_", "ts_stat", "query_to_", "table_to_",
}

// calls is every function that a fragment's calls may mean.
type calls []queries.DescribeCallsRow

func (s *session) calls(ctx context.Context, f script.Fragment) (calls, error) {
	var all calls
	for _, name := range f.Functions {
		described, known := s.functions[name.Name]
		if !known {
			var err error
			if described, err = s.q.DescribeCalls(ctx, name.Name); err != nil {
				return nil, err
			}
			if len(s.functions) >= maxCachedNames {
				clear(s.functions)
			}
			s.functions[name.Name] = described
		}
		all = append(all, described...)
	}
	return all, nil
}

func bareNames(names []sqltext.Name) []string {
	bare := make([]string, len(names))
	for i, name := range names {
		bare[i] = name.Name
	}
	return bare
}

func (c calls) has(name string) bool {
	return slices.ContainsFunc(c, func(f queries.DescribeCallsRow) bool { return f.Name == name })
}

func (c calls) volatile() bool {
	return slices.ContainsFunc(c, func(f queries.DescribeCallsRow) bool { return f.Volatility == "v" })
}

func (c calls) returnsSet() bool {
	return slices.ContainsFunc(c, func(f queries.DescribeCallsRow) bool { return f.ReturnsSet })
}

func (c calls) aggregates(name string) bool {
	return slices.ContainsFunc(c, func(f queries.DescribeCallsRow) bool { return f.Name == name && f.IsAggregate })
}

// opaque reports whether one of the functions runs statements of its own.
func (c calls) opaque() bool {
	return slices.ContainsFunc(c, func(f queries.DescribeCallsRow) bool { return f.Source != "" })
}

// portable reports whether a fragment gives the same result on a worker as on the coordinator, once its constants are pinned.
func (s *session) portable(ctx context.Context, f script.Fragment, c calls) (bool, error) {
	for _, name := range f.Functions {
		if !c.has(name.Name) {
			return false, nil
		}
	}
	for _, call := range c {
		bound := slices.ContainsFunc(nodeLocalFunctions, func(prefix string) bool { return strings.HasPrefix(call.Name, prefix) })
		if call.Builtin && bound || !call.Builtin && (!call.Shared || call.Source != "" && call.Volatility != "i") {
			return false, nil
		}
	}
	if len(f.Types) == 0 {
		return true, nil
	}
	return s.q.WorkersKnowTypes(ctx, bareNames(f.Types))
}

// pinConstants gives each of a fragment's constants, such as now(), the value that it has on the coordinator.
func (s *session) pinConstants(ctx context.Context, f script.Fragment) (script.Substitution, error) {
	values := map[string]string{}
	for _, constant := range f.Constants {
		value, err := s.evaluate(ctx, constant)
		if err != nil {
			return script.Substitution{}, err
		}
		values[constant] = value
	}
	return script.Substitution{Constants: values}, nil
}

// evaluate returns the value of an expression, as SQL. A rehearsal evaluates nothing.
func (s *session) evaluate(ctx context.Context, expression string) (string, error) {
	if s.rehearsal {
		return expression + " /* the coordinator's value */", nil
	}
	var value *string
	var kind string
	err := s.asScriptRole(ctx, func() error {
		const query = "SELECT v::pg_catalog.text, pg_catalog.format_type(pg_catalog.pg_typeof(v), -1) FROM (SELECT "
		return s.conn.QueryRow(ctx, query+expression+" AS v OFFSET 0) once").Scan(&value, &kind)
	})
	if value == nil {
		return "CAST(NULL AS " + kind + ")", err
	}
	return "CAST(" + sqltext.Literal(*value) + " AS " + kind + ")", err
}
