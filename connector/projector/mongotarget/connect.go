package mongotarget

import (
	"context"
	"errors"
	"regexp"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const authenticationFailed = 18

var namesAuthSource = regexp.MustCompile(`(?i)[?&;]authsource=`)

// Connect returns a client, which the caller disconnects, for a URL that names the projection's database.
//
// Naming a database also makes it the place where MongoDB looks for the user. So unless the URL has an
// authSource, a user who cannot sign in there does so in admin, as with a URL that names none.
func Connect(ctx context.Context, url string) (*mongo.Client, error) {
	// The URL's own options win.
	settings := options.Client().SetAppName("outfeed").SetServerSelectionTimeout(5 * time.Second).ApplyURI(url)
	client, err := mongo.Connect(settings)
	user := settings.Auth
	if err != nil || user == nil || user.AuthSource == "admin" || user.AuthSource == "$external" || namesAuthSource.MatchString(url) {
		return client, err
	}
	err = ping(ctx, client)
	refusal, refused := errors.AsType[mongo.ServerError](err)
	if refused && refusal.HasErrorCode(authenticationFailed) {
		inAdmin := *user
		inAdmin.AuthSource = "admin"
		client, err = mongo.Connect(settings.SetAuth(inAdmin))
		if err == nil {
			err = ping(ctx, client)
		}
	}
	if err != nil {
		return nil, err
	}
	return client, nil
}

// ping disconnects a client that fails it.
func ping(ctx context.Context, client *mongo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	err := client.Ping(ctx, nil)
	if err != nil {
		_ = client.Disconnect(ctx)
	}
	return err
}
