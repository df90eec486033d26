package ddl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// ObjectKind is a kind of shared object, as DROP spells it and as the metadata stores it.
type ObjectKind string

// The kinds of shared object.
const (
	SchemaObject    ObjectKind = "schema"
	ExtensionObject ObjectKind = "extension"
	CollationObject ObjectKind = "collation"
	TypeObject      ObjectKind = "type"
	FunctionObject  ObjectKind = "function"
)

// The forms of a type, as in pg_type.typtype.
const (
	EnumType      = "e"
	DomainType    = "d"
	CompositeType = "c"
	RangeType     = "r"
)

// Object is the definition of a schema, extension, collation, type or function that workers need a copy of.
type Object struct {
	Kind ObjectKind
	// Identity is its name as SQL, with the argument types of a function.
	Identity  string
	Qualified sqltext.Name
	SchemaOID uint32
	// Body is a function's definition, an extension's version, or the options of another object.
	Body string
	// BodyPath is the search path to give a function that has none of its own.
	BodyPath string
	// SearchPath holds the schemas that must be on the search path when it is created.
	SearchPath []string
	// The other fields describe a type.
	Form, Default string
	NotNull       bool
	Parts         []TypePart
}

// TypePart is an enum's label, a composite's attribute or a domain's constraint. Its ID survives a rename.
type TypePart struct {
	ID                  int64
	Name, Body, Version string
}

// Create returns the statements that create the object under its own search path.
func (o Object) Create() []string { return sqltext.WithSearchPath(o.SearchPath, o.Definition()...) }

// PinSearchPath returns the statement that gives a function a search path of its own, or "" if it has one, or is no function.
// A link's session searches pg_catalog alone, where the body would find none of the application's names.
func (o Object) PinSearchPath() string {
	if o.BodyPath == "" {
		return ""
	}
	return "ALTER FUNCTION " + o.Identity + " SET search_path = " + o.BodyPath
}

// Definition returns the statements that create the object, given that its SearchPath is in force.
func (o Object) Definition() []string {
	switch o.Kind {
	case SchemaObject:
		return []string{"CREATE SCHEMA " + o.Identity, "GRANT USAGE ON SCHEMA " + o.Identity + " TO PUBLIC"}
	case ExtensionObject:
		return []string{"CREATE EXTENSION " + o.Identity + " SCHEMA " + sqltext.Ident(o.Qualified.Schema)}
	case CollationObject:
		return []string{"CREATE COLLATION " + o.Identity + " (" + o.Body + ")"}
	case FunctionObject:
		if o.BodyPath == "" {
			return []string{o.Body}
		}
		return []string{o.Body, o.PinSearchPath()}
	default:
		return o.createType()
	}
}

// ReplaceFunction defines a function again. Its body is not checked, since it may name tables that a worker lacks.
func (o Object) ReplaceFunction() []string {
	return append([]string{"SET LOCAL check_function_bodies = off"}, o.Create()...)
}

// RecreateConstraint drops one of a domain's constraints and adds it again.
func (o Object) RecreateConstraint(p TypePart) []string {
	alter := "ALTER DOMAIN " + o.Identity + " "
	add := alter + AddConstraint(catalog.Constraint{Name: p.Name, Definition: p.Body})
	return append([]string{alter + DropConstraint(p.Name)}, sqltext.WithSearchPath(o.SearchPath, add)...)
}

func (o Object) createType() []string {
	list := make([]string, len(o.Parts))
	for i, p := range o.Parts {
		if list[i] = sqltext.Ident(p.Name) + " " + p.Body; o.Form == EnumType {
			list[i] = sqltext.Literal(p.Name)
		}
	}
	switch o.Form {
	case EnumType:
		return []string{"CREATE TYPE " + o.Identity + " AS ENUM (" + strings.Join(list, ", ") + ")"}
	case CompositeType:
		return []string{"CREATE TYPE " + o.Identity + " AS (" + strings.Join(list, ", ") + ")"}
	case RangeType:
		return []string{"CREATE TYPE " + o.Identity + " AS RANGE (" + o.Body + ")"}
	}
	return append([]string{"CREATE DOMAIN " + o.Identity + " AS " + o.Body}, o.alterDomain(Object{})...)
}

// CreateCopy returns the statement that creates the object on a worker that lacks it.
func (o Object) CreateCopy() string {
	statements := o.Create()
	for i, s := range statements {
		statements[i] = sqltext.Literal(s)
	}
	return fmt.Sprintf("SELECT shardhelm.make_copy(%s, ARRAY[%s])", o.key(), strings.Join(statements, ", "))
}

// DropCopy returns the statement that removes a copy, provided that Shardhelm created it and nothing uses it.
func (o Object) DropCopy() string { return "SELECT shardhelm.drop_copy(" + o.key() + ")" }

