package readiness

import (
	"testing"
)

func TestAssigns(t *testing.T) {
	for body, want := range map[string]bool{
		"BEGIN NEW.tenant := 1; END":          true,
		"BEGIN SELECT 1 INTO new.tenant; END": true,
		"IF x THEN\n  NEW.tenant = 1; END IF": true,
		"IF NEW.tenant = 1 THEN RETURN NULL;": false,
		"BEGIN NEW.other := NEW.tenant; END":  false,
	} {
		if got := assigns(body, "tenant"); got != want {
			t.Errorf("%q: got %t", body, got)
		}
	}
}
