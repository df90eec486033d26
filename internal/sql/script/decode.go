package script

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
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
	if order, wide := utf16Order(file); wide {
		file = fromUTF16(file, order)
	}
	text := strings.TrimRight(strings.TrimLeft(string(file), byteOrderMark), endOfFile)
	text = plainLineBreaks(text)
	// Files that were joined end to end keep their marks, each at the start of a line.
	text = strings.ReplaceAll(text, "\n"+byteOrderMark, "\n")
	if len(text) > MaxBytes {
		return "", tooLarge()
	}
	for offset, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)) {
			return "", &Error{Code: "encoding", At: newSource(text).position(offset),
				Message: "the file is not UTF-8 or UTF-16 text. Save it as UTF-8."}
		}
	}
	return text, nil
}

func tooLarge() error {
	return &Error{Code: CodeTooLarge, Message: "The script is larger than 10 MB. Split it, and load bulk data with psql."}
}

func plainLineBreaks(text string) string {
	if !strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r", "\n")
	}
	var plain strings.Builder
	for line := range strings.Lines(text) {
		if content, ended := strings.CutSuffix(line, "\n"); ended {
			plain.WriteString(strings.TrimRight(content, "\r"))
			line = "\n"
		}
		plain.WriteString(line)
	}
	return plain.String()
}

// utf16Order knows UTF-16 by its mark, or by the zero half of its first character.
func utf16Order(file []byte) (order binary.ByteOrder, wide bool) {
	switch {
	case len(file) < 2:
		return nil, false
	case bytes.HasPrefix(file, []byte{0xFF, 0xFE}), file[0] != 0 && file[1] == 0:
		return binary.LittleEndian, true
	case bytes.HasPrefix(file, []byte{0xFE, 0xFF}), file[0] == 0 && file[1] != 0:
		return binary.BigEndian, true
	}
	return nil, false
}

// fromUTF16 converts to UTF-8. It ends with a zero where the file stops being UTF-16.
func fromUTF16(file []byte, order binary.ByteOrder) []byte {
	text := make([]byte, 0, len(file)/2)
	for ; len(file) >= 2; file = file[2:] {
		r := rune(order.Uint16(file))
		if utf16.IsSurrogate(r) {
			if len(file) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(file[2:]))); r == unicode.ReplacementChar {
				break
			}
			file = file[2:]
		}
		text = utf8.AppendRune(text, r)
	}
	if len(file) > 0 {
		return append(text, 0)
	}
	return text
}
