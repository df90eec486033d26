package views

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ got, want string }{
		{Count(0), "0"},
		{Count(999), "999"},
		{Count(1234567), "1,234,567"},
		{Count(-123456), "-123,456"},
		{Plural(1, "shard"), "1 shard"},
		{Plural(10000, "shard"), "10,000 shards"},
		{Bytes(1023), "1023 B"},
		{Bytes(1536), "1.5 kB"},
		{Bytes(1<<20 - 1), "1.0 MB"},
		{Bytes(math.MaxInt64), "8.0 EB"},
		{Duration(-time.Second), "0 ms"},
		{Duration(1250 * time.Millisecond), "1.2 s"},
		{Duration(59900 * time.Millisecond), "1 min 0 s"},
		{Duration(25*time.Hour + time.Minute), "25 h 1 min"},
	} {
		if test.got != test.want {
			t.Errorf("got %q, want %q", test.got, test.want)
		}
	}
}

func TestSQLIsShownAsTyped(t *testing.T) {
	t.Parallel()
	for _, sql := range []string{"", "ALTER TABLE t\n  ADD c int; -- why", "SELECT 'open", "DO $x$ BEGIN END $x$", "a\r\nb é"} {
		var shown strings.Builder
		for _, token := range highlight(sql) {
			shown.WriteString(token.text)
		}
		if shown.String() != sql {
			t.Errorf("%q is shown as %q", sql, shown.String())
		}
	}

	var page strings.Builder
	if err := SQL("SELECT a<b").Render(t.Context(), &page); err != nil {
		t.Fatal(err)
	}
	if want := `<pre class="sql"><code><span class="keyword">SELECT</span> a&lt;b</code></pre>`; page.String() != want {
		t.Errorf("got %s, want %s", &page, want)
	}
}

func TestBarsKeepTheLargestOfManyShards(t *testing.T) {
	t.Parallel()
	values := make([]int64, 10000)
	values[7777] = 5
	drawn := bars(values, Count)
	if got := drawn[7777/40]; len(drawn) != maxBars || got.label != "shard 7777: 5" || got.height != chartHeight {
		t.Errorf("%d bars, with %+v for the largest shard", len(drawn), got)
	}
}
