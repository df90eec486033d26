package ddl

import (
	"testing"
)

func TestReadinessFixStatements(t *testing.T) {
	table := inApp("T")
	statementCases{
		"actions": {[]string{
			FixGeneratedColumn("A"), FixObjectIdentifier("A"), FixReservedName("system_user"), FixDeferred("A"), FixForeignPartition(table), MakeIdentityAlways("A"),
		}, `
ALTER "A" DROP EXPRESSION IF EXISTS
ALTER "A" TYPE text
RENAME COLUMN "system_user" TO system_user_
ALTER CONSTRAINT "A" NOT DEFERRABLE
DETACH PARTITION app."T"
ALTER "A" SET GENERATED ALWAYS`},
		"statements": {[]string{
			FixInheritance("app.c", "app.p"), FixDependent(View, "app.v"), FixPublication("P", table),
			DropTableTriggerIfExists(table, "A"), CreateLikeWithIndexes(inApp("u"), table),
		}, `
ALTER TABLE app.c NO INHERIT app.p
DROP VIEW IF EXISTS app.v
ALTER PUBLICATION "P" DROP TABLE ONLY app."T"
DROP TRIGGER IF EXISTS "A" ON app."T"
CREATE TABLE app.u (LIKE app."T" INCLUDING INDEXES)`},
		"grants": {[]string{FixOwnership("O", "r", false), FixOwnership("O", "r", true), GrantSchemaPrivileges("USAGE", "S", "r")}, `
GRANT "O" TO r
GRANT "O" TO r WITH INHERIT TRUE, SET TRUE
GRANT USAGE ON SCHEMA "S" TO r`},
	}.check(t)
}
