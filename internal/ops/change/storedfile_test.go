package change

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAStoredScriptIsReadBackAndGrowsByAThird(t *testing.T) {
	for _, piece := range []string{"", "a", "<", "\x01", "\n", `"`, "é"} {
		stored := storedFile{Text: storedText(strings.Repeat(piece, 3000)), Name: "a.sql", Checksum: "c"}
		data, err := json.Marshal(stored)
		if most := len(stored.Text)*4/3 + 100; err != nil || len(data) > most {
			t.Errorf("%q takes %d bytes, want at most %d: %v", piece, len(data), most, err)
		}
		var read storedFile
		if err := json.Unmarshal(data, &read); err != nil || read != stored {
			t.Errorf("%q is not read back: %v", piece, err)
		}
	}
}

func TestAScriptOfFormatOneIsRead(t *testing.T) {
	var read spec
	err := json.Unmarshal([]byte(`{"name": "a.sql", "text": "SELECT 1 \u003c 2;\n", "checksum": "c"}`), &read)
	if want := (storedFile{Text: "SELECT 1 < 2;\n", Name: "a.sql", Checksum: "c"}); err != nil || read.storedFile != want {
		t.Errorf("got %+v, %v, want %+v", read.storedFile, err, want)
	}
}
