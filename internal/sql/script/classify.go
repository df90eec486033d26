package script

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

var (
	clientCopy = Unsupported{Code: "copy_stdin",
		Reason: "COPY from STDIN or to STDOUT needs a client. Write INSERT statements, or copy the rows with psql."}
	partialTransaction = Unsupported{Code: "transaction_control",
		Reason: "a script cannot roll back, set savepoints or prepare transactions. To try it out, ask for its plan."}
)

var (
	relationTypes = []pg.ObjectType{
		pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_INDEX, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_MATVIEW,
		pg.ObjectType_OBJECT_SEQUENCE, pg.ObjectType_OBJECT_FOREIGN_TABLE,
	}
	// partTypes are named by their relation and then their own name.
	partTypes = []pg.ObjectType{
		pg.ObjectType_OBJECT_COLUMN, pg.ObjectType_OBJECT_TABCONSTRAINT, pg.ObjectType_OBJECT_TRIGGER,
		pg.ObjectType_OBJECT_RULE, pg.ObjectType_OBJECT_POLICY,
	}
)

func (s *source) classify(tree *pg.RawStmt) Statement {
	st := Statement{Fragment: s.fragment(s.whole(), tree), tree: tree}
	node := unwrap(tree.GetStmt())
	if st.Command = st.sessionCommand(node); st.Command != nil {
		return st
	}
	if st.Command = st.queryCommand(node); st.Command == nil {
		st.Command = st.definitionCommand(node)
		st.Objects, st.Dropped = append(st.Objects, alteredObjects(node)...), st.dropped(node)
	}
	if query, ok := st.Command.(Query); ok && query.Creates.Name == "" {
		return st // a file of data is nearly all such statements, and they hold nothing more to find
	}
	walk(node, func(node proto.Message) bool {
		switch node := node.(type) {
		case *pg.Constraint:
			if node.GetPktable() != nil {
				st.References = append(st.References, relationName(node.GetPktable()))
			}
		case *pg.RangeVar:
			if node.GetRelpersistence() == "t" {
				st.Temporary = node.GetRelname()
			}
		case interface{ GetBehavior() pg.DropBehavior }:
			st.Cascade = st.Cascade || node.GetBehavior() == pg.DropBehavior_DROP_CASCADE
		}
		return true
	})
	st.Relations, st.Targets = distinct(st.Relations), distinct(st.Targets)
	st.LocksOnlyNamed = locksOnlyNamed(node) && !st.Cascade
	return st
}

// sessionCommand classifies a statement that affects only the session or its transaction. It returns nil for any other.
func (st *Statement) sessionCommand(node proto.Message) Command {
	switch node := node.(type) {
	case *pg.TransactionStmt:
		switch node.GetKind() {
		case pg.TransactionStmtKind_TRANS_STMT_BEGIN, pg.TransactionStmtKind_TRANS_STMT_START:
			return Begin{}
		case pg.TransactionStmtKind_TRANS_STMT_COMMIT:
			return Commit{Chain: node.GetChain()}
		default:
			return partialTransaction
		}
	case *pg.VariableSetStmt:
		return Setting{Name: strings.ToLower(node.GetName()), Value: firstString(node.GetArgs()), Local: node.GetIsLocal()}
	case *pg.SelectStmt:
		if targets := node.GetTargetList(); len(targets) == 1 && len(st.Relations) == 0 {
			call := targets[0].GetResTarget().GetVal().GetFuncCall()
			if args := call.GetArgs(); nameOf(words(call.GetFuncname())).Name == "set_config" && len(args) == 3 && firstString(args) != "" {
				return Setting{Name: strings.ToLower(firstString(args)), Value: firstString(args[1:]), Local: args[2].GetAConst().GetBoolval().GetBoolval()}
			}
		}
	case *pg.ConstraintsSetStmt:
		constraints := st.Relations
		st.Relations = nil
		return SetConstraints{Names: constraints, Deferred: node.GetDeferred()}
	case *pg.NotifyStmt:
		return Notify{}
	case *pg.DeallocateStmt:
		if node.GetIsall() {
			return Unsupported{Code: "unsupported", Reason: "DEALLOCATE ALL would drop Shardhelm's own statements too. Name yours."}
		}
	case *pg.ListenStmt, *pg.UnlistenStmt, *pg.DiscardStmt:
		return Unsupported{Code: "unsupported", Reason: "LISTEN, UNLISTEN and DISCARD have no meaning in a script. Remove the statement."}
	}
	return nil
}

