package session

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// The parser reads only UTF-8. In any other encoding it gets each byte as one character, which is all that SQL's syntax needs.

func (s *Session) decodeText(raw string) string {
	if s.parameters["client_encoding"] == "UTF8" || isASCII(raw) {
		return raw
	}
	text, _ := charmap.ISO8859_1.NewDecoder().String(raw) // every byte is a character
	return text
}

func (s *Session) encodeText(text string) string {
	if s.parameters["client_encoding"] == "UTF8" || isASCII(text) {
		return text
	}
	raw, err := charmap.ISO8859_1.NewEncoder().String(text)
	if err != nil {
		return text // an escape such as U&"\20AC" in a name: the coordinator will reject it
	}
	return raw
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// clientOnlyEncodings have characters whose later bytes look like ASCII, such as a backslash.
var clientOnlyEncodings = []string{"SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB"}

// misreads reports whether the coordinator might find a query string's quotes elsewhere than the parser does.
func (s *Session) misreads(raw string) bool {
	return strings.Contains(raw, `\`) &&
		(s.parameters["standard_conforming_strings"] != "on" || !isASCII(raw) && slices.Contains(clientOnlyEncodings, s.parameters["client_encoding"]))
}

func (s *Session) readRequests(raw string) []*script.Request {
	text, hasBackslash := s.decodeText(raw), strings.Contains(raw, `\`)
	requests := script.ReadRequests(text)
	// PostgreSQL reads the whole string before it runs any of it, so a setting in it must not change how the rest is read.
	changes := func(r *script.Request, setting string) bool {
		value, sets := r.Settings[setting]
		return sets && !strings.EqualFold(value, s.parameters[setting])
	}
	if slices.ContainsFunc(requests[:len(requests)-1], func(r *script.Request) bool {
		return hasBackslash && changes(r, "standard_conforming_strings") || !isASCII(raw) && changes(r, "client_encoding")
	}) {
		return []*script.Request{script.Unparsed(text)}
	}
	return requests
}
