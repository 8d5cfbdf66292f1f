//go:build clients

package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/internal/dburl"
)

// TestMain makes this binary the Go driver when it has a driver's settings.
func TestMain(m *testing.M) {
	if setting("NAME") == "" {
		os.Exit(m.Run())
	}
	err := drive()
	if err != nil {
		fmt.Printf("failed: %s: %v\n", reasonOf(err), err)
		os.Exit(1)
	}
	fmt.Println("stopped")
}

func drive() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	db, err := dburl.Open(setting("DB"))
	if err != nil {
		return err
	}
	conn, err := dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	var sink consumer.Sink = gormsink.New(db, handle)
	if setting("MODE") == "effects" {
		sink = effectsink.New(db, 1, func(ctx context.Context, e consumer.Event) error { return handle(db.WithContext(ctx), e) })
	}
	config := consumer.Config{
		Name:            setting("NAME"),
		Types:           list("TYPES"),
		Tenants:         list("TENANTS"),
		Changed:         list("CHANGED"),
		State:           setting("STATE") == "1",
		FromNow:         setting("FROM_NOW") == "1",
		Heartbeat:       time.Duration(number("HEARTBEAT_MS")) * time.Millisecond,
		MaxBackoff:      time.Duration(number("MAX_BACKOFF_MS")) * time.Millisecond,
		DeadLetterAfter: number("DEAD_LETTER_AFTER"),
	}
	fmt.Println("started")
	return consumer.Run(ctx, conn, config, sink)
}

func dial() (*consumer.Conn, error) {
	transport := insecure.NewCredentials()
	if setting("CA") != "" {
		var err error
		transport, err = credentials.NewClientTLSFromFile(setting("CA"), "")
		if err != nil {
			return nil, err
		}
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	if setting("TOKEN") != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(setting("TOKEN"))))
	}
	return consumer.Dial(list("ADDRS"), options...)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

func handle(db *gorm.DB, e consumer.Event) error {
	const insert = `
		insert into handled (copy, event_id, transaction_id, entity_type, entity_id, event_type, tenant_id, payload, state, traceparent)
		values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) returning exists (select from poison p where p.entity_id = handled.entity_id)`
	state := string(e.State.JSON)
	if e.State.Status == consumer.StateGone {
		state = "gone"
	}
	var poisoned bool
	err := db.Raw(insert, setting("COPY"), e.ID, e.TransactionID, e.EntityType, e.EntityID, e.Type, e.TenantID,
		string(e.Payload), state, e.Metadata["traceparent"]).Scan(&poisoned).Error
	if poisoned {
		return errors.New("poisoned")
	}
	return err
}

func reasonOf(err error) string {
	for reason, cause := range map[string]error{
		"CURSOR_REWOUND":    consumer.ErrRewound,
		"POSITION_EXPIRED":  consumer.ErrExpired,
		"CURSOR_FOREIGN":    consumer.ErrForeign,
		"CURSOR_INVALID":    consumer.ErrBadCursor,
		"ID_BEYOND_HEAD":    consumer.ErrBeyondHead,
		"UNAUTHENTICATED":   consumer.ErrUnauthenticated,
		"PERMISSION_DENIED": consumer.ErrPermissionDenied,
		"OTHER_PURPOSE":     consumer.ErrOtherPurpose,
	} {
		if errors.Is(err, cause) {
			return reason
		}
	}
	return "OTHER"
}

func setting(name string) string { return os.Getenv("DRIVER_" + name) }

func list(name string) []string {
	return strings.FieldsFunc(setting(name), func(r rune) bool { return r == ',' })
}

func number(name string) int {
	n, _ := strconv.Atoi(setting(name)) // unset is 0
	return n
}
