package readiness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// warnOfRouters says what changes for any application whose table becomes a router.
func (s *survey) warnOfRouters(context.Context) error {
	if len(s.sharded()) == 0 {
		return nil
	}
	tables := joinNames(s.sharded())
	s.warn("statements", "On %s, these give another result and no error: a write that also reads its table may see its own writes, "+
		"and so may an open cursor; a volatile function in an INSERT does not see that statement's earlier rows; ONLY finds no rows; "+
		"TABLESAMPLE, SKIP LOCKED and NOWAIT are ignored; LIMIT with FOR UPDATE may lock every match; ctid and xmin no longer tell rows apart.%s "+
		"These fail: ON CONFLICT with a list of columns, MERGE, COPY table TO, WHERE CURRENT OF, and an UPDATE that takes a row's key to "+
		"another shard. Foreign keys and deferrable unique constraints may be checked after each row. "+
		"Errors lack the fields that name their constraint and table. "+
		"Through a gateway, ON CONFLICT, COPY table TO and ONLY work, errors have their fields, and a write that reads its table, TABLESAMPLE, "+
		"SKIP LOCKED, NOWAIT, ctid and xmin give the right answer or are refused, except within functions. The rest stays.", tables, s.cascadeWarning())
	if slices.ContainsFunc(s.sharded(), func(m *member) bool { return len(m.root().PrimaryKey().Columns) > 1 }) {
		s.report.Hazards[len(s.report.Hazards)-1].Message += " Where the key is a part of the primary key, GROUP BY id does not cover a table's other columns, " +
			`and ActiveRecord needs self.primary_key = "id". The manual has a page for each of Django, ActiveRecord and Sequelize.`
	}
	s.warn("concurrency", "A transaction sees each worker as of its first read there, even after it takes an advisory lock or locks a "+
		"local row. SERIALIZABLE allows write skew across workers. Of two transactions that change one row at once, the second gets "+
		"SQLSTATE 40001 and must retry. An UPDATE may lock its rows FOR UPDATE, and deadlock with an insert into a child table. "+
		"A gateway removes all of this but the write skew.")
	s.warn("atomicity", "A commit that spans workers is not atomic: if a node fails during it, or one worker refuses it, say with SQLSTATE 40001, "+
		"the others may keep their writes. Only a timeout ends a deadlock that spans workers. PREPARE TRANSACTION will fail. "+
		"A gateway makes commits atomic, except those within a procedure, and ends such deadlocks.")
	s.warn("backups", "A backup of the coordinator alone, such as pg_dump makes, will hold no rows of %s, and a publication FOR ALL TABLES "+
		"will send none. Use shardhelm export, or back up the workers too. Even a schema-only dump will hold the links: loaded elsewhere, it reads and writes these shards.", tables)
	return nil
}

// cascadeWarning is a sentence about the sharded members whose foreign keys' actions come back to them, or "".
func (s *survey) cascadeWarning() string {
	cyclic := slices.DeleteFunc(s.sharded(), func(m *member) bool { return !slices.Contains(s.changedByActions(m), m) })
	if len(cyclic) == 0 {
		return ""
	}
	return " Foreign key actions come back to " + joinNames(cyclic) + ", so an UPDATE or DELETE there may skip rows that an action has reached first, " +
		"and leave them out of RETURNING and its row count."
}

// changedByActions returns the members whose rows foreign keys' actions may change after a write to one.
func (s *survey) changedByActions(written *member) []*member {
	reached := []*member{written}
	for i := 0; i < len(reached); i++ {
		for _, fk := range s.foreignKeys {
			if fk.to == reached[i] && fk.from != nil && fk.TriggerEvents() != 0 && !slices.Contains(reached[1:], fk.from) {
				reached = append(reached, fk.from)
			}
		}
	}
	return reached[1:]
}

