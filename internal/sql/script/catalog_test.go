package script

import "testing"

func TestWithKeyCatalogs(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT pg_catalog.pg_get_constraintdef(c.oid, true) FROM pg_catalog.pg_constraint c JOIN pg_index ON pg_index.indexrelid = c.conindid": "" +
			"SELECT s.pg_get_constraintdef(c.oid, true) FROM s.pg_constraint() c JOIN s.pg_index() ON pg_index.indexrelid = c.conindid",
		"SELECT pg_get_constraintdef(oid), 'pg_constraint'::regclass FROM own.pg_constraint": "SELECT s.pg_get_constraintdef(oid), 'pg_constraint'::regclass FROM own.pg_constraint",
		"SELECT c.tableoid FROM pg_constraint c":                                             "",
		"TABLE pg_index":                                                                     "",
	} {
		st, err := ParseStatement(sql, 1)
		if got := st.WithKeyCatalogs("s"); err != nil || got != want {
			t.Errorf("%s\ngave %s, %v", sql, got, err)
		}
	}
}
