// Package e2e tests the whole product, against real PostgreSQL servers and a
// real browser. The build tag "full" adds the long suites.
package e2e

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
