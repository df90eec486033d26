package session

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// held is the messages that lead up to the Execute of the unnamed portal, for a statement that the coordinator may not need to see.
// They are answered with that Execute. If anything else follows them, they go to the coordinator after all.
type held struct {
	// parsed is the unnamed statement of a Parse.
	parsed *prepared
	// bound is the statement of a Bind, whose body is kept, and decoded in bind.
	bound     *prepared
	body      []byte
	bind      pgproto3.Bind
	described bool
}

func (h *held) any() bool { return h.parsed != nil || h.bound != nil }

func (h *held) clear() {
	if h.parsed, h.bound, h.described = nil, nil, false; cap(h.body) > wire.SmallLimit {
		h.body, h.bind = nil, pgproto3.Bind{}
	}
}

// goOnWith reports whether a message is the next on the way to that Execute.
func (h *held) goOnWith(message byte, body []byte) bool {
	switch message {
	case wire.Bind:
		return h.bound == nil && bytes.HasPrefix(body, []byte("\x00\x00"))
	case wire.Describe:
		return h.bound != nil && !h.described && string(body) == "P\x00"
	case wire.Execute:
		return h.bound != nil && bytes.HasPrefix(body, []byte("\x00"))
	}
	return false
}

// mayHold reports whether a statement might run without the coordinator.
func (s *Session) mayHold(p *prepared) bool {
	if p.shape == nil || s.status == wire.InFailed || s.server.RoutesAll {
		return false
	}
	switch r := p.outline(); r.Kind {
	case script.BeginRequest:
		return s.status == wire.Idle && !r.ChangesSettings
	case script.CommitRequest, script.RollbackRequest:
		return s.untold.begin && !r.Chains
	}
	return s.whyAlwaysRouted(p) == ""
}

// forwardHeld sends the held messages to the coordinator. The reason says why their statement is routed.
func (s *Session) forwardHeld(reason string) error {
	h := &s.held
	defer h.clear()
	if h.parsed != nil {
		s.forwardParse(h.parsed, h.parsed.unsent)
	}
	if h.bound == nil {
		return nil
	}
	err := s.forwardBind(&h.bind, h.body, reason)
	if err == nil && h.described {
		s.forward(wire.Describe, []byte("P\x00"))
	}
	return err
}
