package sharedobj

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// create returns the statements that make the object.
func (o Object) create() []string { return sqltext.WithSearchPath(o.searchPath, o.define()...) }

// PinSearchPath returns the statement that gives a function a search path of its own, or "" if it has one, or is no function.
// A link's session searches pg_catalog alone, where the body would find none of the application's names.
func (o Object) PinSearchPath() string {
	if o.bodyPath == "" {
		return ""
	}
	return "ALTER FUNCTION " + o.Identity + " SET search_path = " + o.bodyPath
}

func (o Object) define() []string {
	switch o.Kind {
	case Schema:
		return []string{"CREATE SCHEMA " + o.Identity, "GRANT USAGE ON SCHEMA " + o.Identity + " TO PUBLIC"}
	case Extension:
		return []string{"CREATE EXTENSION " + o.Identity + " SCHEMA " + sqltext.Ident(o.name.Schema)}
	case Collation:
		return []string{"CREATE COLLATION " + o.Identity + " (" + o.body + ")"}
	case Function:
		if o.bodyPath == "" {
			return []string{o.body}
		}
		return []string{o.body, o.PinSearchPath()}
	default:
		return o.createType()
	}
}

func (o Object) createType() []string {
	list := make([]string, len(o.parts))
	for i, p := range o.parts {
		if list[i] = sqltext.Ident(p.name) + " " + p.body; o.form == enum {
			list[i] = sqltext.Literal(p.name)
		}
	}
	switch o.form {
	case enum:
		return []string{"CREATE TYPE " + o.Identity + " AS ENUM (" + strings.Join(list, ", ") + ")"}
	case composite:
		return []string{"CREATE TYPE " + o.Identity + " AS (" + strings.Join(list, ", ") + ")"}
	case ranged:
		return []string{"CREATE TYPE " + o.Identity + " AS RANGE (" + o.body + ")"}
	}
	return append([]string{"CREATE DOMAIN " + o.Identity + " AS " + o.body}, o.alterDomain(Object{})...)
}

// makeCopy returns the statement that creates the object on a worker that lacks it.
func (o Object) makeCopy() string {
	statements := o.create()
	for i, s := range statements {
		statements[i] = sqltext.Literal(s)
	}
	return fmt.Sprintf("SELECT shardhelm.make_copy(%s, ARRAY[%s])", o.key(), strings.Join(statements, ", "))
}

// dropCopy returns the statement that removes a copy that we made and that nothing uses.
func (o Object) dropCopy() string { return "SELECT shardhelm.drop_copy(" + o.key() + ")" }

// drop follows the coordinator's DROP.
func (o Object) drop(cascade bool) []string {
	if !cascade || o.Kind == Schema {
		return []string{o.dropCopy()}
	}
	return []string{fmt.Sprintf("DROP %s IF EXISTS %s CASCADE", o.Kind, o.Identity), o.dropCopy()}
}

func (o Object) key() string {
	return sqltext.Literal(string(o.Kind)) + ", " + sqltext.Literal(o.Identity)
}

// rename returns the statements that give a copy of former the object's name and schema.
func (o Object) rename(former Object) []string {
	var statements []string
	current := former.Identity
	if o.schemaOID != former.schemaOID {
		statements = append(statements, fmt.Sprintf("ALTER %s %s SET SCHEMA %s", o.Kind, current, sqltext.Ident(o.name.Schema)))
		current = sqltext.Ident(o.name.Schema) + strings.TrimPrefix(current, sqltext.Ident(former.name.Schema))
	}
	if o.name.Name != former.name.Name {
		statements = append(statements, fmt.Sprintf("ALTER %s %s RENAME TO %s", o.Kind, current, sqltext.Ident(o.name.Name)))
	}
	if o.Identity != former.Identity {
		statements = append(statements, fmt.Sprintf("UPDATE shardhelm.copies SET identity = %s WHERE (kind, identity) = (%s)",
			sqltext.Literal(o.Identity), former.key()))
	}
	return statements
}

// alter returns the statements that make a renamed copy of former equal to the object.
func (o Object) alter(former Object) []string {
	switch {
	case o.Kind == Function && o.body != former.body:
		return append([]string{"SET LOCAL check_function_bodies = off"}, o.create()...)
	case o.Kind == Extension && o.body != former.body:
		return []string{"ALTER EXTENSION " + o.Identity + " UPDATE TO " + sqltext.Literal(o.body)}
	case o.form == enum:
		return o.alterEnum(former)
	case o.form == composite:
		return o.alterParts(former, "ALTER TYPE "+o.Identity, "ATTRIBUTE", func(p part) string {
			return "ALTER ATTRIBUTE " + sqltext.Ident(p.name) + " TYPE " + p.body
		})
	case o.form == domain:
		return sqltext.WithSearchPath(o.searchPath, o.alterDomain(former)...)
	}
	return nil
}

func (o Object) part(id int64) (part, bool) {
	i := slices.IndexFunc(o.parts, func(p part) bool { return p.id == id })
	if i < 0 {
		return part{}, false
	}
	return o.parts[i], true
}

func (o Object) alterEnum(former Object) []string {
	var renames, additions []string
	// From the last label on, so that the one after a new label always exists.
	place := ""
	for _, p := range slices.Backward(o.parts) {
		label := sqltext.Literal(p.name)
		if was, existed := former.part(p.id); !existed {
			additions = append(additions, "ALTER TYPE "+o.Identity+" ADD VALUE "+label+place)
		} else if was.name != p.name {
			renames = append(renames, "ALTER TYPE "+o.Identity+" RENAME VALUE "+sqltext.Literal(was.name)+" TO "+label)
		}
		place = " BEFORE " + label
	}
	return append(renames, additions...)
}

func (o Object) alterDomain(former Object) []string {
	alter := "ALTER DOMAIN " + o.Identity
	var statements []string
	switch o.defaultValue {
	case former.defaultValue:
	case "":
		statements = append(statements, alter+" DROP DEFAULT")
	default:
		statements = append(statements, alter+" SET DEFAULT "+o.defaultValue)
	}
	switch {
	case o.notNull == former.notNull:
	case o.notNull:
		statements = append(statements, alter+" SET NOT NULL")
	default:
		statements = append(statements, alter+" DROP NOT NULL")
	}
	return append(statements, o.alterParts(former, alter, "CONSTRAINT", func(p part) string {
		return "VALIDATE CONSTRAINT " + sqltext.Ident(p.name)
	})...)
}

func (o Object) alterParts(former Object, alter, noun string, change func(part) string) []string {
	var statements []string
	for _, was := range former.parts {
		if _, kept := o.part(was.id); !kept {
			statements = append(statements, fmt.Sprintf("%s DROP %s IF EXISTS %s", alter, noun, sqltext.Ident(was.name)))
		}
	}
	for _, p := range o.parts {
		was, existed := former.part(p.id)
		if !existed {
			statements = append(statements, fmt.Sprintf("%s ADD %s %s %s", alter, noun, sqltext.Ident(p.name), p.body))
			continue
		}
		if was.name != p.name {
			statements = append(statements, fmt.Sprintf("%s RENAME %s %s TO %s", alter, noun, sqltext.Ident(was.name), sqltext.Ident(p.name)))
		}
		if was.version != p.version {
			statements = append(statements, alter+" "+change(p))
		}
	}
	return statements
}