// warnOfExtensions adds a sentence to the hazard "statements" if the members use an extension.
func (s *survey) warnOfExtensions(context.Context) error {
	i := slices.IndexFunc(s.report.Hazards, func(h verdict.Hazard) bool { return h.Code == "statements" })
	if i >= 0 && slices.ContainsFunc(s.objects, func(o sharedobj.Object) bool { return o.Kind == sharedobj.Extension }) {
		s.report.Hazards[i].Message += " A condition that uses an extension with its own = operator, such as citext, " +
			"is applied on the coordinator, and uses no index on the shards."
	}
	return nil
}

func (s *survey) warnOfReferences(context.Context) error {
	if references := s.references(); len(references) > 0 {
		s.warn("reference_writes", "Each write to %s will be repeated on every worker, and fail while one is down. "+
			"A worker that crashes or restarts during its commit, even cleanly, can leave the copies apart until they are repaired from the drift page. "+
			"One TRUNCATE cannot name both a reference table and a sharded table that points at it. PREPARE TRANSACTION will fail after such a write. "+
			"Through a gateway the commit is atomic, so the copies cannot come apart.", joinNames(references))
	}
	return nil
}

// warnOfJob says what the application may notice while the job runs.
func (s *survey) warnOfJob(context.Context) error {
	if logging := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !s.logsWholeRows(m) }); len(logging) > 0 {
		s.warn("whole_row_logging", "Until the job ends, each update and delete in %s logs the whole old row, which writes more WAL.", joinNames(logging))
	}
	if s.OpenLinks && !s.report.Empty && len(s.sharded()) > 0 {
		s.warn("open_links", "In the last seconds before cutover, sessions that write open their connections to the workers, "+
			"which slows one write per worker and shortens the stall afterwards. If a worker fails just then, so do their commits.")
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
	for _, t := range definitions(s.sharded()...) {
		names = append(names, t.Name.Name)
	}
	return names
}

// quirks returns the ways in which a statement will fail or behave differently once the members are distributed.
func (s *survey) quirks(sql string) []script.Quirk {
	var quirks []script.Quirk
	lowered := strings.ToLower(sql)
	for m, t := range definitions(s.sharded()...) {
		// Parsing is slow, so a statement that does not contain the table's name is skipped.
		if strings.Contains(lowered, strings.ToLower(strings.ReplaceAll(t.Name.Name, `"`, `""`))) {
			quirks = append(quirks, script.Quirks(sql, t.Name, m.Key)...)
		}
	}
	return quirks
}

// joinNames lists the members' names for use in a sentence.
func joinNames(members []*member) string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.Name.String()
	}
	const mostNamed = 12
	if len(names) > mostNamed {
		names = append(names[:mostNamed-2], fmt.Sprintf("%d more tables", len(names)-mostNamed+2))
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

func (s *survey) warnOfPartitions(context.Context) error {
	for _, m := range s.sharded() {
		if m.root().Kind == catalog.Partitioned {
			s.warn("partition_moves", "An UPDATE that takes a row of %s to another partition will fail. Delete and insert it instead.", m.Name)
		}
	}
	return nil
}

func (s *survey) warnOfChecks(ctx context.Context) error {
	for _, t := range definitions(s.members...) {
		names, err := s.conn.Q.ListUnstableChecks(ctx, t.OID)
		if err != nil {
			return err
		}
		for _, name := range names {
			s.warn("unstable_check", "Check %s of %s depends on the time or on settings. Workers will apply it to every row as it is "+
				"copied, and to later writes, in the time zone UTC.", sqltext.Ident(name), t.Name)
		}
	}
	return nil
}

func (s *survey) splits(m *member) bool { return !m.Reference() && s.report.Shards > 1 }

// logsWholeRows reports whether the job will have any of the member's tables log whole rows.
func (s *survey) logsWholeRows(m *member) bool {
	return !s.report.Empty && slices.ContainsFunc(ordinaryTables(m.family), func(t ddl.Member) bool { return mover.NeedsWholeRows(t.Def, s.splits(m)) })
}
