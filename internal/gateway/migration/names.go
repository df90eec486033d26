package migration

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Use says what a statement does with a name.
type Use int

// The uses.
const (
	// Defines changes a relation's definition, which its shards or copies share.
	Defines Use = iota
	// Refers points a foreign key at a table.
	Refers
	// Adorns changes what only a router has, such as a trigger, a grant or a comment. That works without a job too, but then
	// misses the routing workers and the template.
	Adorns
	// Redefines changes a type, a function, an extension or a schema.
	Redefines
)

// Name is a name in a query string, as it is written there.
type Name struct {
	sqltext.Name
	Use Use
}

// Names returns the names that decide whether some statements concern the workers.
func Names(statements []script.Statement) (names []Name) {
	var temporary []string
	add := func(use Use, found []sqltext.Name) {
		for _, name := range found {
			if n := (Name{name, use}); (name.Schema != "" || !slices.Contains(temporary, name.Name)) && !slices.Contains(names, n) {
				names = append(names, n)
			}
		}
	}
	for _, st := range statements {
		if st.Temporary != "" {
			temporary = append(temporary, st.Temporary)
			continue
		}
		add(Refers, st.References)
		for _, object := range st.Objects {
			add(Redefines, []sqltext.Name{{Name: object}})
		}
		switch cmd := st.Command.(type) {
		case script.CreateTable:
			add(Defines, cmd.Parents)
		case script.AlterTable, script.CreateIndex, script.Drop, script.Rename, script.SetSchema, script.Policy:
			add(Defines, st.Targets)
		case script.Comment, script.CreateTrigger, script.DropOrRenameTrigger, script.Definition:
			add(Adorns, st.Targets)
		case script.Maintain:
			if cmd.Reindexes || cmd.Rewrites {
				add(Adorns, st.Targets)
			}
		}
	}
	return names
}

var readsSetting = regexp.MustCompile(`(?i)current_setting\s*\(\s*'+([\w$.]+)'`)

// SettingsRead returns the settings that a query string reads by name. PostgreSQL cannot list a session's custom ones.
func SettingsRead(query string) (names []string) {
	for _, match := range readsSetting.FindAllStringSubmatch(query, -1) {
		names = append(names, match[1])
	}
	return names
}

// hasWord reports whether a name stands anywhere in a query string, a function's body included.
func hasWord(query, name string) bool {
	found, err := regexp.MatchString(`(?i)(^|\W)`+regexp.QuoteMeta(strings.ReplaceAll(name, `"`, `""`))+`($|\W)`, query)
	return found || err != nil
}

// Accepted returns the value that change.AcceptSetting has at the last statement of a query string that is no SET.
func Accepted(requests []*script.Request, before string) (accepted string) {
	inForce := before
	for _, r := range requests {
		st, _ := script.ParseStatement(r.SQL, 1) // one that does not parse is no SET
		if setting, isSetting := st.Command.(script.Setting); !isSetting {
			accepted = inForce
		} else if setting.Name == change.AcceptSetting || setting.Name == "" {
			inForce = cmp.Or(r.Settings[change.AcceptSetting], setting.Value)
		}
	}
	return accepted
}
