package plans

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
