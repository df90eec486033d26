//go:build full

package gateway

import (
	"io"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// repeated reads as a line again and again.
type repeated struct {
	line string
	at   int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.line[r.at:])
	r.at = (r.at + n) % len(r.line)
	return n, nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func TestTwoGigabytesPassInLittleMemory(t *testing.T) {
	const rowBytes, rows, most = 16 << 10, 128 << 10, 100 << 20
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int, body text)")
	c.Distribute("t", "k", 4)
	first, second := c.UseGateways(rig.GatewayOptions{Program: rig.Build(t)})
	conn := connect(t, second.URLFor(rig.AppRole))

	// The bodies compress, so they take little disk.
	lines := "1\t" + strings.Repeat("x", rowBytes-3) + "\n" + "3\t" + strings.Repeat("y", rowBytes-3) + "\n"
	if tag, err := conn.CopyFrom(t.Context(), io.LimitReader(&repeated{line: lines}, rows*rowBytes), "COPY t FROM STDIN"); err != nil || tag.RowsAffected() != rows {
		t.Fatalf("COPY FROM gave %s, %v", tag, err)
	}
	var copied counter
	if _, err := conn.CopyTo(t.Context(), &copied, "COPY t TO STDOUT"); err != nil || copied != rows*rowBytes {
		t.Errorf("COPY TO gave %d bytes, %v", copied, err)
	}
	read, result := 0, conn.ExecParams(t.Context(), "SELECT body FROM t", nil, nil, nil, nil)
	for result.NextRow() {
		read += len(result.Values()[0])
	}
	if _, err := result.Close(); err != nil || read != rows*(rowBytes-3) {
		t.Errorf("the query gave %d bytes, %v", read, err)
	}
	for _, g := range []*rig.Gateway{first, second} {
		peak := g.Command.PeakMemory()
		if t.Logf("the gateway at %s has needed %d MB", g.Address, peak>>20); peak > most {
			t.Errorf("that is more than %d MB", most>>20)
		}
	}
}