func firstString(args []*pg.Node) string {
	if len(args) == 0 {
		return ""
	}
	return args[0].GetAConst().GetSval().GetSval()
}

// queryCommand classifies a statement that runs a query. It returns nil for any other.
func (st *Statement) queryCommand(node proto.Message) Command {
	var query Query
	switch node := node.(type) {
	case *pg.InsertStmt, *pg.UpdateStmt, *pg.DeleteStmt:
		query.Write = newWrite(node)
	case *pg.SelectStmt:
		if into := node.GetIntoClause(); into != nil {
			if query.Creates = st.target(into.GetRel()); !selectsNothing(node) {
				query.Filled = append(query.Filled, query.Creates)
			}
		}
	case *pg.CreateTableAsStmt:
		if query.Creates = st.target(node.GetInto().GetRel()); !node.GetInto().GetSkipData() && !selectsNothing(node.GetQuery().GetSelectStmt()) {
			query.Filled = append(query.Filled, query.Creates)
		}
	case *pg.DeclareCursorStmt:
		query.Cursor = node.GetPortalname()
	case *pg.CopyStmt:
		if node.GetFilename() == "" {
			return clientCopy
		}
		if node.GetIsFrom() {
			query.Written = append(query.Written, relationName(node.GetRelation()))
			query.Filled = append(query.Filled, relationName(node.GetRelation()))
		}
	case *pg.DoStmt:
		return st.block(node)
	case *pg.RefreshMatViewStmt, *pg.ExplainStmt, *pg.MergeStmt, *pg.CallStmt, *pg.PrepareStmt, *pg.ExecuteStmt:
	default:
		return nil
	}
	for _, write := range collect[writeTree](node) {
		query.addWrite(write)
	}
	return query
}

func (st *Statement) definitionCommand(node proto.Message) Command {
	switch node := node.(type) {
	case *pg.AlterTableStmt:
		return st.alterTable(node)
	case *pg.CreateStmt:
		return st.createTable(node)
	case *pg.CreateForeignTableStmt:
		create := st.createTable(node.GetBaseStmt())
		create.Partition = false // it could never hold shards
		return create
	case *pg.IndexStmt:
		return CreateIndex{
			Table: st.target(node.GetRelation()), Name: node.GetIdxname(),
			Concurrent: node.GetConcurrent(), IfNotExists: node.GetIfNotExists(), statement: st.Fragment,
		}
	case *pg.DropStmt:
		return st.drop(node)
	case *pg.RenameStmt:
		return st.rename(node)
	case *pg.AlterObjectSchemaStmt:
		if node.GetObjectType() == pg.ObjectType_OBJECT_TABLE {
			return SetSchema{Table: st.target(node.GetRelation()), Schema: node.GetNewschema()}
		}
	case *pg.CommentStmt:
		return st.comment(node)
	case *pg.TruncateStmt:
		st.Targets = st.Relations
		return Truncate{Tables: st.Relations, RestartIdentity: node.GetRestartSeqs()}
	case *pg.CreateTrigStmt:
		return CreateTrigger{
			Table: st.target(node.GetRelation()), ConstraintOrTransition: node.GetIsconstraint() || len(node.GetTransitionRels()) > 0, Events: node.GetEvents(),
			Name: node.GetTrigname(), Function: nameOf(words(node.GetFuncname())), ForEachRow: node.GetRow(),
		}
	case *pg.RuleStmt:
		return CreateTrigger{Table: st.target(node.GetRelation()), Name: node.GetRulename()}
	case *pg.CreateFunctionStmt:
		return Definition{Routine: routine(node)}
	case *pg.ClosePortalStmt:
		return CloseCursor{Name: node.GetPortalname()}
	case *pg.CreatePolicyStmt:
		st.target(node.GetTable())
		return Policy{}
	case *pg.CreatePublicationStmt:
		return Publish{All: node.GetForAllTables(), Schemas: publishedSchemas(node.GetPubobjects())}
	case *pg.AlterPublicationStmt:
		if node.GetAction() == pg.AlterPublicationAction_AP_DropObjects {
			return Publish{}
		}
		return Publish{Schemas: publishedSchemas(node.GetPubobjects())}
	case *pg.ViewStmt:
		return Definition{View: st.target(node.GetView())}
	case *pg.AlterEnumStmt:
		return Definition{AddsLabel: node.GetOldVal() == ""}
	case *pg.GrantStmt, *pg.CreateStatsStmt:
		st.Targets = st.Relations
	case *pg.VacuumStmt, *pg.ReindexStmt, *pg.ClusterStmt:
		return st.maintain(node)
	case *pg.CreatedbStmt, *pg.DropdbStmt, *pg.AlterSystemStmt, *pg.CreateTableSpaceStmt, *pg.DropTableSpaceStmt,
		*pg.CreateSubscriptionStmt, *pg.AlterSubscriptionStmt, *pg.DropSubscriptionStmt:
		return Standalone{}
	}
	return Definition{}
}

