package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/internal/bearer"
	"github.com/outfeed/outfeed/internal/fault"
)

// Errors for an Authorizer to return or wrap. The caller sees their whole text. Any other error is
// logged, and tells the caller only to try again.
var (
	ErrUnauthenticated  error = fault.ErrUnauthenticated
	ErrPermissionDenied error = fault.ErrPermissionDenied
)

// Scope is what a caller may see and do. A nil list allows everything, and an empty one nothing.
type Scope struct {
	// Name stands for the caller in logs and on the operator's pages.
	Name string
	// Types lists entity types.
	Types []string
	// Tenants lists tenants. Events that have no tenant belong to "".
	Tenants []string
	// Admin allows an operator's changes.
	Admin bool
}

// Authorizer decides a caller's scope, for each call, and for an open stream again as [WithRecheck]
// says. token is the bearer token, or "".
// ctx is the request's, with whatever the host's interceptors or middleware have put there.
type Authorizer func(ctx context.Context, token string) (Scope, error)

// Token is a bearer token with its scope.
type Token struct {
	Secret string
	Scope  Scope
}

// Tokens returns an Authorizer that accepts exactly these tokens, and compares them in constant time.
// It fails if a secret is empty or is used twice.
func Tokens(tokens ...Token) (Authorizer, error) {
	var secrets bearer.Secrets
	scopes := make([]Scope, len(tokens))
	for i, t := range tokens {
		if t.Secret == "" {
			return nil, fmt.Errorf("token %q is empty", t.Scope.Name)
		}
		same := secrets.Index(t.Secret)
		if same >= 0 {
			return nil, fmt.Errorf("tokens %q and %q have the same secret", scopes[same].Name, t.Scope.Name)
		}
		secrets.Add(t.Secret)
		scopes[i] = t.Scope
	}
	return func(_ context.Context, token string) (Scope, error) {
		match := secrets.Index(token)
		switch {
		case match >= 0:
			return scopes[match], nil
		case token == "":
			return Scope{}, fault.ErrUnauthenticated.New("send a token as \"authorization: Bearer …\"")
		}
		return Scope{}, fault.ErrUnauthenticated.New("the token is not one of this feed's")
	}, nil
}

// refusal gives an Authorizer's error its kind.
func refusal(err error) error {
	if errors.Is(err, ErrUnauthenticated) || errors.Is(err, ErrPermissionDenied) {
		return fault.Of(err)
	}
	failed := fault.ErrUnavailable.New("the caller cannot be checked")
	failed.Cause = err
	return failed
}

// whileAllowed keeps a stream from outliving its caller's right to what filter selects. It ends as
// unavailable, since a client whose token has merely expired can resume with a new one.
func whileAllowed[B any](ctx context.Context, a access, filter feed.Filter, handle func(B) error) func(B) error {
	if a.again == nil {
		return handle
	}
	asked := time.Now()
	return func(b B) error {
		if time.Since(asked) < a.recheck {
			return handle(b)
		}
		now, err := a.again(ctx)
		if errors.Is(err, fault.ErrUnavailable) {
			return err
		}
		if err != nil || !now.covers(filter) {
			return fault.ErrUnavailable.New("the caller's access has changed; resume to go on")
		}
		asked = time.Now()
		return handle(b)
	}
}
