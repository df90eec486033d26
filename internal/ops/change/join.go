package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// joiner is an empty local table that is to become a distributed one.
type joiner struct {
	localDefinition
	key string
}

// isNew reports whether a table has joined its family in this script, or earlier in its client's session.
func (s *session) isNew(t topology.Table) bool {
	return s.madeByScript(t) || s.client != nil && slices.Contains(s.client.Jobs, t.JobID)
}

func (s *session) madeByScript(t topology.Table) bool {
	return s.joined[t.ID] || t.ID != 0 && t.JobID == s.job
}

func (op *operation) warnOfJoin(table sqltext.Name, anchor topology.Table) {
	op.warnOfRewrite(HazardJoinsFamily, table, "", "makes %s a distributed table, colocated with %s, since a foreign key ties it to that. "+
		"All that changes for an application on a distributed table then applies to it.", table, anchor.Name)
}

// joinFamily distributes the local tables that some foreign keys tie to a distributed table, and those that are tied to them in turn.
// It returns the keys together with those that the tables had, none of which they have now.
func (op *operation) joinFamily(ctx context.Context, anchor topology.Table, keys []foreignKey) ([]foreignKey, error) {
	joiners, former, err := op.findJoiners(ctx, keys)
	if err != nil || len(joiners) == 0 {
		return keys, err
	}
	keys = append(former, keys...)
	narrow := make([]ddl.Member, len(joiners))
	for i, j := range joiners {
		op.warnOfJoin(j.name, anchor)
		if narrow[i], err = op.join(ctx, anchor, j); err != nil {
			return nil, err
		}
	}
	op.upcoming = keys
	for _, m := range narrow {
		if err := op.warnOfWidening(ctx, m, narrowIndexes(m.Def, m.Key)); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// findJoiners follows foreign keys from the distributed tables to the local ones. It also returns the foreign keys that those have.
func (op *operation) findJoiners(ctx context.Context, keys []foreignKey) (joiners []joiner, former []foreignKey, err error) {
	keyOf := func(name sqltext.Name) string {
		if i := slices.IndexFunc(joiners, func(j joiner) bool { return j.name == name }); i >= 0 {
			return joiners[i].key
		}
		t, _ := op.tables.Find(name)
		return t.Key
	}
	for ties := slices.Clone(keys); ; {
		i := slices.IndexFunc(ties, func(tie foreignKey) bool {
			_, toManaged := op.tables.Find(tie.Referenced())
			from, to := keyOf(tie.table) != "", keyOf(tie.Referenced()) != ""
			return to && !from || from && !to && !toManaged
		})
		if i < 0 {
			return joiners, former, nil
		}
		tie := ties[i]
		local, distributed := tie.table, tie.Referenced()
		if keyOf(local) != "" {
			local, distributed = distributed, local
		}
		j := joiner{}
		if j.localDefinition, err = op.readLocal(ctx, local, distributed); err != nil {
			return nil, nil, err
		}
		if j.key, err = op.chooseKey(ctx, j.localDefinition, slices.Concat(ties, j.keys), keyOf); err != nil {
			return nil, nil, err
		}
		if err := j.check(distributed, keyOf(distributed), local == tie.table); err != nil {
			return nil, nil, err
		}
		joiners, former, ties = append(joiners, j), append(former, j.keys...), slices.Concat(ties, j.keys, j.referrers)
	}
}

// chooseKey returns the column that a foreign key matches with a distributed table's key, or else the one that has such a key's name.
func (op *operation) chooseKey(ctx context.Context, local localDefinition, ties []foreignKey, keyOf func(sqltext.Name) string) (named string, _ error) {
	for _, tie := range ties {
		other := keyOf(tie.table)
		if tie.table == local.name {
			other = keyOf(tie.Referenced())
			fk, _, err := op.ruleOf(ctx, topology.Table{}, tie.Constraint)
			if err != nil {
				return "", err
			}
			if i := slices.Index(fk.ReferencedColumns, other); i >= 0 && i < len(fk.Columns) {
				return fk.Columns[i], op.checkKeyName(local, fk.Columns[i], tie.Referenced())
			}
		} else if tie.Referenced() != local.name {
			continue
		}
		// A key called id says nothing about another table's id.
		if _, has := local.def.Column(other); has && other != "id" && named == "" {
			named = other
		}
	}
	return named, nil
}

// checkKeyName refuses to distribute a table by one column when another has the name that its family's keys have.
func (op *operation) checkKeyName(local localDefinition, chosen string, referenced sqltext.Name) error {
	anchor, _ := op.tables.Find(referenced)
	var usual string
	for _, t := range op.tables.Where(func(t topology.Table) bool { return t.GroupID == anchor.GroupID && t.Key != "id" }) {
		if t.Key == chosen {
			return nil
		}
		if _, has := local.def.Column(t.Key); has {
			usual = t.Key
		}
	}
	if usual == "" {
		return nil
	}
	return refusef("foreign_key", "%s has its family's key %s, and its foreign key on %s could refer to a row of %s on another shard. "+
		"Leave that foreign key out. To have %[3]s as the key, distribute the table by it first.", local.name, sqltext.Ident(usual), sqltext.Ident(chosen), referenced)
}

// check refuses a table that cannot join. Refers says that its foreign key points at the distributed table, and not the other way.
func (j joiner) check(distributed sqltext.Name, key string, refers bool) error {
	switch {
	case !refers && (j.key == "" || j.filled):
		return refusef("foreign_key", "%s is distributed, and cannot refer to %s, which the workers do not have. "+
			"Make that a reference table or distribute it first, or leave the foreign key out.", distributed, j.name)
	case j.key == "":
		return refusef("foreign_key", "%s has no column for key %s of distributed table %s, so no shard could enforce a foreign key between them. "+
			"Add that column before the foreign key, and the table is distributed too. Or leave the foreign key out, and it stays on the coordinator.",
			j.name, sqltext.Ident(key), distributed)
	case j.filled:
		return refusef("foreign_key", "local table %s has rows, and cannot refer to distributed table %s. Add the foreign key while it is empty, "+
			"or distribute it by %s first, colocated with %[2]s.", j.name, distributed, sqltext.Ident(j.key))
	case j.obstacle != "":
		return refusef("foreign_key", "%s can refer to or be referred to by distributed table %s only if it is distributed too, which it cannot be: %s.",
			j.name, distributed, j.obstacle)
	}
	return nil
}

// narrowIndexes returns the unique indexes that lack the key and can be given it, the primary key's first.
func narrowIndexes(def catalog.Table, key string) (narrow []catalog.Index) {
	for _, index := range def.Indexes {
		c, _ := def.ConstraintOf(index)
		switch {
		case !rules.LacksKey(def, index, key), len(c.Operators) > 0, index.Inherited:
		case c.Kind == catalog.PrimaryKey:
			narrow = slices.Insert(narrow, 0, index)
		default:
			narrow = append(narrow, index)
		}
	}
	return narrow
}

// join gives a local table a template with wide keys and no foreign keys, a router and shards. It returns the table with its former
// definition.
func (op *operation) join(ctx context.Context, anchor topology.Table, j joiner) (none ddl.Member, err error) {
	j.def.Name = j.name
	encoding, err := op.q.ReadSettings(ctx, []string{"server_encoding"})
	if err != nil {
		return none, err
	}
	if keyType, err := rules.KeyTypeOf(j.def, j.key, encoding[0]); err != nil {
		return none, err
	} else if keyType != anchor.KeyType {
		return none, refusef("key_type_mismatch", "column %s of %s has type %s, and the key of %s has %s. Equal keys must have one type to lie on one worker.",
			sqltext.Ident(j.key), j.name, keyType, anchor.Name, anchor.KeyType)
	}
	table, err := op.withName(ctx, anchor, j.name)
	if err != nil {
		return none, err
	}
	table.Key, table.ParentID = j.key, 0
	if !op.rehearsal {
		table.JobID = op.job
	}
	if err := op.checkReserved(ctx, table, catalog.ColumnNames(j.def.Columns)...); err != nil {
		return none, err
	}
	wide, template := j.def, ddl.Template(table)
	for _, index := range narrowIndexes(j.def, j.key) {
		wide, _ = ddl.WithWideIndex(wide, index, j.key)
	}
	if err := op.exec(ctx, slices.Concat(ddl.CreateTable(template, wide), ddl.AddConstraintsAndIndexes(template, wide),
		ddl.Comments(template, wide), ddl.CommentsAndTablespaces(template, wide))...); err != nil {
		return none, err
	}
	def, err := op.addTable(ctx, table, &j.def)
	if err != nil {
		return none, fmt.Errorf("distribute %s: %w", j.name, err)
	}
	op.joined[def.ID], op.out.locksPerShard = true, op.out.locksPerShard+2*(2+len(def.Def.Indexes))
	if op.rehearsal {
		op.routers[j.oid] = true // the router takes its name
		op.locals.tables[j.name] = localTable{}
		err = op.adoptTriggers(ctx, j.name, j.oid)
	}
	return ddl.Member{Table: def.Table, Def: j.def}, err
}

// widenAdded adds the key to the unique indexes that a statement has just given a template without it, if the table is new or nothing
// is lost by that. It returns the templates as they then are.
func (op *operation) widenAdded(ctx context.Context, before, after ddl.Family) (ddl.Family, error) {
	m, template := after[0], ddl.Template(after[0].Table)
	if m.Reference() {
		return after, nil
	}
	var widened []catalog.Index
	var statements []string
	for _, index := range narrowIndexes(m.Def, m.Key) {
		if slices.ContainsFunc(before[0].Def.Indexes, func(former catalog.Index) bool { return former.OID == index.OID }) {
			continue
		}
		implied, err := op.impliesKey(ctx, m, index)
		if err != nil {
			return nil, err
		}
		if !implied && !op.isNew(m.Table) {
			continue
		}
		drop := ddl.Index.Drop(template.Sibling(index.Name))
		if _, owned := m.Def.ConstraintOf(index); owned {
			drop = ddl.Table.Alter(template, ddl.DropConstraint(index.Name))
		}
		widened = append(widened, index)
		m.Def, index = ddl.WithWideIndex(m.Def, index, m.Key)
		statements = append(statements, drop, ddl.AddIndex(template, m.Def, index))
	}
	if len(widened) == 0 {
		return after, nil
	}
	if err := op.exec(ctx, statements...); err != nil {
		return nil, err
	}
	if err := op.warnOfWidening(ctx, after[0], widened); err != nil {
		return nil, err
	}
	return op.readTemplates(ctx, after.Tables())
}

// impliesKey reports whether one of a table's foreign keys gives the same key to all rows that agree in an index's columns.
func (op *operation) impliesKey(ctx context.Context, m ddl.Member, index catalog.Index) (bool, error) {
	keys := m.Def.ForeignKeys()
	for _, key := range op.upcoming {
		if key.table == m.Name {
			keys = append(keys, key.Constraint)
		}
	}
	for _, key := range keys {
		fk, referenced, err := op.ruleOf(ctx, m.Table, key)
		if err != nil || len(fk.Columns) == len(fk.ReferencedColumns) && fk.ImpliesKey(index, referenced) {
			return err == nil, err
		}
	}
	return false, nil
}

// warnOfWidening shows what some narrow indexes of a definition have become, and names those that now allow more than they did.
func (op *operation) warnOfWidening(ctx context.Context, m ddl.Member, narrow []catalog.Index) error {
	key, wide := sqltext.Ident(m.Key), m.Def
	var names, statements []string
	for _, index := range narrow {
		implied, err := op.impliesKey(ctx, m, index)
		if err != nil {
			return err
		}
		name, keeps := sqltext.Ident(index.Name), implied || rules.HasGeneratedID(m.Def, index.Columns)
		wide, index = ddl.WithWideIndex(wide, index, m.Key)
		sql := sqltext.WithoutSearchPath(ddl.AddIndex(m.Name, wide, index))
		if keeps {
			names, statements = append(names, name), append(statements, sql)
			continue
		}
		op.warnOfRewrite(HazardLostUniqueness, m.Name.Sibling(index.Name), joinStatements(sql),
			"adds key %s to %s of %s. This gives up uniqueness across tenants: rows that differ in %[1]s may have the same values.", key, name, m.Name)
	}
	if len(names) > 0 {
		op.warnOfRewrite(HazardWidenedKey, m.Name, joinStatements(statements...), "adds key %s to %s of %s. Generated ids stay unique. "+
			"An ON CONFLICT that lists the columns must list the key too, and GROUP BY must, to cover a table's other columns.", key, strings.Join(names, " and "), m.Name)
	}
	if column, _ := m.Def.Column(m.Key); !column.NotNull && slices.Contains(wide.PrimaryKey().Columns, m.Key) {
		op.warnOfRewrite(HazardWidenedKey, m.Name.Sibling(m.Key), "", "makes %s of %s NOT NULL, as a part of its primary key: a row without one is refused.", key, m.Name)
	}
	return nil
}
