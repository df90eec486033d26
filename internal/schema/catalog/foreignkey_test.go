package catalog

import "testing"

func TestActionsThatMoveRows(t *testing.T) {
	for _, test := range []struct {
		column, cleared, onDelete, onUpdate string
		toReference, moves, onUpdateMoves   bool
	}{
		{"k", "k", "c", "c", true, true, true},
		{"k", "k", "c", "c", false, false, false},
		{"k", "k", "a", "n", false, true, true},
		{"k", "k", "d", "r", false, true, false},
		{"k", "id", "n", "a", true, false, false},
		{"id", "id", "n", "c", true, false, false},
	} {
		c := Constraint{Columns: []string{test.column}, ClearedColumns: []string{test.cleared}, OnDelete: test.onDelete, OnUpdate: test.onUpdate}
		if c.MovesRows("k", test.toReference) != test.moves || c.MovesRowsOnUpdate("k", test.toReference) != test.onUpdateMoves {
			t.Errorf("%+v is judged otherwise", test)
		}
	}
}
