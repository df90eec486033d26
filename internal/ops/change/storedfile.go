package change

import (
	"bytes"
	"encoding/json"
)

// storedFile is one script as a job keeps it. Typed SQL has no name.
type storedFile struct {
	Text     storedText `json:"text"`
	Name     string     `json:"name"`
	Checksum string     `json:"checksum"`
}

// storedText is stored as an encodedText, since a JSON string may be six times as large as its text, and is copied several times on
// its way to and from the coordinator.
type storedText string

// encodedText is an object, so that a console which expects a string fails rather than runs something else.
type encodedText struct {
	Base64 []byte `json:"base64"`
}

func (t storedText) MarshalJSON() ([]byte, error) { return json.Marshal(encodedText{[]byte(t)}) }

// UnmarshalJSON also reads the plain string of format version 1.
func (t *storedText) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	err := json.Unmarshal(data, &encoded)
	*t = storedText(encoded.Base64)
	return err
}
