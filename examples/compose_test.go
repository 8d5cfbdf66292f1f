package examples

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
		Target int
	}
	Healthcheck struct{ Test []string }
	Volumes     []struct{ Type, Source, Target string }
}

// testCompose runs each service's command, environment and files as plain processes. Only addresses and
// paths are replaced.
func testCompose(t *testing.T, bin string) {
	check := exec.Command(testkit.Program(t, "docker-compose"), "--file", "../docker-compose.yml", "--env-file", os.DevNull, "config", "--format", "json")
	check.Env = []string{"HOME=" + t.TempDir()}
	var project struct{ Services map[string]composeService }
	must(t, json.Unmarshal([]byte(testkit.Start(t, check).Output()), &project))

	postgres := dbtest.StartServer(t)
	_, port, _ := strings.Cut(postgres.Addr, ":")
	probe := project.Services["postgres"].Healthcheck.Test
	logged := len(postgres.Log())
	dbtest.Tool(t, probe[1], append(probe[2:], "--port", port)...)
	defer func() {
		if strings.Contains(postgres.Log()[logged:], "FATAL:  role") {
			t.Errorf("the health check fills the log:\n%s", postgres.Log())
		}
	}()
	replacements, addrs := []string{"postgres:5432", postgres.Addr}, map[int]string{}
	for name, service := range project.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes port %d beyond loopback", name, port.Target)
			}
			addrs[port.Target] = testkit.FreeAddr(t)
			for _, host := range []string{name, "0.0.0.0"} {
				replacements = append(replacements, fmt.Sprint(host, ":", port.Target), addrs[port.Target])
			}
		}
	}
	native := strings.NewReplacer(replacements...).Replace
	command := func(name string, words ...string) *exec.Cmd {
		service := project.Services[name]
		words = slices.Clone(words)
		for _, volume := range service.Volumes {
			text, err := os.ReadFile(volume.Source)
			must(t, err)
			if i := slices.Index(words, volume.Target); i >= 0 {
				words[i] = testkit.WriteFile(t, filepath.Base(volume.Target), native(string(text)))
			}
		}
		cmd := exec.Command(filepath.Join(bin, words[0]))
		for _, word := range words[1:] {
			cmd.Args = append(cmd.Args, native(word))
		}
		for key, value := range service.Environment {
			cmd.Env = append(cmd.Env, key+"="+native(value))
		}
		cmd.Dir = t.TempDir()
		return cmd
	}

	for _, volume := range project.Services["postgres"].Volumes {
		if strings.HasPrefix(volume.Target, "/docker-entrypoint-initdb.d/") {
			script, err := os.ReadFile(volume.Source)
			must(t, err)
			dbtest.Psql(t, postgres.URL, string(script))
		}
	}
	testImageAddresses(t, bin)
	// As it is written, with its addresses beyond loopback.
	testkit.Start(t, command("outfeed", "outfeed", "validate", "--config", project.Services["outfeed"].Volumes[0].Source)).Output()
	testkit.Start(t, command("outfeed", append([]string{"outfeed"}, project.Services["outfeed"].Command...)...))
	testkit.Start(t, command("mirror", append([]string{"outfeed"}, project.Services["mirror"].Command...)...))
	testkit.Start(t, command("tenants", project.Services["tenants"].Command...))
	testkit.Start(t, command("i18n", project.Services["i18n"].Command...))

	token := project.Services["i18n"].Environment["TOKEN"]
	events, acme, messages := "http://"+addrs[7071]+"/v1/events", "http://"+addrs[8080]+"/tenants/acme", "http://"+addrs[8081]+"/tenants/acme/messages"
	awaitAnswer(t, `"snapshot"`, "GET", events, token, "")
	database := func(service string) string {
		words := project.Services[service].Command
		return native(words[slices.Index(words, "--db")+1])
	}
	dbtest.Psql(t, database("outfeed"), `update orders set status = 'paid' where id = 1`)
	copied := dbtest.Open(t, database("mirror"))
	testkit.Eventually(t, "the copy to have the change", func() bool {
		var statuses []string
		err := copied.Raw(`select status from orders order by id`).Scan(&statuses).Error
		return err == nil && slices.Equal(statuses, []string{"paid", "open"})
	})
	awaitAnswer(t, `"updated"`, "GET", events, token, "")
	awaitAnswer(t, "204", "PUT", acme, token, `{"name": "Acme", "messages": {"welcome": "Ahoy"}}`)
	awaitAnswer(t, `"welcome":"Ahoy"`, "GET", messages, token, "")

	for _, url := range []string{events, acme, messages} {
		if got := call("GET", url, "wrong", ""); !strings.HasPrefix(got, "401") {
			t.Errorf("%s answers a wrong token with %s", url, got)
		}
	}
	for _, port := range []int{7070, 7080} {
		replay := testkit.Start(t, command("outfeed", "outfeed", "replay", "--addr", addrs[port]))
		if replay.Wait() == 0 || !strings.Contains(replay.Stderr(), "token") {
			t.Errorf("the feed on port %d answers without a token: %s%s", port, replay.Stdout(), replay.Stderr())
		}
	}
}

// testImageAddresses checks, with the image's variables, where it would listen. It opens no port.
func testImageAddresses(t *testing.T, bin string) {
	dockerfile, err := os.ReadFile("../Dockerfile")
	must(t, err)
	_, image, _ := strings.Cut(string(dockerfile), " AS outfeed\n")
	var variables []string
	for line := range strings.Lines(image) {
		if variable, ok := strings.CutPrefix(line, "ENV "); ok {
			variables = append(variables, strings.Fields(variable)...)
		}
	}
	for file, want := range map[string][]string{
		"name: open":                    {"grpc.bind: anyone who can reach", "http.bind: anyone who can reach", "--allow-unauthenticated"},
		"tokens: [{name: a, token: b}]": {"grpc.bind: tokens reach this address beyond loopback", "is valid"},
		"{grpc: {bind: 'localhost:1'}, http: {bind: 'localhost:2'}}": {"is valid"},
	} {
		cmd := exec.Command(filepath.Join(bin, "outfeed"), "validate", "--config", testkit.WriteFile(t, "outfeed.yaml", file))
		cmd.Env = variables
		out, _ := cmd.CombinedOutput()
		for _, text := range want {
			if !strings.Contains(string(out), text) {
				t.Errorf("%s: the output lacks %q:\n%s", file, text, out)
			}
		}
	}
}
