package distribution

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestWritersOpenTheirLinksBeforeTheCutover(t *testing.T) {
	t.Parallel()
	rig.New(t, rig.Options{Workers: 2}).WantLinksOpenedEarly()
}
