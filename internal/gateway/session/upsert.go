package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// readClauseSettings reads what the meaning of a clause depends on. The coordinator reports some of these, but only at a Sync.
const readClauseSettings = `pg_catalog.json_build_object('time_zone', pg_catalog.current_setting('TimeZone'),
	'date_style', pg_catalog.current_setting('DateStyle'), 'interval_style', pg_catalog.current_setting('IntervalStyle'),
	'text_search', pg_catalog.current_setting('default_text_search_config'), 'token', pg_catalog.current_setting('` + linkNameSetting + `'),
	'client_encoding', pg_catalog.current_setting('client_encoding'), 'standard_strings', pg_catalog.current_setting('standard_conforming_strings'))`

type clauseSettings struct {
	TimeZone        string `json:"time_zone"`
	DateStyle       string `json:"date_style"`
	IntervalStyle   string `json:"interval_style"`
	TextSearch      string `json:"text_search"`
	Token           string `json:"token"`
	ClientEncoding  string `json:"client_encoding"`
	StandardStrings string `json:"standard_strings"`
}

// links is the answer of shardhelm_gateway.describe_links.
type links struct {
	On   bool `json:"on"`
	Open []struct {
		Server string `json:"server"`
		Valid  bool   `json:"valid"`
	} `json:"links"`
}

// value is the answer of shardhelm_gateway.describe_value. Its text is nil for NULL.
type value struct {
	Type sqltext.Name `json:"type"`
	Text []byte       `json:"text"`
}

// planUpserts makes the clauses that take the markers' places on the shards. They run there as the link's
// role, so this is where the client's privileges are checked, and where the values of its session are filled in.
func (s *Session) planUpserts(st *statement, names resolver) error {
	answers := make([]*reply, len(st.rewritten.Upserts))
	for i, u := range st.rewritten.Upserts {
		if refusal := checkUpsert(u, names); refusal != nil {
			return s.refuse(notSupported(refusal))
		}
		answers[i] = s.call(upsertQuery(u, names.relations[u.Table].oid), st.arguments)
	}
	session := s.call("SELECT shardhelm_gateway.describe_links(true), "+readClauseSettings, arguments{})
	if err := s.drain(); err != nil {
		return err
	}
	var open links
	var settings clauseSettings
	if err := errors.Join(scanJSON(s, session, 0, &open), scanJSON(s, session, 1, &settings)); err != nil {
		return err
	}
	if refusal := s.checkLinks(open, settings.Token, st.rewritten.Upserts[0].Table); refusal != nil {
		return s.refuse(refusal)
	}
	path := make([]string, len(names.Path))
	for i, schema := range names.Path {
		path[i] = s.encodeText(schema)
	}
	st.onWorkers.UpsertEnvironment = pool.NewEnvironment(path, map[string]string{
		"TimeZone": settings.TimeZone, "DateStyle": settings.DateStyle, "IntervalStyle": settings.IntervalStyle,
		"default_text_search_config": s.encodeText(settings.TextSearch), "lock_timeout": s.settings.lockTimeout,
	})
	for i, u := range st.rewritten.Upserts {
		onShards, err := s.completeUpsert(u, answers[i], names, settings)
		if refusal, refused := errors.AsType[*script.RefusalError](err); refused {
			return s.refuse(notSupported(refusal))
		} else if err != nil {
			return err
		}
		st.onWorkers.Upserts = append(st.onWorkers.Upserts, onShards)
	}
	return nil
}

func checkUpsert(u *script.Upsert, names resolver) *script.RefusalError {
	const updateThenInsert = "Use an UPDATE, and then an INSERT with a bare ON CONFLICT DO NOTHING."
	switch table := names.relations[u.Table]; {
	case table.UpdateTrigger != "" && len(u.Updated) > 0:
		return script.RefuseUpsert(u.Table, "DO UPDATE beside the trigger "+sqltext.Ident(table.UpdateTrigger), updateThenInsert)
	case table.SecondWriter != "":
		return script.RefuseUpsert(u.Table, "beside the function "+sqltext.Ident(table.SecondWriter)+", which may insert into the same table,", updateThenInsert)
	}
	for _, operator := range u.Operators {
		if !names.WorkersHaveOperator(operator) {
			return script.RefuseUpsert(u.Table, "with the application's own operator "+operator.Name, script.MoveIntoRow)
		}
	}
	for _, name := range u.Types {
		if !names.WorkersHaveType(name) {
			return script.RefuseUpsert(u.Table, "with the type "+name.String(), script.MoveIntoRow)
		}
	}
	return nil
}

