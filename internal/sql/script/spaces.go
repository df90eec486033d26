package script

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// OddSpaceHint names a cause that PostgreSQL's own message hides: it reads such a space as a letter.
const OddSpaceHint = "holds no-break spaces or other invisible characters, as text copied from a web page may; replace them with plain spaces."

// OddSpace returns the offset of the first space outside quotes and comments that SQL does not count as one, or -1.
func OddSpace(sql string) int {
	for at := 0; at < len(sql); {
		length, complete := lexeme(sql[at:])
		if !complete && startsWord(sql[at]) {
			if i := strings.IndexFunc(sql[at:at+length], isOddSpace); i >= 0 {
				return at + i
			}
		}
		at += length
	}
	return -1
}

func isOddSpace(r rune) bool {
	return r >= utf8.RuneSelf && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r))
}
