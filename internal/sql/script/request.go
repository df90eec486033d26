package script

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// RequestKind says what a client's statement does to its session and its transaction.
type RequestKind int

// The kinds.
const (
	// OpaqueRequest is text that the parser does not accept, and that may hold several statements of any kind.
	OpaqueRequest RequestKind = iota
	// ReadRequest is a query that neither writes nor locks, unless a function or a view that it uses does.
	ReadRequest
	// WriteRequest is any other statement that may use a table, or one that the parser does not accept.
	WriteRequest
	// FetchRequest is FETCH or MOVE.
	FetchRequest
	// ProcedureRequest is CALL or DO, which may commit by itself.
	ProcedureRequest
	// ExecuteRequest is EXECUTE.
	ExecuteRequest
	// ConstraintsRequest is SET CONSTRAINTS.
	ConstraintsRequest

	// SessionRequest uses no table's rows, as with SHOW and LISTEN. Nor do the kinds below.
	SessionRequest
	// SettingRequest is SET, RESET or a DISCARD that keeps prepared statements.
	SettingRequest
	// PrepareRequest prepares Prepared under Name.
	PrepareRequest
	// DeallocateRequest drops the prepared statement that Name names, or all if that is empty. DISCARD ALL is one.
	DeallocateRequest

	// BeginRequest and the kinds below control the transaction. Name is a savepoint's.
	BeginRequest
	CommitRequest
	RollbackRequest
	SavepointRequest
	ReleaseRequest
	RollbackToRequest
	PrepareTransactionRequest
)

// UsesRows reports whether a statement of the kind can reach a worker.
func (k RequestKind) UsesRows() bool { return k < SessionRequest }

// ControlsTransaction reports whether the kind begins or ends a transaction or a savepoint.
func (k RequestKind) ControlsTransaction() bool { return k >= BeginRequest }

// LockStrength is the strength of a row lock, as a locking clause spells it after FOR.
type LockStrength string

// The strengths.
const (
	ForKeyShare    LockStrength = "KEY SHARE"
	ForShare       LockStrength = "SHARE"
	ForNoKeyUpdate LockStrength = "NO KEY UPDATE"
	ForUpdate      LockStrength = "UPDATE"
)

var lockStrengths = map[pg.LockClauseStrength]LockStrength{
	pg.LockClauseStrength_LCS_FORKEYSHARE: ForKeyShare, pg.LockClauseStrength_LCS_FORSHARE: ForShare,
	pg.LockClauseStrength_LCS_FORNOKEYUPDATE: ForNoKeyUpdate, pg.LockClauseStrength_LCS_FORUPDATE: ForUpdate,
}

// Request is one statement that a client sends to a gateway.
type Request struct {
	SQL string
	// Offset counts the characters before the statement in its query string.
	Offset int
	Kind   RequestKind
	Name   string
	// Prepared is the statement inside a PREPARE, and Arguments what follows the name in an EXECUTE.
	Prepared  *Request
	Arguments string
	// Executes names the prepared statement that it runs, be that within EXPLAIN or CREATE TABLE AS.
	Executes string

	// Unparsed says that nothing is known of it but its text.
	Unparsed bool
	// IsQuery says that it is a SELECT, INSERT, UPDATE, DELETE or MERGE that creates no table, and Merges that it is or holds a MERGE.
	IsQuery, Merges bool
	// Tag is the command tag of a statement that begins a transaction.
	Tag string

	// Functions holds the names of those that the statement calls, without their schemas.
	Functions []string
	Relations []sqltext.Name
	// Updated holds those of the relations that are the target of an UPDATE.
	Updated []string
	// Locks holds the strengths of its locking clauses.
	Locks []LockStrength
	// Settings holds the settings that it sets by a constant name, in lower case, with each value that is one word or string.
	Settings map[string]string
	// ChangesSettings says that it may change any, as SET or BEGIN with an isolation level does.
	ChangesSettings bool
	Deletes         bool
	// MayLockForUpdate says that it has a FOR UPDATE clause, or may run a query that does.
	MayLockForUpdate bool
	// QuotesForUpdate says that one of its strings has those words, which a function or a DO block might run.
	QuotesForUpdate bool
	// ChangesCatalog says that it may be DDL, and HoldsCursor that it declares one WITH HOLD, which is read at the commit.
	ChangesCatalog, HoldsCursor bool
	// Copies says that it may be COPY FROM.
	Copies bool
	// Chains says that a COMMIT or a ROLLBACK starts the next transaction.
	Chains        bool
	HasParameters bool

	// Constraints holds the names in a SET CONSTRAINTS. It is empty for ALL.
	Constraints []sqltext.Name
	Deferred    bool

	// Suspects holds the relations that, if they are distributed, keep the statement from running as it is. See Rewrite.
	Suspects []sqltext.Name
	use      *relationUse
}

