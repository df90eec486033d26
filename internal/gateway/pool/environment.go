package pool

import (
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Followed lists the settings on which the meaning of a statement, or the form of its answer, depends.
var Followed = [...]string{
	"search_path", "client_encoding", "client_min_messages", "lock_timeout",
	"TimeZone", "timezone_abbreviations", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "xmlbinary", "xmloption",
	"lc_monetary", "lc_numeric", "lc_time", "default_text_search_config", "array_nulls", "transform_null_equals", "quote_all_identifiers",
	"pg_trgm.similarity_threshold", "pg_trgm.word_similarity_threshold", "pg_trgm.strict_word_similarity_threshold",
}

// Environment holds a value, as SQL, for each of Followed. An empty one stands for the value that a link has.
type Environment [len(Followed)]string

// NewEnvironment returns the environment that has a search path, unless that is empty, and some settings by their names.
func NewEnvironment(path []string, settings map[string]string) *Environment {
	e := &Environment{sqltext.Idents(path)}
	for i, name := range Followed[1:] {
		if value := settings[name]; value != "" {
			e[i+1] = sqltext.Literal(value)
		}
	}
	return e
}

// ChangeFrom returns the statements that lead from another environment to this one. The verb is SET or SET LOCAL.
func (e *Environment) ChangeFrom(former *Environment, verb string) (statements []string) {
	if e == former {
		return nil
	}
	for i, value := range e {
		if value == former[i] {
			continue
		} else if value == "" {
			value = "DEFAULT"
		}
		statements = append(statements, verb+" "+Followed[i]+" TO "+value)
	}
	return statements
}

// SendEnvironment buffers what gives the session an environment, and returns how many requests that takes.
// The connection must be outside a transaction, and have nothing buffered.
func (c *Conn) SendEnvironment(wanted *Environment) (requests int) {
	statements := wanted.ChangeFrom(c.environment, "SET")
	if len(statements) == 0 {
		return 0
	}
	c.SendQuery(strings.Join(statements, "; "))
	c.nextEnvironment = wanted
	return 1
}