// Drop returns the statements that drop a worker's copy after the coordinator has dropped the object.
func (o Object) Drop(cascade bool) []string {
	if !cascade || o.Kind == SchemaObject {
		return []string{o.DropCopy()}
	}
	return []string{fmt.Sprintf("DROP %s IF EXISTS %s CASCADE", o.Kind, o.Identity), o.DropCopy()}
}

func (o Object) key() string {
	return sqltext.Literal(string(o.Kind)) + ", " + sqltext.Literal(o.Identity)
}

// Rename returns the statements that give a copy of former the object's name and schema.
func (o Object) Rename(former Object) []string {
	var statements []string
	current := former.Identity
	if o.SchemaOID != former.SchemaOID {
		statements = append(statements, fmt.Sprintf("ALTER %s %s SET SCHEMA %s", o.Kind, current, sqltext.Ident(o.Qualified.Schema)))
		current = sqltext.Ident(o.Qualified.Schema) + strings.TrimPrefix(current, sqltext.Ident(former.Qualified.Schema))
	}
	if o.Qualified.Name != former.Qualified.Name {
		statements = append(statements, fmt.Sprintf("ALTER %s %s RENAME TO %s", o.Kind, current, sqltext.Ident(o.Qualified.Name)))
	}
	if o.Identity != former.Identity {
		statements = append(statements, fmt.Sprintf("UPDATE shardhelm.copies SET identity = %s WHERE (kind, identity) = (%s)",
			sqltext.Literal(o.Identity), former.key()))
	}
	return statements
}

// Alter returns the statements that make a renamed copy of former equal to the object.
func (o Object) Alter(former Object) []string {
	switch {
	case o.Kind == FunctionObject && o.Body != former.Body:
		return o.ReplaceFunction()
	case o.Kind == ExtensionObject && o.Body != former.Body:
		return []string{"ALTER EXTENSION " + o.Identity + " UPDATE TO " + sqltext.Literal(o.Body)}
	case o.Form == EnumType:
		return o.alterEnum(former)
	case o.Form == CompositeType:
		return o.alterParts(former, "ALTER TYPE "+o.Identity, "ATTRIBUTE", func(p TypePart) string {
			return "ALTER ATTRIBUTE " + sqltext.Ident(p.Name) + " TYPE " + p.Body
		})
	case o.Form == DomainType:
		return sqltext.WithSearchPath(o.SearchPath, o.alterDomain(former)...)
	}
	return nil
}

func (o Object) part(id int64) (TypePart, bool) {
	i := slices.IndexFunc(o.Parts, func(p TypePart) bool { return p.ID == id })
	if i < 0 {
		return TypePart{}, false
	}
	return o.Parts[i], true
}

func (o Object) alterEnum(former Object) []string {
	var renames, additions []string
	// Labels are added from the last to the first, so that the label named in BEFORE always exists.
	place := ""
	for _, p := range slices.Backward(o.Parts) {
		label := sqltext.Literal(p.Name)
		if was, existed := former.part(p.ID); !existed {
			additions = append(additions, "ALTER TYPE "+o.Identity+" ADD VALUE "+label+place)
		} else if was.Name != p.Name {
			renames = append(renames, "ALTER TYPE "+o.Identity+" RENAME VALUE "+sqltext.Literal(was.Name)+" TO "+label)
		}
		place = " BEFORE " + label
	}
	return append(renames, additions...)
}

func (o Object) alterDomain(former Object) []string {
	alter := "ALTER DOMAIN " + o.Identity
	var statements []string
	switch o.Default {
	case former.Default:
	case "":
		statements = append(statements, alter+" DROP DEFAULT")
	default:
		statements = append(statements, alter+" SET DEFAULT "+o.Default)
	}
	switch {
	case o.NotNull == former.NotNull:
	case o.NotNull:
		statements = append(statements, alter+" SET NOT NULL")
	default:
		statements = append(statements, alter+" DROP NOT NULL")
	}
	return append(statements, o.alterParts(former, alter, "CONSTRAINT", func(p TypePart) string { return ValidateConstraint(p.Name) })...)
}

func (o Object) alterParts(former Object, alter, noun string, change func(TypePart) string) []string {
	var statements []string
	for _, was := range former.Parts {
		if _, kept := o.part(was.ID); !kept {
			statements = append(statements, fmt.Sprintf("%s DROP %s IF EXISTS %s", alter, noun, sqltext.Ident(was.Name)))
		}
	}
	for _, p := range o.Parts {
		was, existed := former.part(p.ID)
		if !existed {
			statements = append(statements, fmt.Sprintf("%s ADD %s %s %s", alter, noun, sqltext.Ident(p.Name), p.Body))
			continue
		}
		if was.Name != p.Name {
			statements = append(statements, fmt.Sprintf("%s RENAME %s %s TO %s", alter, noun, sqltext.Ident(was.Name), sqltext.Ident(p.Name)))
		}
		if was.Version != p.Version {
			statements = append(statements, alter+" "+change(p))
		}
	}
	return statements
}
