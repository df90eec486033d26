package script

import (
	"strings"
	"testing"
)

func TestMaskPasswords(t *testing.T) {
	// In each text, s3cret is the password. A want of "" expects the text to stay as it is.
	for sql, want := range map[string]string{ //nolint:gosec // made-up passwords
		"CREATE ROLE r PASSWORD 's3cret' LOGIN":                                    "CREATE ROLE r PASSWORD '#' LOGIN",
		"alter user r encrypted password /* new */\n E's3\\'cret'; SELECT 1":       "alter user r encrypted password /* new */\n '#'; SELECT 1",
		"ALTER ROLE r PASSWORD 's3''cret'":                                         "ALTER ROLE r PASSWORD '#'",
		"ALTER ROLE r PASSWORD $x$s3cret$x$":                                       "ALTER ROLE r PASSWORD '#'",
		"ALTER ROLE r PASSWORD 's3cret":                                            "ALTER ROLE r PASSWORD '#'",
		"ALTER ROLE r PASSWORD 's3'\n'cret' LOGIN":                                 "ALTER ROLE r PASSWORD '#' LOGIN",
		"CREATE USER MAPPING FOR r SERVER s OPTIONS (user 'u', password 's3cret')": "CREATE USER MAPPING FOR r SERVER s OPTIONS (user 'u', password '#')",
		"DO $$ BEGIN CREATE ROLE r PASSWORD 's3cret'; END $$":                      "DO $$ BEGIN CREATE ROLE r PASSWORD '#'; END $$",
		"DO 'BEGIN CREATE ROLE r PASSWORD ''s3cret''; END'":                        "DO 'BEGIN CREATE ROLE r PASSWORD ''#''; END'",
		"CREATE SUBSCRIPTION s CONNECTION 'host=h password=s3cret user=u'":         "CREATE SUBSCRIPTION s CONNECTION 'host=h password=# user=u'",
		"SELECT dblink_connect('postgres://u:s3@cret@h/db')":                       "SELECT dblink_connect('postgres://u:#@h/db')",
		"-- CREATE ROLE r PASSWORD 's3cret'\nSELECT 1":                             "-- CREATE ROLE r PASSWORD '#'\nSELECT 1",
		"DO $$ DECLARE v_password text := 's3cret'; n text := 'ann'; BEGIN END $$": "DO $$ DECLARE v_password text := '#'; n text := 'ann'; BEGIN END $$",
		"DO $$ BEGIN EXECUTE 'CREATE ROLE r PASSWORD $p$s3cret$p$'; END $$":        "DO $$ BEGIN EXECUTE 'CREATE ROLE r PASSWORD $p$#$p$'; END $$",
		"UPDATE users SET password = 's3cret' WHERE name = 'ann'":                  "UPDATE users SET password = '#' WHERE name = 'ann'",

		"ALTER ROLE r PASSWORD NULL; DROP TABLE t":               "",
		"ALTER ROLE password SUPERUSER":                          "",
		"ALTER TABLE users ADD password text DEFAULT 'none'":     "",
		"COMMENT ON TABLE t IS 'see https://example.com:8080/a'": "",
		"SELECT 'password'; DROP TABLE t; SELECT 'x'":            "",
	} {
		if want = strings.ReplaceAll(want, "#", Mask); want == "" {
			want = sql
		}
		if got := MaskPasswords(sql); got != want {
			t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
		if HasMask(sql) || HasMask(want) != (want != sql) {
			t.Errorf("%s: HasMask is %t before masking, and %t after", sql, HasMask(sql), HasMask(want))
		}
	}
}

func TestASyntaxErrorQuotesNoPassword(t *testing.T) {
	for _, sql := range []string{"CREATE ROLE r PASSWORD 's3cret", "CREATE ROL r PASSWORD 's3cret'", "ALTER ROLE r PASSWORD = 's3cret'", "CREATE ROLE r PASSWORD 'x' 's3cret'",
		`CREATE ROLE r PASSWORD "s3cret"`, "CREATE USER r PASSWORD s3cret"} {
		if _, err := Parse([]byte(sql)); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", sql, err)
		}
	}
}

func TestMaskMistypedPasswords(t *testing.T) {
	for sql, want := range map[string]string{ //nolint:gosec // made-up passwords
		`CREATE ROLE r PASSWORD "s3 cret" LOGIN`:         "CREATE ROLE r PASSWORD '#' LOGIN",
		"alter user r password=s3-cret!; SELECT 1":       "alter user r password='#'; SELECT 1",
		"CREATE ROLE r LOGIN PASSWORD s3cret":            "CREATE ROLE r LOGIN PASSWORD '#'",
		"CREATE ROLE r PASSWORD 's3cret' LOGIN":          "CREATE ROLE r PASSWORD '#' LOGIN",
		"ALTER ROLE r PASSWORD NULL;":                    "ALTER ROLE r PASSWORD NULL;",
		"CREATE ROLE r; ALTER TABLE t ADD password text": "CREATE ROLE r; ALTER TABLE t ADD password text",
	} {
		if got, want := MaskMistypedPasswords(sql), strings.ReplaceAll(want, "#", Mask); got != want {
			t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestOddSpace(t *testing.T) {
	for sql, want := range map[string]int{
		"ALTER\u00a0TABLE t": 5, "SELECT 1;\u200b": 9, "SELECT é FROM t": -1, "SELECT '\u00a0', \"\u00a0\" -- \u00a0": -1,
	} {
		if got := OddSpace(sql); got != want {
			t.Errorf("%q: got %d, want %d", sql, got, want)
		}
	}
}
