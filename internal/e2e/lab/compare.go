package lab

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// describeTables prints the tables of the schemas that match $2, as far as the part named by $1 must have them.
const describeTables = `
SELECT n.nspname, c.relname, regexp_replace(concat_ws(E'\n',
	(SELECT string_agg(concat_ws(' ', a.attname, format_type(a.atttypid, a.atttypmod), nullif(a.attcollation, 0)::regcollation,
			a.attnotnull, a.attgenerated, a.attstorage, a.attcompression, coalesce(a.attstattarget, -1), a.attoptions,
			CASE WHEN $1 <> 'shard' OR pg_get_expr(d.adbin, c.oid) NOT LIKE 'nextval%' THEN pg_get_expr(d.adbin, c.oid) END,
			CASE WHEN $1 <> 'shard' THEN a.attidentity END,
			CASE WHEN $1 = 'router' THEN col_description(c.oid, a.attnum) END), E'\n' ORDER BY a.attnum)
	 FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
	 WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	(SELECT string_agg(concat_ws(' ', k.conname, pg_get_constraintdef(k.oid), CASE WHEN $1 = 'router' THEN obj_description(k.oid) END), E'\n' ORDER BY k.conname)
	 FROM pg_constraint k WHERE k.conrelid = c.oid AND k.conname <> 'shardhelm_hash'
	   AND (k.contype <> 'f' OR $3) AND ($1 <> 'router' OR k.contype <> 'x' AND (k.contype <> 'c' OR NOT k.connoinherit))),
	(SELECT string_agg(CASE WHEN $1 = 'router' THEN concat_ws(' ', regexp_replace(pg_get_indexdef(x.oid), ' WITH \(.*?\)', ''), obj_description(x.oid))
			ELSE concat_ws(' ', pg_get_indexdef(x.oid), i.indisvalid, i.indisclustered, i.indisreplident) END, E'\n' ORDER BY x.relname)
	 FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND ($1 <> 'router' OR NOT i.indisexclusion)),
	pg_get_expr(c.relpartbound, c.oid),
	CASE WHEN $1 <> 'router' THEN concat_ws(' ', c.reloptions, c.relreplident) ELSE concat_ws(' ', obj_description(c.oid),
		(SELECT string_agg(pg_get_triggerdef(g.oid) || g.tgenabled::text, E'\n' ORDER BY g.tgname)
		 FROM pg_trigger g WHERE g.tgrelid = c.oid AND NOT g.tgisinternal AND g.tgname NOT LIKE '%shardhelm%')) END
), '(public|other|moved|shardhelm_\w+)\.|ONLY ', '', 'g')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND n.nspname ~ $2`

const applicationSchemas = "^(public|other|moved)$"

// definitions maps "schema|table" to a description.
func definitions(db *rig.DB, part, schemas string, foreignKeys bool) map[string]string {
	found := map[string]string{}
	for _, row := range db.Rows(describeTables, part, schemas, foreignKeys) {
		fields := strings.SplitN(row, "|", 3)
		found[fields[0]+"|"+fields[1]] = fields[2]
	}
	return found
}

// Compare stops the test unless every router, template and placement is as the twin's table, and has its rows.
func (l *Lab) Compare(after string) {
	l.t.Helper()
	if differences := l.Differences(); len(differences) > 0 {
		l.t.Fatalf("after %s\n\n%s", after, strings.Join(differences[:min(3, len(differences))], "\n\n"))
	}
}

