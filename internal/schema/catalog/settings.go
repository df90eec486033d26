package catalog

import (
	"context"

	"github.com/shardhelm/shardhelm/queries"
)

// standardSettings decide how the catalog prints names and constants. plan_cache_mode only saves planning each catalog query again.
var standardSettings = queries.SwapSettingsParams{
	Names:    []string{"search_path", "DateStyle", "IntervalStyle", "TimeZone", "extra_float_digits", "quote_all_identifiers", "standard_conforming_strings", "plan_cache_mode"},
	Settings: []string{"pg_catalog", "ISO, MDY", "postgres", "UTC", "3", "off", "on", "force_generic_plan"},
}

// WithStandardSettings runs read, inside a transaction, with the settings that make the
// catalog print the same on every node, and then restores the session's own.
func WithStandardSettings[T any](ctx context.Context, q *queries.Queries, read func() (T, error)) (T, error) {
	former, err := q.SwapSettings(ctx, standardSettings)
	if err != nil {
		var none T
		return none, err
	}
	value, err := read()
	if err == nil {
		_, err = q.SwapSettings(ctx, queries.SwapSettingsParams{Names: standardSettings.Names, Settings: former})
	}
	return value, err
}
