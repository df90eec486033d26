package auth

import "testing"

func TestOnlyThePasswordMatchesItsHash(t *testing.T) {
	const password = " ünïcode and spaces " //nolint:gosec // guards nothing
	fresh, err := hashPassword(t.Context(), password)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := hashPassword(t.Context(), password); again == fresh {
		t.Error("two hashes of one password are the same")
	}
	cheaper, err := cost{kibibytes: 64, passes: 1, lanes: 1}.hash(t.Context(), password, []byte("some salt"))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		password, stored string
		want             bool
	}{
		{password, fresh, true},
		{password, cheaper, true},
		{password[1:], fresh, false},
		{fresh, fresh, false},
		{"", "", false},
		{password, "$argon2id$v=19$m=64,t=0,p=0$c2FsdA$", false},
	} {
		if got, err := matches(t.Context(), test.password, test.stored); got != test.want || err != nil {
			t.Errorf("matches(%q, %q) = %t, %v", test.password, test.stored, got, err)
		}
	}
}
