package export

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// address finds an object in the coordinator's catalog. It is zero for an entry that is only a property of another, such as a comment.
type address struct{ catalog, oid uint32 }

// entry is one object in a dump, as "pg_dump --verbose" prints it.
type entry struct {
	address
	id int
	// about is the entry that a comment or a grant is about.
	about                     int
	name, kind, schema, owner string
	// headerEnd is what follows the owner in its header, and sql what follows the header.
	headerEnd, sql string
	// tablespace and accessMethod are the SET statements that were in force.
	tablespace, accessMethod string
	fromTemplate             bool
}

// dump is a schema as pg_dump prints it.
type dump struct {
	preamble, trailer string
	entries           []entry
}

var (
	entryHeader = regexp.MustCompile(`(?m)^--\n-- TOC entry (\d+) \(class (\d+) OID (\d+)\)\n(?:-- Dependencies: (\d+).*\n)?` +
		`-- (?:Data for )?Name: (.*); Type: ([A-Z ]+); Schema: (.*); Owner: (.*?)((?:; Tablespace: .*)?)\n--\n\n`)
	// lastDefault matches a SET that pg_dump has put before the next entry.
	lastDefault = regexp.MustCompile(`(?:^|\n)(SET default_(tablespace|table_access_method) = .*;\n\n)$`)
	timeStamp   = regexp.MustCompile(`(?m)^-- (Started|Completed) on .*\n\n`)
	// restriction keeps psql from running its own commands. Its key is new in each dump.
	restriction = regexp.MustCompile(`(?m)^\\(un)?restrict \w+\n\n`)
)

const trailerStart = "-- Completed on "

func parseDump(text string) (d dump, err error) {
	end := strings.LastIndex(text, trailerStart)
	if end < 0 {
		return d, errors.New("pg_dump's output is cut short")
	}
	text, d.trailer = text[:end], timeStamp.ReplaceAllString(text[end:], "")
	headers := entryHeader.FindAllStringSubmatchIndex(text, -1)
	defaults := map[string]string{}
	// before returns the text that ends where a header begins, and notes the defaults at its end.
	before := func(from, header int) string {
		if header == len(headers) {
			return text[from:]
		}
		sql := text[from:headers[header][0]]
		for set := lastDefault.FindStringSubmatch(sql); set != nil; set = lastDefault.FindStringSubmatch(sql) {
			defaults[set[2]], sql = set[1], strings.TrimSuffix(sql, set[1])
		}
		return sql
	}
	d.preamble = timeStamp.ReplaceAllString(before(0, 0), "")
	for i, at := range headers {
		field := func(n int) string { return text[max(0, at[2*n]):max(0, at[2*n+1])] }
		number := func(n int) uint32 {
			value, _ := strconv.ParseUint(field(n), 10, 32) // it is digits, or missing
			return uint32(value)
		}
		e := entry{
			id: int(number(1)), address: address{number(2), number(3)}, about: int(number(4)),
			name: field(5), kind: field(6), schema: field(7), owner: field(8), headerEnd: field(9),
			tablespace: defaults["tablespace"], accessMethod: defaults["table_access_method"],
		}
		e.sql = before(at[1], i+1)
		d.entries = append(d.entries, e)
	}
	return d, nil
}

// printer prints entries as pg_dump would without --verbose.
type printer struct {
	strings.Builder
	tablespace, accessMethod string
}

func (p *printer) print(entries []entry) string {
	p.Reset()
	for _, e := range entries {
		stored := e.kind == "MATERIALIZED VIEW" || e.kind == table
		if (stored || e.kind == index || e.kind == constraint) && e.tablespace != p.tablespace {
			p.tablespace = e.tablespace
			p.WriteString(e.tablespace)
		}
		if stored && !strings.Contains(e.sql, partitionBy) && e.accessMethod != p.accessMethod {
			p.accessMethod = e.accessMethod
			p.WriteString(e.accessMethod)
		}
		fmt.Fprintf(p, "--\n-- Name: %s; Type: %s; Schema: %s; Owner: %s%s\n--\n\n%s", e.name, e.kind, e.schema, e.owner, e.headerEnd, e.sql)
	}
	return p.String()
}