// Differences describes each way in which the cluster differs from the twin.
func (l *Lab) Differences() []string {
	l.t.Helper()
	var differences []string
	differ := func(what string, got, want map[string]string) {
		for name := range got {
			if _, wanted := want[name]; !wanted {
				differences = append(differences, what+" "+name+" should not exist")
			}
		}
		for name, text := range want {
			if got[name] != text {
				differences = append(differences, fmt.Sprintf("%s %s is\n%s\nand in the twin\n%s", what, name, got[name], text))
			}
		}
	}
	routers := definitions(l.Twin, "router", applicationSchemas, false)
	differ("router", definitions(l.Coordinator.DB, "router", applicationSchemas, false), routers)

	templates, shards, copies := l.expected()
	differ("template", definitions(l.Coordinator.DB, "template", "^shardhelm_template_", true), templates)
	placed := map[string]string{}
	for _, worker := range l.Workers {
		maps.Copy(placed, definitions(worker.DB, "shard", "^shardhelm_shard_", true))
		differ("copy on "+worker.Name, definitions(worker.DB, "shard", applicationSchemas, true), copies)
		differ("rows on "+worker.Name, contents(worker.DB, copies), contents(l.Twin, copies))
	}
	differ("shard", placed, shards)
	if len(differences) == 0 {
		differ("rows of", contents(l.Coordinator.DB, routers), contents(l.Twin, routers))
	}
	return differences
}

// expected returns what the twin says of each template, shard and copy that the metadata knows.
func (l *Lab) expected() (templates, shards, copies map[string]string) {
	templates, shards, copies = map[string]string{}, map[string]string{}, map[string]string{}
	type view struct {
		part        string
		foreignKeys bool
	}
	views := map[view]map[string]string{}
	twin := func(v view, name string) string {
		if views[v] == nil {
			views[v] = definitions(l.Twin, v.part, applicationSchemas, v.foreignKeys)
		}
		return views[v][name]
	}
	for _, row := range l.Coordinator.Rows(`SELECT s.name, t.name, s.id, t.group_id, p.shard_index FROM shardhelm.tables t
		JOIN shardhelm.schemas s ON s.id = t.schema_id LEFT JOIN shardhelm.placements p USING (group_id) WHERE t.router IS NOT NULL`) {
		f := strings.Split(row, "|")
		name, sharded := f[0]+"|"+f[1], f[3] != "NULL"
		templates["shardhelm_template_"+f[2]+"|"+f[1]] = twin(view{"template", sharded}, name)
		if sharded {
			shards["shardhelm_shard_"+f[3]+"_"+f[4]+"_"+f[2]+"|"+f[1]] = twin(view{"shard", true}, name)
		} else {
			copies[name] = twin(view{"shard", false}, name)
		}
	}
	return templates, shards, copies
}

// contents returns the rows of each table, without the columns whose name starts with "any": their values are free.
func contents(db *rig.DB, tables map[string]string) map[string]string {
	var queries []string
	for name := range tables {
		queries = append(queries, fmt.Sprintf(`SELECT '%s', string_agg(r::text, ' ' ORDER BY r::text) FROM (
			SELECT (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(x)) WHERE key NOT LIKE 'any%%') r FROM "%s" x) rows`,
			name, strings.Replace(name, "|", `"."`, 1)))
	}
	found := map[string]string{}
	if len(queries) == 0 {
		return found
	}
	for _, row := range db.Rows(strings.Join(queries, " UNION ALL ")) {
		fields := strings.SplitN(row, "|", 3)
		found[fields[0]+"|"+fields[1]] = fields[2]
	}
	return found
}

// outcome returns a statement's rows, or its SQLSTATE, and rolls it back.
func outcome(db *rig.DB, sql string) string {
	db.Exec("BEGIN")
	defer db.Exec("ROLLBACK")
	rows, err := db.TryRows(sql)
	if err != nil {
		return "SQLSTATE " + pgerr.Code(err)
	}
	return strings.Join(rows, "\n")
}

// WantTwinOutcomes fails the test unless each probe gives the same rows, or the same SQLSTATE, in both databases.
func WantTwinOutcomes(t *testing.T, when string, db, twin *rig.DB, probes []string) {
	t.Helper()
	ours, theirs := db.Session(), twin.Session()
	defer ours.Close()
	defer theirs.Close()
	for _, sql := range probes {
		if got, want := outcome(ours, sql), outcome(theirs, sql); got != want {
			t.Errorf("%s: %s\n got: %s\nwant: %s", when, sql, got, want)
		}
	}
}
