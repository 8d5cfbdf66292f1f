package examples

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var must = feedkit.Must

func TestExamples(t *testing.T) {
	bin := buildAsTheDockerfileDoes(t)
	t.Run("pair", func(t *testing.T) { testPair(t, bin) })
	t.Run("compose", func(t *testing.T) { testCompose(t, bin) })
}

// buildAsTheDockerfileDoes returns the folder of the programs.
func buildAsTheDockerfileDoes(t *testing.T) string {
	dockerfile, err := os.ReadFile("../Dockerfile")
	must(t, err)
	line := regexp.MustCompile(`(?m)^RUN go (build .*)$`).FindSubmatch(dockerfile)
	if line == nil {
		t.Fatal("the Dockerfile has no go build")
	}
	bin := t.TempDir()
	build := exec.Command("go", strings.Fields(strings.ReplaceAll(string(line[1]), "/out/", bin+"/"))...)
	build.Dir = ".."
	build.Env = append(os.Environ(), strings.Fields(string(regexp.MustCompile(`(?m)^ENV (.*)$`).FindSubmatch(dockerfile)[1]))...)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, copied := range regexp.MustCompile(`/out/(\w+)`).FindAllSubmatch(dockerfile, -1) {
		_, err := os.Stat(filepath.Join(bin, string(copied[1])))
		must(t, err)
	}
	return bin
}

// call returns "STATUS BODY", or the error.
func call(method, url, token, body string) string {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.Status[:3] + " " + strings.TrimSpace(string(text))
}

func awaitAnswer(t *testing.T, want, method, url, token, body string) {
	t.Helper()
	testkit.Eventually(t, method+" "+url+" to answer "+want, func() bool { return strings.Contains(call(method, url, token, body), want) })
}

func testPair(t *testing.T, bin string) {
	dir, feed, api, i18n := t.TempDir(), testkit.FreeAddr(t), testkit.FreeAddr(t), testkit.FreeAddr(t)
	start := func(name string, args ...string) *testkit.Process {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir, cmd.Env = dir, []string{}
		return testkit.Start(t, cmd)
	}
	startProducer := func() *testkit.Process { return start("tenants", "-grpc", feed, "-http", api) }
	startConsumer := func() *testkit.Process { return start("i18n", "-tenants", feed, "-http", i18n) }
	acme, messages := "http://"+api+"/tenants/acme", "http://"+i18n+"/tenants/acme/messages"

	producer, consumer := startProducer(), startConsumer()
	awaitAnswer(t, "204", "PUT", acme, "", `{"name": "Acme", "messages": {"colleagues": "Crew"}}`)
	const crew = `200 {"colleagues":"Crew","sign_in":"Sign in","welcome":"Welcome"}`
	awaitAnswer(t, crew, "GET", messages, "", "")
	awaitAnswer(t, "400 the body is not a tenant", "PUT", acme, "", `{"nme": "Acme"}`)

	producer.Kill()
	consumer.WaitFor("no connection")
	if got := call("GET", messages, "", ""); got != crew {
		t.Errorf("while the producer is down, got %s", got)
	}
	if code := consumer.Stop(); code != 0 {
		t.Errorf("i18n ended with %d", code)
	}
	startConsumer()
	awaitAnswer(t, crew, "GET", messages, "", "") // also after a restart of its own

	producer = startProducer()
	awaitAnswer(t, "204", "PUT", acme, "", `{"name": "Acme"}`)
	awaitAnswer(t, `"colleagues":"Colleagues"`, "GET", messages, "", "")
	awaitAnswer(t, "204", "DELETE", acme, "", "")
	awaitAnswer(t, "404", "GET", messages, "", "")
	if code := producer.Stop(); code != 0 {
		t.Errorf("tenants ended with %d", code)
	}
}
