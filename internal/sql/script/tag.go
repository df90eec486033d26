package script

import (
	"slices"
	"strings"
)

// Tag returns the command tag of a statement on tables, indexes or schemas, of a setting, or of a transaction's start or end. That of
// a write lacks its number of rows.
func (st Statement) Tag() string {
	word := func(i int) string { return strings.ToUpper(st.src.word(st.span.from + i)) }
	switch first := word(0); first {
	case "CREATE", "ALTER", "DROP":
		kind := 1
		for slices.Contains([]string{"UNIQUE", "UNLOGGED"}, word(kind)) {
			kind++
		}
		return first + " " + word(kind)
	case "START":
		return "START TRANSACTION"
	case "END":
		return "COMMIT"
	case "ANALYSE":
		return "ANALYZE"
	case "TRUNCATE":
		return "TRUNCATE TABLE"
	case "INSERT":
		return "INSERT 0"
	case "SELECT":
		return "SELECT 1" // it calls set_config
	default:
		if _, constraints := st.Command.(SetConstraints); constraints {
			return "SET CONSTRAINTS"
		}
		return first
	}
}
