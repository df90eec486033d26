package readiness

import (
	"context"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// dependentKind says how to refuse one kind of object that would stay bound to the old table.
type dependentKind struct{ code, advice string }

const recreate = "Drop it, and create it again once the table is distributed."

var dependentKinds = map[string]dependentKind{
	"materialized view": {"materialized_view", recreate},
	"view":              {"dependent", recreate},
	"function":          {"sql_function", recreate},
	"procedure":         {"sql_function", recreate},
	"statistics object": {"statistics", "Drop it: workers plan with their own statistics."},
	"rule":              {"rule", "A trigger can do the same."},
	"policy":            {"policy", "A router does not enforce policies exactly."},
	"trigger":           {"dependent", recreate},
}

// checkDependents refuses what is bound to a table and cannot be re-pointed at its router.
func (s *survey) checkDependents(context.Context) error {
	for m, t := range definitions(s.sharded()...) {
		for _, view := range m.dependents[t.OID].Views {
			if isTemporary(view.Name) {
				s.refuse(verdict.Problemf("dependent", "Temporary view %s reads %s, and only its own session can drop it.", view.Name, t.Name))
				continue
			}
			s.checkRights(view.Name, view.Owner, view.Owned, view.CanCreateBeside)
		}
		for _, d := range m.dependents[t.OID].Others {
			s.refuse(refuseDependent(t, d))
		}
	}
	return nil
}

func refuseDependent(t catalog.Table, d catalog.Dependent) verdict.Problem {
	dependency := "is bound to " + t.Name.String()
	switch {
	case d.OnRowType:
		dependency = "uses the row type or an identity sequence of " + t.Name.String()
	case strings.HasSuffix(d.Identity, " on "+t.Name.String()):
		dependency = "cannot move to the router"
	}
	kind, known := dependentKinds[d.Type]
	if !known {
		kind = dependentKind{code: "dependent", advice: "Change it so that it does without."}
	}
	p := verdict.Problemf(kind.code, "%s %s %s, and would stay with the old table. %s", capitalized(d.Type), d.Identity, dependency, kind.advice)
	if known {
		p.Fix = lossyFix("a "+d.Type, ddl.FixDependent(ddl.Kind(strings.ToUpper(strings.TrimSuffix(d.Type, " object"))), d.Identity))
	}
	return p
}

func capitalized(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

// checkPublications refuses a table whose subscribers would silently stop getting its changes.
func (s *survey) checkPublications(ctx context.Context) error {
	for _, t := range definitions(s.sharded()...) {
		publications, err := s.conn.Q.ListPublications(ctx, t.OID)
		if err != nil {
			return err
		}
		for _, publication := range publications {
			name := sqltext.Ident(publication.Name)
			p := verdict.Problemf("publication", "Publication %s carries the changes of %s, which will be made on workers, out of its sight.", name, t.Name)
			if publication.ByName {
				p.Fix = lossyFix("publishing the table", ddl.FixPublication(publication.Name, t.Name))
			} else {
				p.Message += " Replace it with one that lists its tables by name."
			}
			s.refuse(p)
		}
	}
	return nil
}

// checkViews refuses a view that would give other rows without an error.
func (s *survey) checkViews(context.Context) error {
	for m, t := range definitions(s.sharded()...) {
		for _, view := range m.dependents[t.OID].Views {
			for _, quirk := range script.Quirks(view.Query, t.Name, m.Key) {
				if quirk.Code == script.QuirkSystemColumn || quirk.Code == script.QuirkTableSample || quirk.Code == script.QuirkOnly && t.Kind != catalog.Partitioned {
					s.refuse(verdict.Problemf("view_query", "View %s must do without this: %s", view.Name, quirk.Message))
				}
			}
		}
	}
	return nil
}
