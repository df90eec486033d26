package script

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest script.
const MaxBytes = 10 << 20

// CodeTooLarge is the code of the error for a file over MaxBytes.
const CodeTooLarge = "too_large"

const (
	byteOrderMark = "\uFEFF"
	// endOfFile is what Windows' copy command appends to a file.
	endOfFile = "\x1a"
)

// Decode returns a file as UTF-8 with plain line breaks. Its error is an *Error.
func Decode(file []byte) (string, error) {
	if len(file) > MaxBytes {
		return "", tooLarge()
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return "", notText(Position{Line: 1, Column: 1})
	}
	text := strings.TrimRight(strings.TrimLeft(string(decoded), byteOrderMark), endOfFile)
	text = plainLineBreaks(text)
	// Files that were joined end to end keep their marks, each at the start of a line.
	text = strings.ReplaceAll(text, "\n"+byteOrderMark, "\n")
	if len(text) > MaxBytes {
		return "", tooLarge()
	}
	// The decoder puts U+FFFD where UTF-16 is damaged, so that character counts as text only if the file spells it.
	spelled := utf8.Valid(decoded) && (bytes.Contains(file, []byte("\uFFFD")) || bytes.Contains(file, []byte{0xFD, 0xFF}) || bytes.Contains(file, []byte{0xFF, 0xFD}))
	if offset := strings.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError && !spelled }); offset >= 0 {
		return "", notText(newSource(text).position(offset))
	}
	return text, nil
}

func notText(at Position) error {
	return &Error{Code: "encoding", At: at, Message: "the file is not UTF-8 text, nor UTF-16 with a byte order mark. Save it as UTF-8."}
}

func tooLarge() error {
	return &Error{Code: CodeTooLarge, Message: "The script is larger than 10 MB. Split it, and load bulk data with psql."}
}

var returnsBeforeNewline = regexp.MustCompile(`\r+\n`)

func plainLineBreaks(text string) string {
	if !strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r", "\n")
	}
	return returnsBeforeNewline.ReplaceAllLiteralString(text, "\n")
}
