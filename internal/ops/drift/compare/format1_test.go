package compare

import "testing"

func TestWithoutTextCasts(t *testing.T) {
	for printed, want := range map[string]string{
		`CHECK (((e)::text IS DISTINCT FROM ('root'::public.citext)::text))`:              `CHECK ((e IS DISTINCT FROM 'root'::public.citext))`,
		`WHEN (((old."E (1)")::text IS DISTINCT FROM (new."E (1)")::text))`:               `WHEN ((old."E (1)" IS DISTINCT FROM new."E (1)"))`,
		`(((d)::public.citext)::text IS DISTINCT FROM ('it''s )'::public.citext)::text)`:  `((d)::public.citext IS DISTINCT FROM 'it''s )'::public.citext)`,
		`NULLIF((e)::text, (''::public.citext)::text)`:                                    `NULLIF(e, ''::public.citext)`,
		`((e)::text IS DISTINCT FROM 'root'::text) AND (lower((e)::text) = (name)::text)`: `((e)::text IS DISTINCT FROM 'root'::text) AND (lower((e)::text) = (name)::text)`,
	} {
		if got := withoutTextCasts(printed); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", printed, got, want)
		}
	}
}
