package rules

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// CheckLocale refuses a worker whose database hashes, sorts or classifies text in another way than the coordinator's.
func CheckLocale(coordinator, worker queries.DescribeServerRow, workerName string) []verdict.Problem {
	var problems []verdict.Problem
	if worker.Encoding != coordinator.Encoding {
		problems = append(problems, verdict.Problemf("encoding", "The encoding of %s is %s and the coordinator's is %s, so text keys "+
			"would hash differently. Create the worker's database with the coordinator's encoding.", workerName, worker.Encoding, coordinator.Encoding))
	}
	if ours, theirs := localeOf(coordinator), localeOf(worker); ours.canonical() != theirs.canonical() {
		problems = append(problems, verdict.Problemf("locale", "The locale of %s is %q and the coordinator's is %q, so text would "+
			"sort differently. Create the worker's database with the coordinator's locale.", workerName, theirs, ours))
	}
	return problems
}

// CompareLocales reads the locales of two nodes and calls CheckLocale.
func CompareLocales(ctx context.Context, coordinator, worker *queries.Queries, workerName string) ([]verdict.Problem, error) {
	ours, err := coordinator.DescribeServer(ctx)
	if err != nil {
		return nil, err
	}
	theirs, err := worker.DescribeServer(ctx)
	if err != nil {
		return nil, err
	}
	return CheckLocale(ours, theirs, workerName), nil
}

// locale is all that decides how a database's default collation treats text.
type locale struct{ provider, collate, ctype, name, rules string }

func localeOf(s queries.DescribeServerRow) locale {
	return locale{provider: s.LocaleProvider, collate: s.LcCollate, ctype: s.LcCtype, name: s.Locale, rules: s.ICURules}
}

func (l locale) String() string {
	text := "collate " + l.collate + " ctype " + l.ctype
	if l.name != "" {
		text += " " + l.provider + " locale " + l.name
	}
	if l.rules != "" {
		text += " rules " + l.rules
	}
	return text
}

// canonical gives the spellings of one locale the same value.
func (l locale) canonical() locale {
	l.collate, l.ctype, l.name = canonicalName(l.collate), canonicalName(l.ctype), canonicalName(l.name)
	return l
}

func canonicalName(name string) string {
	if name == "POSIX" {
		name = "C"
	}
	language, codeset, _ := strings.Cut(strings.ToLower(name), ".")
	return strings.ReplaceAll(language, "_", "-") + "." + strings.ReplaceAll(codeset, "-", "")
}

// CheckReservedColumns refuses the columns of a table whose names a worker's version reserves and the coordinator's does not.
// The coordinator would send them without quotes, and the worker would read a keyword: system_user, for one, as a function.
func CheckReservedColumns(ctx context.Context, coordinator, worker *queries.Queries, workerName string, table sqltext.Name, columns []string) ([]verdict.Problem, error) {
	unquoted := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return !sqltext.IsKeyword(name) })
	if len(unquoted) == 0 {
		return nil, nil
	}
	quoted, err := coordinator.ListKeywords(ctx, unquoted)
	for _, keyword := range quoted {
		unquoted = slices.DeleteFunc(unquoted, func(name string) bool { return name == keyword.Word })
	}
	if err != nil || len(unquoted) == 0 {
		return nil, err
	}
	keywords, err := worker.ListKeywords(ctx, unquoted)
	var problems []verdict.Problem
	for _, keyword := range keywords {
		if keyword.Reserved {
			problems = append(problems, verdict.Problemf("reserved_name", "The newer PostgreSQL of %s reserves the name of column %s of %s. "+
				"The coordinator would send it without quotes, and queries would silently read something else. Use another name, or upgrade the coordinator.",
				workerName, keyword.Word, table,
			).WithFix("-- This gives up a column's name.\n"+ddl.Table.Alter(table, ddl.FixReservedName(keyword.Word))+";"))
		}
	}
	return problems, err
}
