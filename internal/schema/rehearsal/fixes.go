package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// FixResult is what a rehearsal of fixes has found.
type FixResult struct {
	// Failures says of each fix that fails why it does.
	Failures map[string]string
	// Inconclusive says why the rehearsal could not be finished. It is empty if it was.
	Inconclusive string
}

// Fixes runs scripts, one after another, on copies of the tables and of some views. One that fails is undone, so the others are
// known to succeed without it. Owners holds the tables that the session may not alter. All names must have their schemas.
func (r *Rehearsal) Fixes(ctx context.Context, conn *cluster.Conn, views []queries.ListViewsAboveRow, owners map[sqltext.Name]string, fixes []string) (result FixResult, err error) {
	if err := conn.Run(ctx, "BEGIN", setTimeouts); err != nil {
		return result, err
	}
	defer func() {
		if pgerr.Code(err) != "" && !pgerr.IsUnreachable(err) && ctx.Err() == nil {
			result.Inconclusive, err = r.withRealSchemas(pgerr.Describe(err)), nil
		}
		err = cmp.Or(conn.Run(ctx, "ROLLBACK"), err)
	}()
	result.Failures = map[string]string{}
	if err := conn.Run(ctx, r.copyForFixes(views)...); err != nil {
		return result, err
	}
	for _, fix := range fixes {
		statements, refusal := r.onCopies(fix, owners)
		if refusal != "" {
			result.Failures[fix] = refusal
			continue
		}
		err := conn.Run(ctx, slices.Concat([]string{"SAVEPOINT fix"}, statements, []string{"RELEASE fix"})...)
		if err == nil {
			continue
		}
		if pgerr.Code(err) == "" || pgerr.IsUnreachable(err) || isInconclusive(err) {
			return result, err
		}
		// Its hint would be to use CASCADE.
		rejection, _, _ := strings.Cut(pgerr.Describe(err), ". Use DROP")
		result.Failures[fix] = "PostgreSQL rejects it: " + strings.TrimSuffix(r.withRealSchemas(rejection), ".") + "."
		if err := conn.Run(ctx, "ROLLBACK TO fix", "RELEASE fix"); err != nil {
			return result, err
		}
	}
	return result, nil
}

// copyOf returns the name that a relation's copy has, if there is one.
func (r *Rehearsal) copyOf(name sqltext.Name) sqltext.Name {
	return sqltext.Name{Schema: ddl.TemplateSchema(r.schemaID(name.Schema)), Name: name.Name}
}

// copyForFixes copies each table with all its foreign keys, and each view so that it reads the copies.
func (r *Rehearsal) copyForFixes(views []queries.ListViewsAboveRow) []string {
	for i := range r.members {
		r.members[i].GroupID = r.base
	}
	statements, copied := r.members.CreateTemplates(r.members.Tables()), r.members.Names()
	for _, view := range views {
		query, err := script.ParseStatement(view.Query, 1)
		if err != nil {
			continue // its syntax is newer than the parser's
		}
		sql := query.WithRelations(func(name sqltext.Name) sqltext.Name {
			if slices.Contains(copied, name) {
				return r.copyOf(name)
			}
			return name
		})
		name := sqltext.Name{Schema: view.Schema, Name: view.Name}
		create := "CREATE VIEW " + r.copyOf(name).String() + " AS " + sql
		if view.Materialized {
			create = "CREATE MATERIALIZED VIEW " + r.copyOf(name).String() + " AS " + sql + " WITH NO DATA"
		}
		statements = slices.Concat(statements, []string{ddl.CreateSchema(r.copyOf(name).Schema)}, sqltext.WithSearchPath(view.SearchPath, create))
		copied = append(copied, name)
	}
	return statements
}

// onCopies points a fix at the copies, or says why the session may not run it. It leaves out the statements about what has no copy.
func (r *Rehearsal) onCopies(fix string, owners map[sqltext.Name]string) (statements []string, refusal string) {
	parsed, err := script.Parse([]byte(fix))
	if err != nil {
		return nil, "A schema change cannot read it: " + err.Error()
	}
	for i := range parsed.Len() {
		st := parsed.Statement(i)
		for _, name := range st.Targets {
			if owner, foreign := owners[name]; foreign {
				return nil, fmt.Sprintf("%s belongs to role %s, which the console's role may not act as.", name, sqltext.Ident(owner))
			}
		}
		alter, _ := st.Command.(script.AlterTable)
		switch {
		case st.String() == ddl.FixMissingBtreeGist:
			statements = append(statements, st.String()+" SCHEMA "+sqltext.Ident(r.copyOf(r.members[0].Name).Schema))
		case len(st.Targets) > 0 && !alter.Has(script.Restructure, script.Detach):
			statements = append(statements, "SET LOCAL search_path = "+sqltext.SearchPath(r.searchPathOf(st.Targets[0])), st.WithRelations(r.copyOf))
		}
	}
	return statements, ""
}

func (r *Rehearsal) searchPathOf(table sqltext.Name) []string {
	if i := slices.Index(r.members.Names(), table); i >= 0 {
		return r.members[i].Def.SearchPath
	}
	return nil
}