func routine(node *pg.CreateFunctionStmt) Routine {
	if node.GetSqlBody() == nil {
		return Routine{}
	}
	return Routine{Name: nameOf(words(node.GetFuncname())).Name, Volatile: !slices.ContainsFunc(node.GetOptions(), func(option *pg.Node) bool {
		return option.GetDefElem().GetDefname() == "volatility" && option.GetDefElem().GetArg().GetString_().GetSval() != "volatile"
	})}
}

func publishedSchemas(objects []*pg.Node) []string {
	var schemas []string
	for _, node := range objects {
		if object := node.GetPublicationObjSpec(); object.GetPubobjtype() != pg.PublicationObjSpecType_PUBLICATIONOBJ_TABLE {
			schemas = append(schemas, object.GetName())
		}
	}
	return schemas
}

// locksOnlyNamed reports whether a statement is known to read no rows and to lock only the relations that it names.
func locksOnlyNamed(node proto.Message) bool {
	switch node := node.(type) {
	case *pg.AlterTableStmt:
		return node.GetObjtype() != pg.ObjectType_OBJECT_TYPE
	case *pg.DropStmt:
		return !node.GetConcurrent() && node.GetRemoveType() != pg.ObjectType_OBJECT_STATISTIC_EXT &&
			node.GetRemoveType() != pg.ObjectType_OBJECT_EXTENSION
	case *pg.IndexStmt:
		return !node.GetConcurrent()
	case *pg.GrantStmt:
		return node.GetTargtype() == pg.GrantTargetType_ACL_TARGET_OBJECT
	case *pg.CreateSeqStmt:
		return !enabled(node.GetOptions(), "owned_by")
	case *pg.CreateStmt, *pg.ViewStmt, *pg.CreateTrigStmt, *pg.CommentStmt, *pg.RenameStmt, *pg.AlterObjectSchemaStmt,
		*pg.CreateSchemaStmt, *pg.CreateExtensionStmt, *pg.CreateFunctionStmt, *pg.AlterFunctionStmt, *pg.DefineStmt,
		*pg.CreateEnumStmt, *pg.AlterEnumStmt, *pg.CompositeTypeStmt, *pg.CreateRangeStmt, *pg.CreateDomainStmt:
		return true
	}
	return false
}

// alteredObjects returns the bare names of the objects, other than relations, that a statement changes.
func alteredObjects(node proto.Message) []string {
	var names [][]string
	switch node := node.(type) {
	case *pg.AlterEnumStmt:
		names = append(names, words(node.GetTypeName()))
	case *pg.AlterDomainStmt:
		names = append(names, words(node.GetTypeName()))
	case *pg.AlterFunctionStmt:
		names = append(names, words(node.GetFunc().GetObjname()))
	case *pg.AlterExtensionStmt:
		names = append(names, []string{node.GetExtname()})
	case *pg.CreateFunctionStmt:
		if node.GetReplace() {
			names = append(names, words(node.GetFuncname()))
		}
	case *pg.AlterTableStmt:
		if node.GetObjtype() == pg.ObjectType_OBJECT_TYPE {
			names = append(names, []string{node.GetRelation().GetRelname()})
		}
	case *pg.AlterObjectSchemaStmt:
		names = append(names, objectParts(node.GetObject()))
	case *pg.RenameStmt:
		switch node.GetRenameType() {
		case pg.ObjectType_OBJECT_SCHEMA:
			names = append(names, []string{node.GetSubname()})
		case pg.ObjectType_OBJECT_ATTRIBUTE:
			names = append(names, []string{node.GetRelation().GetRelname()})
		default:
			names = append(names, objectParts(node.GetObject()))
		}
	case *pg.DropStmt:
		if !slices.Contains(relationTypes, node.GetRemoveType()) && !slices.Contains(partTypes, node.GetRemoveType()) {
			for _, object := range node.GetObjects() {
				names = append(names, objectParts(object))
			}
		}
	}
	var bare []string
	for _, parts := range names {
		if len(parts) > 0 {
			bare = append(bare, parts[len(parts)-1])
		}
	}
	return bare
}
