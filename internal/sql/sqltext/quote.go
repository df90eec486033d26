// Package sqltext is the one place where names and values become SQL text.
package sqltext

import (
	"regexp"
	"strings"
)

// Ident quotes an identifier where PostgreSQL would otherwise misread it.
func Ident(name string) string {
	if isPlain(name) && !keywords[name] {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Idents quotes each name and joins them with commas.
func Idents(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = Ident(name)
	}
	return strings.Join(quoted, ", ")
}

// Literal quotes a string constant. The result reads the same whatever
// standard_conforming_strings is.
func Literal(value string) string {
	quoted := "'" + strings.ReplaceAll(value, "'", "''") + "'"
	if strings.Contains(value, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}

// Options turns the catalog's "name=value" entries into the inside of a
// WITH (...) or SET (...) clause.
func Options(entries []string) string {
	options := make([]string, len(entries))
	for i, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		options[i] = name + " = " + Literal(value)
	}
	return strings.Join(options, ", ")
}

func isPlain(name string) bool {
	for i, r := range name {
		letter := r == '_' || 'a' <= r && r <= 'z'
		digit := '0' <= r && r <= '9'
		if !letter && (!digit || i == 0) {
			return false
		}
	}
	return name != ""
}

// DollarQuote quotes a string constant that holds SQL, so that it stays readable.
func DollarQuote(tag, text string) string {
	for strings.Contains(text, "$"+tag) {
		tag += "_"
	}
	return "$" + tag + "$" + text + "$" + tag + "$"
}

// WithSearchPath returns statements that each run with some schemas on the search
// path, after pg_catalog, and leave the path as it was. With no schemas they stay as they are.
func WithSearchPath(schemas []string, statements ...string) []string {
	if len(schemas) == 0 {
		return statements
	}
	wrapped := make([]string, len(statements))
	for i, statement := range statements {
		wrapped[i] = "DO " + DollarQuote("do", " DECLARE former text := pg_catalog.current_setting('search_path'); BEGIN "+
			"SET LOCAL search_path = "+SearchPath(schemas)+"; EXECUTE "+DollarQuote("sql", statement)+"; "+
			"PERFORM pg_catalog.set_config('search_path', former, true); END ")
	}
	return wrapped
}

var wrapping = regexp.MustCompile(`(?s)^DO \$do_*\$ DECLARE former .*?; EXECUTE \$sql_*\$(.*)\$sql_*\$; PERFORM `)

// WithoutSearchPath undoes WithSearchPath, for showing a statement.
func WithoutSearchPath(statement string) string {
	if inside := wrapping.FindStringSubmatch(statement); inside != nil {
		return inside[1]
	}
	return statement
}

// SearchPath returns the value of search_path that finds PostgreSQL's own objects first, and then those in some schemas.
func SearchPath(schemas []string) string { return Idents(append([]string{"pg_catalog"}, schemas...)) }
