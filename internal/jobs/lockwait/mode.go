package lockwait

// Mode is a table lock level. A greater one is stronger.
type Mode int

// PostgreSQL's table lock levels.
const (
	NoLock Mode = iota
	AccessShare
	RowShare
	RowExclusive
	ShareUpdateExclusive
	Share
	ShareRowExclusive
	Exclusive
	AccessExclusive
)

var modes = [...]struct{ catalog, sql, blocks string }{
	NoLock:               {"", "", ""},
	AccessShare:          {"AccessShareLock", "ACCESS SHARE", "only other schema changes"},
	RowShare:             {"RowShareLock", "ROW SHARE", "only other schema changes"},
	RowExclusive:         {"RowExclusiveLock", "ROW EXCLUSIVE", "only writes to the same rows"},
	ShareUpdateExclusive: {"ShareUpdateExclusiveLock", "SHARE UPDATE EXCLUSIVE", "only vacuum and other schema changes"},
	Share:                {"ShareLock", "SHARE", "writes"},
	ShareRowExclusive:    {"ShareRowExclusiveLock", "SHARE ROW EXCLUSIVE", "writes"},
	Exclusive:            {"ExclusiveLock", "EXCLUSIVE", "writes"},
	AccessExclusive:      {"AccessExclusiveLock", "ACCESS EXCLUSIVE", "reads and writes"},
}

// ParseMode reads a mode as pg_locks shows it. Any other kind of lock is NoLock.
func ParseMode(text string) Mode {
	for mode, names := range modes {
		if names.catalog == text {
			return Mode(mode)
		}
	}
	return NoLock
}

// String returns the mode as LOCK spells it.
func (m Mode) String() string { return modes[m].sql }

// Blocks says in plain words what has to wait for the lock.
func (m Mode) Blocks() string { return modes[m].blocks }

// SQL returns the statement that takes the lock. Every query locks a router
// before its partitions, so they need not be locked with it.
func (l Lock) SQL() string { return "LOCK TABLE ONLY " + l.Table + " IN " + l.Mode.String() + " MODE" }