func upsertQuery(u *script.Upsert, table uint32) string {
	list := func(columns []string) string {
		encoded, _ := json.Marshal(append([]string{}, columns...)) // strings always encode
		return sqltext.Literal(string(encoded))
	}
	// PostgreSQL asks for the privilege to read the conflict's columns even with DO NOTHING.
	outputs := []string{fmt.Sprintf("shardhelm_gateway.check_upsert(%d, %s, %s, %s)", table, list(u.Selected), list(u.Updated), sqltext.Literal(u.Constraint))}
	for _, expression := range u.Values {
		outputs = append(outputs, "shardhelm_gateway.describe_value("+expression+")")
	}
	return "SELECT " + strings.Join(outputs, ", ")
}

// checkLinks refuses an upsert unless every link of the session leads here. On any other, the marker would run as it is.
func (s *Session) checkLinks(l links, token string, table sqltext.Name) *wire.Error {
	if s.settings.repeatable {
		address, err := s.server.Cluster.Queries.GetGatewayLinkAddress(s.ctx)
		if l.On = address != ""; err != nil {
			return s.lostCoordinator(err)
		}
	}
	if !l.On {
		return notSupported(script.RefuseUpsert(table, "while the gateway is switched off", "Switch it on, on the Gateway page of the Shardhelm console."))
	}
	if token != s.linkName {
		return refuseToken()
	}
	if s.hasOtherLink(l) {
		return wire.Errorf(pgerrcode.SerializationFailure, "this transaction has reached a worker without the gateway, so it cannot run an upsert").
			WithHint("Retry the transaction. The gateway was probably switched on after it began.")
	}
	return nil
}

// hasOtherLink reports whether the session has a link that leads straight to a worker.
func (s *Session) hasOtherLink(l links) bool {
	for _, link := range l.Open {
		// A link that is no longer valid stays open only until the transaction ends.
		if worker, ours := topology.ParseLinkServer(link.Server); ours {
			if attached, inTransaction := s.workers.LinkState(worker); !attached || !link.Valid && !inTransaction {
				return true
			}
		}
	}
	return false
}

func (s *Session) lostCoordinator(err error) *wire.Error {
	return wire.Errorf(pgerrcode.ConnectionFailure, "the gateway could not read from the coordinator on its own connection: %s", pgerr.Describe(err))
}

func (s *Session) completeUpsert(u *script.Upsert, answer *reply, names resolver, settings clauseSettings) (remote.Upsert, error) {
	table := names.relations[u.Table]
	var key []string
	if err := scanJSON(s, answer, 0, &key); err != nil {
		return remote.Upsert{}, err
	}
	if !table.Partitioned {
		key = nil // only in a partition does the constraint have another name
	}
	constants := make([]string, len(u.Values))
	onShards := remote.Upsert{Alias: s.encodeText(u.Alias)}
	written := []string{u.Clause(constants, key), u.Alias, strings.Join(names.Path, "")}
	for _, leaf := range table.Leaves {
		written, leaf.Name = append(written, leaf.Name), s.encodeText(leaf.Name)
		onShards.Shards = append(onShards.Shards, leaf.ShardName)
	}
	if reason := settings.misreads(strings.Join(written, ""), names.Encoding); reason != "" {
		return onShards, script.RefuseUpsert(u.Table, reason, "Change that setting for this session.")
	}
	for i := range u.Values {
		var v value
		if err := scanJSON(s, answer, i+1, &v); err != nil {
			return onShards, err
		}
		if !names.WorkersHaveType(v.Type) {
			return onShards, script.RefuseUpsert(u.Table, "with a value of the type "+v.Type.String(), script.MoveIntoRow)
		}
		if constants[i] = "(NULL::" + v.Type.String() + ")"; v.Text != nil {
			constants[i] = "(" + sqltext.Literal(s.decodeText(string(v.Text))) + "::" + v.Type.String() + ")"
		}
	}
	onShards.Clause = s.encodeText(u.Clause(constants, key))
	return onShards, nil
}

// misreads returns the setting under which a worker would read some text of the client's differently, or "".
func (c clauseSettings) misreads(text, serverEncoding string) string {
	switch {
	case !strings.HasPrefix(c.DateStyle, "ISO"):
		return "under a DateStyle other than ISO"
	case c.StandardStrings != "on" && strings.Contains(text, `\`):
		return "with a backslash, while standard_conforming_strings is off,"
	case !isASCII(text) && !slices.Contains([]string{serverEncoding, "SQL_ASCII"}, c.ClientEncoding):
		return "with characters outside ASCII, while client_encoding is not the database's,"
	}
	return ""
}
