package dburl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/internal/dburl"
	"github.com/outfeed/outfeed/tests/testkit"
)

func TestBadTargetsAreRefusedWithoutShowingThePassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for target, want := range map[string]string{
		"":                               "empty",
		"mysql://u:hunter2@127.0.0.1/db": "mysql:// is not supported",
		"jdbc:postgresql://127.0.0.1/db?password=hunter2":     "jdbc:postgresql:// is not supported",
		"host=127.0.0.1 password=hunter2":                     "key=value",
		"postgres:/u:hunter2@127.0.0.1/db":                    "begins with postgres://",
		"POSTGRES://u:hunter2@127.0.0.1/db":                   "lower case",
		`"postgres://u:hunter2@127.0.0.1/db"`:                 "without quotes",
		"postgres://u:hunter2@127.0.0.1/db\r":                 "white space",
		"u:hunter2@127.0.0.1/db":                              "missing scheme",
		"postgres://u:hunter2/x@127.0.0.1/db":                 "percent-encoded",
		"postgres://u:12/hunter2@127.0.0.1/db":                "percent-encoded",
		"postgres://u:12#hunter2@127.0.0.1/db":                "percent-encoded",
		"postgres://u:12?hunter2@127.0.0.1/db":                "percent-encoded",
		"postgres://u:hunter2%@127.0.0.1/db":                  "percent-encoded",
		"postgres://127.0.0.1/db?password=hunter2&sslmode=no": "sslmode",
		"postgres://u:a@hunter2@127.0.0.1/db":                 "percent-encoded",
		"postgres://u:hunter2/db":                             "malformed",
		":memory:":                                            "plain path",
		"sqlite:a.db":                                         "plain path",
		"missing/a.db":                                        "no such file or directory",
	} {
		_, err := dburl.Open(target)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q) = %v, want an error with %q", target, err, want)
		} else if shown := err.Error() + dburl.Redact(target); strings.Contains(shown, "hunter2") {
			t.Errorf("%q shows its password: %s", target, shown)
		}
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("a refused target created %v", files)
	}
}

func TestOpenSucceedsWhilePostgresIsDown(t *testing.T) {
	addr := testkit.FreeAddr(t)
	target := "postgresql://u:hunter2@" + addr + "/db?sslpassword=hunter2"
	db, err := dburl.Open(target)
	if err != nil {
		t.Fatal(err)
	}
	defer dburl.Close(db)
	if err := db.Exec("select 1").Error; err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("query = %v, want an error without the password", err)
	}
	if got, want := dburl.Redact(target), "postgresql://u:xxxxx@"+addr+"/db"; got != want {
		t.Errorf("Redact = %q, want %q", got, want)
	}
}

func TestSQLiteIsDurableAndKeepsItsName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?c#d%41é.db")
	db, err := dburl.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer dburl.Close(db)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "foreign_keys": "1", "busy_timeout": "30000"} {
		var got string
		if err := db.Raw("pragma " + pragma).Scan(&got).Error; err != nil || got != want {
			t.Errorf("%s = %q, %v; want %q", pragma, got, err, want)
		}
	}
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}

func TestEveryFormOfLibpqURLIsAccepted(t *testing.T) {
	for target, want := range map[string]string{
		"postgres://":                                     "postgres://",
		"postgres:///db?host=/run/postgresql":             "postgres:///db",
		"postgres://%2Frun%2Fpostgresql/db":               "postgres://%2Frun%2Fpostgresql/db",
		"postgres://u@127.0.0.1,[::1]:2/db":               "postgres://u@127.0.0.1,[::1]:2/db",
		"postgres://u:a%40b:c$1@127.0.0.1:1,localhost/db": "postgres://u:xxxxx@127.0.0.1:1,localhost/db",
	} {
		db, err := dburl.Open(target)
		if err != nil {
			t.Errorf("%s: %v", target, err)
			continue
		}
		dburl.Close(db)
		if got := dburl.Redact(target); got != want {
			t.Errorf("Redact(%q) = %q, want %q", target, got, want)
		}
	}
}
