package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/outfeed/outfeed/cmd/outfeed/internal/terminal"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
)

// exitNoState tells a script that the server answered, and that there is no state.
const exitNoState = 3

var whyNoState = map[outfeedv1.StateStatus]string{
	outfeedv1.StateStatus_STATE_STATUS_EVENT_NOT_FOUND: "EVENT_NOT_FOUND: there is no such event, or this token may not see it",
	outfeedv1.StateStatus_STATE_STATUS_ENTITY_GONE:     "ENTITY_GONE: the entity is deleted, or has another key or tenant now",
	outfeedv1.StateStatus_STATE_STATUS_NO_STATE:        "NO_STATE: its type is not tracked, and it has no payload",
	outfeedv1.StateStatus_STATE_STATUS_TOO_LARGE:       "STATE_TOO_LARGE: the state exceeds the limit on size or depth",
	outfeedv1.StateStatus_STATE_STATUS_UNREADABLE:      "STATE_UNREADABLE: one of the entity's values raises an error when it is read",
}

func getCommand(a *app) *cobra.Command {
	var client clientFlags
	cmd := &cobra.Command{
		Use:   "get ID",
		Short: "Print the current state of an event's entity, as JSON",
		Long: `Print the current state of an event's entity, as JSON with every digit of its numbers.

Exit codes: 3 there is no state, and stderr names the reason: EVENT_NOT_FOUND, ENTITY_GONE,
NO_STATE, STATE_TOO_LARGE or STATE_UNREADABLE.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil || id < 1 {
				return usageError("ID is an event's id, a whole number from 1, and not an entity's")
			}
			conn, err := client.dial(a.log)
			if err != nil {
				return err
			}
			defer conn.Close()
			ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
			defer cancel()
			response, err := outfeedv1.NewFeedServiceClient(conn).GetStates(ctx, &outfeedv1.GetStatesRequest{EventIds: []int64{id}})
			if err != nil {
				return client.explain(err)
			}
			if len(response.States) != 1 {
				return fmt.Errorf("the server answered with %d states for one id", len(response.States))
			}
			state := response.States[0].GetState()
			if why, none := whyNoState[state.GetStatus()]; none {
				return exitError{exitNoState, fmt.Errorf("event %d: %s", id, why)}
			}
			var indented bytes.Buffer
			if err := json.Indent(&indented, bytes.TrimSpace([]byte(state.GetJson())), "", "  "); err != nil {
				return fmt.Errorf("the server answered %s without JSON: %w", state.GetStatus(), err)
			}
			_, err = fmt.Fprintln(a.Stdout, terminal.PrintableJSON(indented.String()))
			return err
		},
	}
	client.add(cmd)
	return cmd
}

// explain words a failed call for a person, with what to try.
func (f *clientFlags) explain(err error) error {
	s, ok := status.FromError(err)
	if !ok {
		return err
	}
	hint := map[codes.Code]string{
		codes.Unavailable:     "; check that the server runs, that --addr is its gRPC address, and whether it needs TLS (https://, --ca)",
		codes.Unauthenticated: "; give one with --token or OUTFEED_TOKEN",
	}[s.Code()]
	return fmt.Errorf("%s: %s: %s%s", f.address(), s.Code(), s.Message(), hint)
}
