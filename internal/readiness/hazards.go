package readiness

import (
	"context"
	"strings"

	"github.com/shardhelm/shardhelm/internal/script"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// warnOfRouters says what changes for any application whose table becomes a router.
func (s *survey) warnOfRouters(context.Context) error {
	if len(s.sharded()) == 0 {
		return nil
	}
	tables := listed(s.sharded())
	s.warn("statements", "On %s, ON CONFLICT with a list of columns, MERGE and COPY table TO will fail, as will an UPDATE "+
		"that takes a row's key to another shard. SKIP LOCKED and NOWAIT will be ignored, ONLY will find no rows, "+
		"and ctid and xmin will no longer tell rows apart. A statement that writes a table and also reads it may see its own writes.", tables)
	s.warn("concurrency", "Of two transactions that change one row at once, the second gets SQLSTATE 40001 and must retry. "+
		"A transaction sees each worker as of its first read there.")
	s.warn("atomicity", "A commit that spans workers is not atomic if a node fails during it, and only a timeout ends a deadlock that spans them.")
	s.warn("backups", "A backup of the coordinator alone, such as pg_dump makes, will hold no rows of %s. Back up the workers too.", tables)
	return nil
}

func (s *survey) warnOfReferences(context.Context) error {
	if references := s.references(); len(references) > 0 {
		s.warn("reference_writes", "Each write to %s will be repeated on every worker, and fail while one is down. "+
			"A failure during its commit can leave the copies apart, until the drift check repairs them.", listed(references))
	}
	return nil
}

// warnOfJob says what the application may notice while the job runs.
func (s *survey) warnOfJob(context.Context) error {
	var logging []*member
	for _, m := range s.members {
		if s.logsWholeRows(m) {
			logging = append(logging, m)
		}
	}
	if len(logging) > 0 {
		s.warn("whole_row_logging", "Until the job ends, each update and delete in %s logs the whole old row, which writes more WAL.", listed(logging))
	}
	if s.OpenLinks && !s.report.Empty && len(s.sharded()) > 0 {
		s.warn("open_links", "In the last seconds before cutover, sessions that write open their connections to the workers, "+
			"which slows one write per worker and shortens the stall afterwards. If a worker fails just then, so do their commits.")
	}
	return nil
}

func (s *survey) warnOfTriggers(context.Context) error {
	for _, m := range s.sharded() {
		for _, t := range m.family {
			for _, trigger := range t.Triggers {
				if trigger.ReadsOwnLocation {
					s.warn("trigger_location", "Trigger %s on %s reads TG_TABLE_SCHEMA or TG_RELID, which will name a hidden partition. "+
						"TG_TABLE_NAME stays as it is.", sqltext.Ident(trigger.Name), t.Name)
				}
			}
		}
	}
	return nil
}

// warnOfFunctions names the functions that hold a statement that a router treats differently.
func (s *survey) warnOfFunctions(ctx context.Context) error {
	functions, err := s.conn.Q.ListFunctionsMentioning(ctx, s.shardedNames())
	for _, function := range functions {
		for _, statement := range script.Queries(function.Body) {
			for _, quirk := range s.quirks(statement) {
				s.report.Hazards = append(s.report.Hazards, verdict.Hazard{
					Code: "function_statements", Message: "Function " + function.Identity + ": " + quirk.Message, Safer: quirk.Rewrite,
				})
			}
		}
	}
	return err
}

// shardedNames returns the bare names of the sharded members and their partitions.
func (s *survey) shardedNames() []string {
	names := []string{}
	for _, m := range s.sharded() {
		for _, t := range m.family {
			names = append(names, t.Name.Name)
		}
	}
	return names
}

// quirks tells how a statement fares once the members are distributed.
func (s *survey) quirks(sql string) []script.Quirk {
	var quirks []script.Quirk
	lowered := strings.ToLower(sql)
	for _, m := range s.sharded() {
		for _, t := range m.family {
			// Parsing is the costly part.
			if strings.Contains(lowered, strings.ToLower(strings.ReplaceAll(t.Name.Name, `"`, `""`))) {
				quirks = append(quirks, script.Quirks(sql, t.Name, m.Key)...)
			}
		}
	}
	return quirks
}

// listed names members in a sentence.
func listed(members []*member) string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name.String()
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
