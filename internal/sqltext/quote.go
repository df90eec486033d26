// Package sqltext is the one place where names and values become SQL text.
package sqltext

import "strings"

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
