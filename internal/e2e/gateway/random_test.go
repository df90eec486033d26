package gateway

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// In these, @k stands for a key, which is the same throughout a statement, @o for another, @i for an id and @n for an amount.
var (
	randomRows = []string{
		"SELECT id, n, at, day FROM accounts WHERE k = @k ORDER BY id",
		"SELECT k, id, n FROM accounts WHERE k IN (@k, @o) AND id = @i ORDER BY k",
		"SELECT sum(n), count(day) FROM accounts",
		"SELECT a.id, sum(e.amount), min(p.price) FROM accounts a LEFT JOIN entries e ON e.k = a.k AND e.account = a.id LEFT JOIN plans p ON p.code = a.plan WHERE a.k = @k GROUP BY 1 ORDER BY 1",
		"SELECT a.id, count(*) FROM accounts a JOIN entries e ON e.account = a.id WHERE a.k = @k GROUP BY 1 ORDER BY 1",
		"SELECT k, amount, current_user FROM entries WHERE id = @o",
		"SELECT n FROM accounts WHERE k = @k AND id = @i FOR UPDATE",
		"UPDATE accounts SET n = n + @n, day = at::date WHERE k = @k AND id = @i RETURNING n, twice, day",
		"UPDATE accounts SET n = n + 1 WHERE n % 7 = @i",
		"UPDATE entries SET amount = @n WHERE id = @o RETURNING k",
		"UPDATE plans SET price = @n WHERE code = 'free'",
		"UPDATE audited SET n = n + 1 WHERE k = @k",
		"INSERT INTO accounts (k, id, n) VALUES (@k, @i, @n) RETURNING note",
		"INSERT INTO accounts AS a (k, id, n) VALUES (@k, @i, 1) ON CONFLICT (k, id) DO UPDATE SET n = a.n + 2 RETURNING n",
		"INSERT INTO entries (k, account, amount) VALUES (@k, 1, @n) RETURNING id",
		"INSERT INTO tickets (k) VALUES (@k) RETURNING id, owner",
		"INSERT INTO notes SELECT k, 10 + @i, id FROM accounts WHERE k = @k AND id = 2 ON CONFLICT DO NOTHING",
		"INSERT INTO log (line) VALUES (@k::int)",
		"DELETE FROM accounts WHERE k = @k AND id = @i + 1",
		"SELECT bump(@k)",
		"SELECT try_insert(@k)",
	}
	randomControls = []string{
		"BEGIN", "BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN ISOLATION LEVEL SERIALIZABLE",
		"COMMIT", "COMMIT", "COMMIT", "ROLLBACK", "COMMIT AND CHAIN",
		"SAVEPOINT a", "SAVEPOINT a", "SAVEPOINT b", "ROLLBACK TO a", "ROLLBACK TO a", "ROLLBACK TO b", "RELEASE a", "RELEASE b",
		"SET TimeZone = 'Asia/Tokyo'", "SET LOCAL TimeZone = 'America/Lima'", "SET LOCAL extra_float_digits = 0", "RESET ALL",
		"SET ROLE reader", "SET LOCAL ROLE reader", "RESET ROLE", "RESET ROLE", "SELECT set_config('role', 'none', false)",
	}
	randomGap = regexp.MustCompile(`@[koin]`)
)

func randomStep(random *rand.Rand) (s step) {
	if random.IntN(5) < 2 {
		return step{sql: randomControls[random.IntN(len(randomControls))]}
	}
	values := map[string]int{"@k": 1 + random.IntN(6), "@o": 1 + random.IntN(9), "@i": 1 + random.IntN(3), "@n": random.IntN(200) - 120}
	asParameters := random.IntN(2) == 0
	s.sql = randomGap.ReplaceAllStringFunc(randomRows[random.IntN(len(randomRows))], func(gap string) string {
		value := strconv.Itoa(values[gap])
		if !asParameters {
			return value
		}
		s.parameters = append(s.parameters, &value)
		return fmt.Sprintf("$%d", len(s.parameters))
	})
	return s
}

func TestRandomTransactionsEqualTwin(t *testing.T) {
	t.Parallel()
	c := setUpCorpus(t)
	c.Coordinator.Exec("CREATE ROLE reader; GRANT reader TO app")
	for _, db := range []*rig.DB{c.Owner, c.twin} {
		db.Exec("GRANT SELECT ON accounts, plans TO reader; GRANT ALL ON tickets TO reader")
	}
	for seed := range uint64(rig.Size(4, 200)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(18, seed))
			var steps []step
			for range 200 {
				steps = append(steps, randomStep(random))
			}
			c.compare(t, mode{extended: seed%2 == 1}, append(steps, step{sql: "COMMIT"}))
		})
	}
}