// Unparsed returns the request for text that is not to be looked into.
func Unparsed(text string) *Request {
	return unparsed(text, strings.Contains(strings.TrimRight(text, "; \t\r\n"), ";"))
}

func unparsed(text string, several bool) *Request {
	r := &Request{SQL: text, Kind: WriteRequest, Unparsed: true, Copies: true, ChangesSettings: true, MayLockForUpdate: true, ChangesCatalog: true}
	if several {
		r.Kind = OpaqueRequest
	}
	return r
}

// ReadRequests reads a query string. It returns at least one request, and one for the whole if any part cannot be parsed.
func ReadRequests(text string) []*Request {
	src, err := scan(text)
	if err != nil || !utf8.ValidString(text) {
		return []*Request{Unparsed(text)}
	}
	spans := slices.Collect(src.statements())
	if src.checkDepth() != nil {
		return []*Request{unparsed(text, len(spans) > 1)}
	}
	var requests []*Request
	var counted, characters int
	for _, sp := range spans {
		one, tree, err := src.parseStatement(sp)
		if err != nil {
			return []*Request{unparsed(text, len(spans) > 1)}
		}
		characters, counted = characters+utf8.RuneCountInString(text[counted:one.base]), int(one.base)
		r := &Request{SQL: one.slice(one.whole()), Offset: characters}
		r.read(one, one.whole(), unwrap(tree.GetStmt()))
		requests = append(requests, r)
	}
	switch len(requests) {
	case 0:
		return []*Request{{SQL: text, Kind: SessionRequest}}
	case 1:
		requests[0].SQL, requests[0].Offset = text, 0
	}
	return requests
}

var transactionKinds = map[pg.TransactionStmtKind]RequestKind{
	pg.TransactionStmtKind_TRANS_STMT_BEGIN:             BeginRequest,
	pg.TransactionStmtKind_TRANS_STMT_START:             BeginRequest,
	pg.TransactionStmtKind_TRANS_STMT_COMMIT:            CommitRequest,
	pg.TransactionStmtKind_TRANS_STMT_ROLLBACK:          RollbackRequest,
	pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:         SavepointRequest,
	pg.TransactionStmtKind_TRANS_STMT_RELEASE:           ReleaseRequest,
	pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:       RollbackToRequest,
	pg.TransactionStmtKind_TRANS_STMT_PREPARE:           PrepareTransactionRequest,
	pg.TransactionStmtKind_TRANS_STMT_COMMIT_PREPARED:   SessionRequest,
	pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_PREPARED: SessionRequest,
}

