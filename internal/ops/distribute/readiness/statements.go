package readiness

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	maxStatements = 50
	// maxParsed bounds the statements that are looked at, the most frequent first.
	maxParsed = 2000
)

// Usage is what pg_stat_statements knows of the application.
type Usage struct {
	// Affected holds the statements that will fail or behave differently, the most frequent first.
	Affected []Statement `json:"affected"`
	// Gap says why the list may lack some. It is empty if all were read.
	Gap string `json:"gap,omitempty"`
}

// Statement is one of the application's statements.
type Statement struct {
	Query   string `json:"query"`
	Calls   int64  `json:"calls"`
	Code    string `json:"code"`
	Message string `json:"message"`
	Rewrite string `json:"rewrite"`
	// Gateway says what becomes of it through a gateway.
	Gateway string `json:"gateway"`
}

// throughGateway says what a gateway makes of a quirk.
func throughGateway(quirk string) string {
	switch quirk {
	case script.QuirkUpsert:
		return "Through a gateway it works, unless the clause has a subquery or the table has an UPDATE or AFTER INSERT trigger."
	case script.QuirkCopyTo, script.QuirkOnly:
		return "Through a gateway it works as it is."
	case script.QuirkOwnWrites:
		return "A gateway gives the right answer, or else refuses it."
	case script.QuirkSkipLocked, script.QuirkSystemColumn, script.QuirkTableSample:
		return "A gateway refuses it."
	}
	return "A gateway does not change this."
}

// The view lies in a schema of the administrator's choice, and exists only with the extension.
const (
	statementsHead = `SELECT query, sum(calls)::bigint FROM `
	statementsTail = ` WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND (queryid IS NULL OR query ~* '\m(insert|update|delete|merge|copy|share|only|tablesample|ctid|[xc]m(in|ax))\M'
			AND EXISTS (SELECT FROM unnest($1::text[]) AS name WHERE strpos(lower(query), lower(name)) > 0))
		AND strpos(query, '` + ownQuery + `') = 0 GROUP BY query ORDER BY 2 DESC, 1 LIMIT $2`
	// ownQuery marks the report's own queries on the tables, which are not the application's.
	ownQuery = "/* shardhelm */"
	// hiddenQuery stands in for another role's statement.
	hiddenQuery = "<insufficient privilege>"
)

// findStatements lists the application's own statements that a router treats differently.
func (s *survey) findStatements(ctx context.Context) error {
	if len(s.sharded()) == 0 {
		return nil
	}
	usage := &Usage{Affected: []Statement{}}
	s.report.Usage = usage
	schema, err := s.conn.Q.FindStatementStatistics(ctx)
	if pgerr.IsNoRows(err) {
		usage.Gap = "Install the pg_stat_statements extension in this database to see which of the application's statements are affected."
		return nil
	}
	if err != nil {
		return err
	}
	view := sqltext.Name{Schema: schema, Name: "pg_stat_statements"}
	rows, _ := s.conn.Query(ctx, statementsHead+view.String()+statementsTail, s.shardedNames(), maxParsed) // rows carries the error
	var query string
	var calls int64
	_, err = pgx.ForEachRow(rows, []any{&query, &calls}, func() error {
		if query == hiddenQuery {
			usage.Gap = "Other roles' statements are hidden. To see them: GRANT pg_read_all_stats TO " + sqltext.Ident(s.server.Role) + ";"
		}
		for _, quirk := range s.quirks(query) {
			usage.Affected = append(usage.Affected, Statement{query, calls, quirk.Code, quirk.Message, quirk.Rewrite, throughGateway(quirk.Code)})
		}
		return nil
	})
	if len(usage.Affected) > maxStatements {
		usage.Affected, usage.Gap = usage.Affected[:maxStatements], "Only the most frequent are shown. "+usage.Gap
	}
	if isUnreadable(ctx, err) || pgerr.HasCode(err, pgerrcode.ObjectNotInPrerequisiteState) {
		usage.Gap, err = "pg_stat_statements cannot be read: "+pgerr.Describe(err)+".", nil
	}
	return err
}
