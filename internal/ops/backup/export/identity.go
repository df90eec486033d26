package export

import "regexp"

var (
	replicaIdentity = regexp.MustCompile(`\nALTER TABLE ONLY .* REPLICA IDENTITY (FULL|NOTHING);\n`)
	// entryEnd matches what pg_dump prints after an object's definition.
	entryEnd = regexp.MustCompile(`\n\n(ALTER TABLE .* OWNER TO .*;\n\n)?$`)
)

// withStatement adds a statement to an entry's definition.
func withStatement(sql, statement string) string {
	end := entryEnd.FindString(sql)
	return sql[:len(sql)-len(end)] + statement + end
}

// withFormerIdentity takes back the replica identity that a table has only while a job streams its changes.
func (s plainSchema) withFormerIdentity(e entry) entry {
	for _, former := range s.formerIdentities {
		isTable := e.kind == table && e.oid == former.TableOID
		if isTable {
			e.sql = replicaIdentity.ReplaceAllString(e.sql, "")
		}
		if former.Statement != "" && (isTable && former.IndexName == "" || s.parts[e.address] == part{former.TableOID, former.IndexName}) {
			e.sql = withStatement(e.sql, "\n"+former.Statement+";\n")
		}
	}
	return e
}
