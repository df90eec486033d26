package views

import (
	"encoding/base64"
	"errors"
	"strings"

	"github.com/shardhelm/shardhelm/internal/ops/change"
)

// KeptField is the field in which a page holds the files that were uploaded before, since it cannot fill in a file input.
const KeptField = "kept"

// KeepFiles returns the values of KeptField. They are in base64, because a browser changes the line ends of any other text.
func KeepFiles(files []change.Source) (values []string) {
	for _, file := range files {
		values = append(values, base64.RawURLEncoding.EncodeToString([]byte(file.Name))+"."+base64.RawURLEncoding.EncodeToString(file.Content))
	}
	return values
}

// ParseKeptFile reads one value of KeptField.
func ParseKeptFile(value string) (change.Source, error) {
	encodedName, encodedContent, _ := strings.Cut(value, ".")
	name, nameErr := base64.RawURLEncoding.DecodeString(encodedName)
	content, contentErr := base64.RawURLEncoding.DecodeString(encodedContent)
	if len(name) == 0 {
		nameErr = errors.New("the file has no name")
	}
	return change.Source{Name: strings.ToValidUTF8(string(name), "?"), Content: content}, errors.Join(nameErr, contentErr)
}
