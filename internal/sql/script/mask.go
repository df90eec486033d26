package script

import (
	"regexp"
	"strings"
)

// Mask stands for a password wherever SQL is shown.
const Mask = "********"

// embeddedPasswords find a password in a comment or a string constant: in SQL, in a connection string and in a URL. The first group
// is kept, and the rest of the match is the password.
var embeddedPasswords = []*regexp.Regexp{
	regexp.MustCompile(`(?i)(password"?\s+e?(?:\\?')+)[^'\\][^']*(?:'{4}[^']*)*`),
	regexp.MustCompile(`(?i)(password\s+\$\w*\$)[^$']+`),
	regexp.MustCompile(`(?i)(password\s*=\s*(?:\\?')+)[^'\\][^']*`),
	regexp.MustCompile(`(?i)(password=|\b(?:host|dbname|user)\s*=[^;]*?password\s*=\s*)[^\s'&\\][^\s'&]*`),
}

var urlPassword = regexp.MustCompile(`(://[^\s:/@']*:)[^\s']+@`)

// maxMaskDepth bounds how many dollar-quoted bodies deep a text is read as SQL.
const maxMaskDepth = 8

// MaskPasswords returns SQL with each password replaced by Mask. The text need not parse, and may be cut short. Only the contents
// of a constant or a comment are ever replaced, so masking cannot hide one of a script's statements.
func MaskPasswords(sql string) string { return maskAt(sql, 0) }

// mistypedPassword finds a role's password in double quotes, or in none.
var mistypedPassword = regexp.MustCompile(`(?i)(\b(?:create|alter)\s+(?:role|user|group)\b[^;']*?\spassword[\s=]+)("[^"]*"?|[^\s;'$=][^\s;']*(?:\s|;|$))`)

// MaskMistypedPasswords is MaskPasswords for SQL that is not going to run. It also hides what was meant as a role's password but
// is no constant. In valid SQL, that could hide a keyword.
func MaskMistypedPasswords(sql string) string {
	if !mayHoldPassword(sql) {
		return sql
	}
	return mistypedPassword.ReplaceAllStringFunc(MaskPasswords(sql), func(match string) string {
		parts := mistypedPassword.FindStringSubmatch(match)
		password := strings.TrimRight(parts[2], "; \t\r\n")
		if strings.EqualFold(password, "null") {
			return match
		}
		return parts[1] + "'" + Mask + "'" + parts[2][len(password):]
	})
}

func maskAt(sql string, depth int) string {
	if !mayHoldPassword(sql) {
		return sql
	}
	var masked strings.Builder
	// expected says that the last word announces a password, as in PASSWORD 'x' or password = 'x'.
	// Named says that some word of the statement does, as in v_password text := 'x'.
	expected, named := false, false
	for rest := sql; rest != ""; {
		length, _ := lexeme(rest)
		piece := rest[:length]
		rest = rest[length:]
		switch tag := dollarTag(piece); {
		case strings.HasPrefix(piece, "--"), strings.HasPrefix(piece, "/*"):
			piece = maskEmbedded(piece)
		case tag != "", piece[0] == '\'', strings.HasPrefix(piece[1:], "'") && piece[0]|0x20 == 'e':
			piece, expected, named = maskConstant(piece, tag, expected, depth), false, false
		case piece == ":" && strings.HasPrefix(rest, "="):
			expected = named
		case strings.TrimSpace(piece) == "", piece == "=", piece == "&", piece == "u", piece == "U":
			// These may stand between the word and its constant.
		default:
			expected = strings.HasSuffix(strings.ToLower(strings.Trim(piece, `"`)), "password")
			named = expected || named && piece != ";"
		}
		masked.WriteString(piece)
	}
	return masked.String()
}

func mayHoldPassword(text string) bool {
	return strings.Contains(text, "://") || strings.Contains(strings.ToLower(text), "password")
}

func dollarTag(piece string) string {
	if piece[0] != '$' {
		return ""
	}
	return dollarQuote.FindString(piece)
}

func maskConstant(constant, tag string, isPassword bool, depth int) string {
	switch {
	case isPassword && constant != "''":
		return "'" + Mask + "'"
	case tag == "" || depth == maxMaskDepth:
		return maskEmbedded(constant)
	}
	body, closed := strings.CutSuffix(constant[len(tag):], tag)
	if connectionString.MatchString(body) {
		body = maskEmbedded(body)
	} else {
		body = maskAt(body, depth+1)
	}
	if !closed {
		return tag + body
	}
	return tag + body + tag
}

// connectionString tells the start of a connection string from that of a function's body.
var connectionString = regexp.MustCompile(`^\s*(?:(?:host|hostaddr|port|dbname|user|password|sslmode|service)\s*=|\w+://)[^;]*$`)

func maskEmbedded(text string) string {
	if !mayHoldPassword(text) {
		return text
	}
	for _, pattern := range embeddedPasswords {
		text = pattern.ReplaceAllString(text, "${1}"+Mask)
	}
	return urlPassword.ReplaceAllString(text, "${1}"+Mask+"@")
}

// HasMask reports whether a password in the SQL is Mask itself, as in a text that was copied from a page.
func HasMask(sql string) bool {
	const other = "masked"
	unmasked := strings.ReplaceAll(sql, Mask, other)
	return unmasked != sql && strings.Count(MaskPasswords(unmasked), other) < strings.Count(unmasked, other)
}
