package sqltext

import (
	"regexp"
	"strings"
)

// keywords are the words that some supported PostgreSQL version does not
// accept as a bare identifier everywhere.
var keywords = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(`
		all analyse analyze and any array as asc asymmetric authorization between bigint binary bit
		boolean both case cast char character check coalesce collate collation column concurrently
		constraint create cross current_catalog current_date current_role current_schema current_time
		current_timestamp current_user dec decimal default deferrable desc distinct do else end except
		exists extract false fetch float for foreign freeze from full grant greatest group grouping
		having ilike in initially inner inout int integer intersect interval into is isnull join json
		json_array json_arrayagg json_exists json_object json_objectagg json_query json_scalar
		json_serialize json_table json_value lateral leading least left like limit localtime
		localtimestamp merge_action national natural nchar none normalize not notnull null nullif
		numeric offset on only or order out outer overlaps overlay placing position precision primary
		real references returning right row select session_user setof similar smallint some substring
		symmetric system_user table tablesample then time timestamp to trailing treat trim true union
		unique user using values varchar variadic verbose when where window with xmlattributes
		xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize
		xmltable`) {
		set[word] = true
	}
	return set
}()

// IsKeyword reports whether some supported version quotes the word as a name.
func IsKeyword(word string) bool { return keywords[word] }

// quoted matches a string constant or a quoted name, so that neither is mistaken for part of the other.
var quoted = regexp.MustCompile(`'[^']*'|"[^"]*"`)

// SameDefinition reports whether two servers have printed the same SQL. Each quotes only the keywords of its own version.
func SameDefinition(a, b string) bool { return a == b || unquoteKeywords(a) == unquoteKeywords(b) }

func unquoteKeywords(sql string) string {
	return quoted.ReplaceAllStringFunc(sql, func(token string) string {
		if word := strings.Trim(token, `"`); keywords[word] {
			return word
		}
		return token
	})
}
