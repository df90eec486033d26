package views

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/ops/drift"
)

// The most differences that the page lists for one table, and shards that it names for one worker.
const (
	listedGroups = 50
	listedShards = 12
)

// placeLines says where a difference is, in one line for each node's shards, copy or router.
func placeLines(places []drift.Place) []string {
	var lines []string
	for len(places) > 0 {
		first, n := places[0], 0
		var shards []string
		for ; n < len(places) && places[n].Node == first.Node && places[n].Role == first.Role; n++ {
			if shard := places[n].Shard; shard != nil && n < listedShards {
				shards = append(shards, strconv.Itoa(*shard))
			}
		}
		line := first.Node + ": " + first.Role
		if len(shards) > 1 {
			line += "s"
		}
		if len(shards) > 0 {
			line += " " + strings.Join(shards, ", ")
		}
		if n > listedShards {
			line += fmt.Sprintf(" and %s more", Count(n-listedShards))
		}
		lines, places = append(lines, line), places[n:]
	}
	return lines
}

func stepSQL(step drift.Step) string {
	var sql strings.Builder
	for _, statement := range step.Statements {
		sql.WriteString(statement + ";\n")
	}
	if step.More > 0 {
		sql.WriteString("-- and " + Plural(step.More, "more statement"))
	}
	return strings.TrimSpace(sql.String())
}
