package change

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// flywayName matches the name of a versioned (V) or an undo (U) file of Flyway.
var flywayName = regexp.MustCompile(`^([VU])(\d+(?:[._]\d+)*)__`)

// InOrder returns migration files in the order in which to apply them, without those that undo a migration. Flyway's versioned
// files, which a shell lists as V1, V10, V2, are sorted by version, and its repeatable files go last.
func InOrder(paths []string) []string {
	var ordered, versioned, repeatable []string
	for _, path := range paths {
		switch name := filepath.Base(path); {
		case undoesMigration(name):
		case strings.HasPrefix(name, "R__"):
			repeatable = append(repeatable, path)
		case flywayName.MatchString(name):
			ordered, versioned = append(ordered, path), append(versioned, path)
		default:
			ordered = append(ordered, path)
		}
	}
	slices.SortStableFunc(versioned, func(a, b string) int { return slices.CompareFunc(flywayVersion(a), flywayVersion(b), compareNumbers) })
	for i, path := range ordered {
		if flywayName.MatchString(filepath.Base(path)) {
			ordered[i], versioned = versioned[0], versioned[1:]
		}
	}
	return append(ordered, repeatable...)
}

func undoesMigration(path string) bool {
	name := filepath.Base(path)
	return name == "down.sql" || strings.HasSuffix(name, ".down.sql") || name[0] == 'U' && flywayName.MatchString(name)
}

// NeedsFolder reports whether a file is recorded with its folder's name, since Prisma and Diesel give every file the same one.
func NeedsFolder(name string) bool { return name == "migration.sql" || name == "up.sql" }

func flywayVersion(path string) []string {
	return strings.Split(strings.ReplaceAll(flywayName.FindStringSubmatch(filepath.Base(path))[2], "_", "."), ".")
}

// compareNumbers compares two runs of digits, of any length.
func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
