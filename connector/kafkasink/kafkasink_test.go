package kafkasink

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAnAddressThatIsNoBrokersIsNamed(t *testing.T) {
	silent := httptest.NewUnstartedServer(nil)
	defer silent.Close()
	addr := silent.Listener.Addr().String()
	sink, err := New(Config{Brokers: []string{addr}, Topic: "events", Timeout: 100 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer sink.Close()
	if _, err := sink.Open(t.Context(), "s"); err != nil {
		t.Fatal(err)
	}
	_, err = sink.Load(t.Context(), "s")
	if err == nil || !strings.Contains(err.Error(), "no answer from Kafka at "+addr) {
		t.Errorf("got %v", err)
	}
}
