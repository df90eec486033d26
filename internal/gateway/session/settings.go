package session

import (
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// settingsLast is how long settings are trusted. A trigger or a reload of the server's configuration changes them unseen.
const settingsLast = time.Second

// settings are those of the client's settings that the workers must follow, and that the coordinator does not report by itself.
type settings struct {
	// repeatable says that the isolation level is above READ COMMITTED.
	repeatable bool
	// readAt is zero once a statement may have changed them.
	readAt time.Time
	// changedInTransaction says that the end of the transaction, or of a savepoint, may change them back.
	changedInTransaction bool
}

func (st *settings) noteChange() { st.readAt, st.changedInTransaction = time.Time{}, true }

func (st *settings) noteRollback() {
	if st.changedInTransaction {
		st.readAt = time.Time{}
	}
}

// refreshSettings reads the settings again if they may have changed. It uses SHOW, which takes no snapshot.
func (s *Session) refreshSettings() error {
	if s.status == wire.InFailed || time.Since(s.settings.readAt) < settingsLast {
		return nil
	}
	// VACUUM, and a procedure that commits, must be the first statement of their transaction.
	first := s.status == wire.Idle && !s.started
	isolation, timeout, token := s.call("SHOW transaction_isolation", arguments{}), s.call("SHOW lock_timeout", arguments{}), s.call("SHOW "+linkNameSetting, arguments{})
	if first {
		s.sendSync()
	}
	if err := s.drain(); err != nil {
		return err
	}
	if token.text() != s.linkName {
		return refuseToken().Ending()
	}
	s.settings.repeatable, s.settings.readAt = !strings.HasPrefix(isolation.text(), "read "), time.Now()
	s.workers.Follow(remote.Settings{Repeatable: s.settings.repeatable, LockTimeout: timeout.text()})
	return nil
}
