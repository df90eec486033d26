package rules

import (
	"testing"

	"github.com/shardhelm/shardhelm/queries"
)

func TestLocalesAreComparedByMeaning(t *testing.T) {
	libc := func(name string) queries.DescribeServerRow {
		return queries.DescribeServerRow{LocaleProvider: "libc", LcCollate: name, LcCtype: name}
	}
	icu := func(name, rules string) queries.DescribeServerRow {
		return queries.DescribeServerRow{LocaleProvider: "icu", LcCollate: "C", LcCtype: "C", Locale: name, ICURules: rules}
	}
	for _, test := range []struct {
		coordinator, worker queries.DescribeServerRow
		same                bool
	}{
		{libc("C.utf8"), libc("C.UTF-8"), true},
		{libc("en_US.utf8"), libc("en_US.UTF-8"), true},
		{libc("POSIX"), libc("C"), true},
		{icu("en_US", ""), icu("en-US", ""), true},
		{icu("und", "&c < a"), icu("und", "&c < a"), true},
		{libc("C"), libc("C.UTF-8"), false},
		{libc("en_US.UTF-8"), libc("sv_SE.UTF-8"), false},
		{libc("C"), icu("en-US", ""), false},
		{icu("und", "&c < a"), icu("und", ""), false},
		{icu("und", "&c < a"), icu("und", "&C < a"), false},
	} {
		if problems := CheckLocale(test.coordinator, test.worker, "worker-1"); (len(problems) == 0) != test.same {
			t.Errorf("%s and %s: %v", localeOf(test.coordinator), localeOf(test.worker), problems)
		}
	}
}
