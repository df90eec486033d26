package handlers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
)

func TestFormFields(t *testing.T) {
	text := func(f *Form) any { return f.text("x") }
	onOff := func(f *Form) any { return f.onOff("x", true) }
	integer := func(f *Form) any { return f.integer("x", 4, 1, 64) }
	table := func(f *Form) any { return f.tableName("x", f.text("x")).Name }
	locks := func(maxTimeout time.Duration) func(*Form) any {
		return func(f *Form) any { return f.lockPolicy(lockwait.Default, maxTimeout) }
	}
	for _, tt := range []struct {
		query string
		read  func(*Form) any
		// rejected is the field that gets a problem, if any.
		want, rejected string
	}{
		{"x=+a+&x=a", text, "a", ""},
		{"x=a&x=b", text, "a", "x"},
		{"x=%ff", text, "", "x"},
		{"x=a%00", text, "", "x"},
		{"", onOff, "true", ""},
		{"x=off", onOff, "false", ""},
		{"x=no", onOff, "true", "x"},
		{"x=", integer, "4", ""},
		{"x=64", integer, "64", ""},
		{"x=65", integer, "4", "x"},
		{"x=1.5", integer, "4", "x"},
		{"x=Shop.Orders", table, "orders", ""},
		{"x=a.b.c", table, "", "x"},
		{"", locks(maxLockTimeout), "{500ms 5m0s}", ""},
		{"lock_timeout=1ms&retry_for=0", locks(maxLockTimeout), "{1ms 0s}", ""},
		{"lock_timeout=10s&retry_for=24h", locks(maxLockTimeout), "{10s 24h0m0s}", ""},
		{"lock_timeout=11s", locks(maxLockTimeout), "{500ms 5m0s}", "lock_timeout"},
		{"lock_timeout=0", locks(maxLockTimeout), "{500ms 5m0s}", "lock_timeout"},
		{"lock_timeout=200", locks(maxLockTimeout), "{500ms 5m0s}", "lock_timeout"},
		{"retry_for=25h", locks(maxLockTimeout), "{500ms 5m0s}", "retry_for"},
		{"lock_timeout=1h", locks(maxChangeLockTimeout), "{1h0m0s 5m0s}", ""},
		{"lock_timeout=61m", locks(maxChangeLockTimeout), "{500ms 5m0s}", "lock_timeout"},
	} {
		f, err := readForm(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?"+tt.query, nil))
		if err != nil {
			t.Fatal(err)
		}
		got, rejected := fmt.Sprint(tt.read(f)), ""
		if f.err() != nil {
			rejected = f.problems[0].Field
		}
		if got != tt.want || rejected != tt.rejected {
			t.Errorf("%q: got %q and rejected %q, want %q and %q", tt.query, got, rejected, tt.want, tt.rejected)
		}
	}
}

func TestFormBodies(t *testing.T) {
	const encoded = "application/x-www-form-urlencoded"
	for _, tt := range []struct {
		contentType, body string
		want              int
	}{
		{encoded, "x=1", http.StatusOK},
		{"multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=\"x\"\r\n\r\n1\r\n--b--\r\n", http.StatusOK},
		{encoded, "x=%zz", http.StatusBadRequest},
		{"application/json", `{"x":1}`, http.StatusUnsupportedMediaType},
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(tt.body))
		r.Header.Set("Content-Type", tt.contentType)
		got := http.StatusOK
		if f, err := readForm(r); err != nil {
			got = failureOf(err).status
		} else if f.text("x") != "1" {
			t.Errorf("%q was read as %v", tt.body, f.values)
		}
		if got != tt.want {
			t.Errorf("%q: got status %d, want %d", tt.body, got, tt.want)
		}
	}
}