func (r *Request) read(src *source, sp span, statement proto.Message) {
	r.Kind = WriteRequest
	switch statement.(type) {
	case *pg.SelectStmt, writeTree:
		r.IsQuery = true
	case *pg.DoStmt:
		r.ChangesCatalog = true
	}
	switch node := statement.(type) {
	case *pg.SelectStmt, *pg.CopyStmt:
		r.Kind = ReadRequest
		r.readQuery(src, sp, node)
	case *pg.InsertStmt, *pg.UpdateStmt, *pg.DeleteStmt, *pg.MergeStmt, *pg.ExplainStmt, *pg.DeclareCursorStmt, *pg.CreateTableAsStmt:
		r.readQuery(src, sp, node)
	case *pg.FetchStmt:
		r.Kind, r.MayLockForUpdate = FetchRequest, true
	case *pg.CallStmt, *pg.DoStmt:
		r.readQuery(src, sp, node)
		r.Kind, r.ChangesSettings = ProcedureRequest, true
	case *pg.ExecuteStmt:
		r.readQuery(src, sp, node)
		r.Kind, r.Arguments = ExecuteRequest, src.slice(span{sp.from + 2, sp.to})
	case *pg.ConstraintsSetStmt:
		r.Kind, r.Deferred = ConstraintsRequest, node.GetDeferred()
		for _, constraint := range node.GetConstraints() {
			r.Constraints = append(r.Constraints, relationName(constraint.GetRangeVar()))
		}
	case *pg.VariableShowStmt, *pg.ListenStmt, *pg.UnlistenStmt, *pg.NotifyStmt, *pg.ClosePortalStmt, *pg.LockStmt:
		r.Kind = SessionRequest
	case *pg.VariableSetStmt:
		r.Kind, r.ChangesSettings = SettingRequest, true
		if node.GetKind() == pg.VariableSetKind_VAR_SET_VALUE {
			r.noteSetting(node.GetName(), node.GetArgs())
		}
	case *pg.DiscardStmt:
		if r.Kind, r.ChangesSettings = SettingRequest, true; node.GetTarget() == pg.DiscardMode_DISCARD_ALL {
			r.Kind = DeallocateRequest
		}
	case *pg.PrepareStmt:
		r.Kind, r.Name, r.Prepared = PrepareRequest, node.GetName(), &Request{}
		r.Prepared.read(src, span{src.find(sp, "as") + 1, sp.to}, unwrap(node.GetQuery()))
	case *pg.DeallocateStmt:
		r.Kind, r.Name = DeallocateRequest, node.GetName()
	case *pg.TransactionStmt:
		r.Kind, r.Name, r.Chains = transactionKinds[node.GetKind()], node.GetSavepointName(), node.GetChain()
		if r.ChangesSettings, r.Tag = len(node.GetOptions()) > 0, "BEGIN"; node.GetKind() == pg.TransactionStmtKind_TRANS_STMT_START {
			r.Tag = "START TRANSACTION"
		}
	default:
		r.MayLockForUpdate, r.ChangesCatalog = true, true
	}
}

var forUpdate = regexp.MustCompile(`(?i)\bfor\s+update\b`)

// readQuery notes what a statement that holds a query names and does.
func (r *Request) readQuery(src *source, sp span, statement proto.Message) {
	use := relationUse{src: src, span: sp, statement: statement}
	walk(statement, func(node proto.Message) bool {
		use.note(node)
		switch node := node.(type) {
		case *pg.FuncCall:
			r.noteCall(node)
		case *pg.String:
			r.QuotesForUpdate = r.QuotesForUpdate || forUpdate.MatchString(node.GetSval())
		case *pg.ExecuteStmt:
			r.Executes = node.GetName()
		case *pg.ParamRef:
			r.HasParameters = true
		case *pg.LockingClause:
			r.Kind, r.Locks = WriteRequest, append(r.Locks, lockStrengths[node.GetStrength()])
			return false
		case *pg.IntoClause:
			r.Kind, r.ChangesCatalog, r.IsQuery = WriteRequest, true, false
			return false
		case *pg.DeclareCursorStmt:
			const withHold = 0x20
			r.HoldsCursor = node.GetOptions()&withHold != 0
		case *pg.CopyStmt:
			if r.Copies = node.GetIsFrom(); r.Copies {
				r.Kind = WriteRequest
				return false
			}
		case *pg.DeleteStmt:
			r.Kind, r.Deletes = WriteRequest, true
		case *pg.UpdateStmt:
			r.Kind, r.Updated = WriteRequest, append(r.Updated, node.GetRelation().GetRelname())
		case *pg.MergeStmt:
			r.Kind, r.Merges = WriteRequest, true
		case writeTree:
			r.Kind = WriteRequest
		}
		return true
	})
	use.dropCommonTableNames()
	for _, relation := range use.relations() {
		r.Relations = append(r.Relations, relationName(relation))
	}
	r.MayLockForUpdate = slices.Contains(r.Locks, ForUpdate)
	r.Functions, r.Relations, r.Locks = distinct(r.Functions), distinct(r.Relations), distinct(r.Locks)
	if r.Suspects = use.suspects(); len(r.Suspects) > 0 {
		r.use = &use
	}
}

func (r *Request) noteCall(call *pg.FuncCall) {
	name := nameOf(words(call.GetFuncname())).Name
	r.Functions = append(r.Functions, name)
	if arguments := call.GetArgs(); name == "set_config" && len(arguments) > 0 {
		r.noteSetting(arguments[0].GetAConst().GetSval().GetSval(), arguments[1:])
	}
}

func (r *Request) noteSetting(name string, values []*pg.Node) {
	if r.Settings == nil {
		r.Settings = map[string]string{}
	}
	if len(values) > 0 {
		r.Settings[sqltext.Fold(name)] = values[0].GetAConst().GetSval().GetSval()
	}
}
