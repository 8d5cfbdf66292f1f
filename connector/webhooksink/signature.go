package webhooksink

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// minKeyBytes is the shortest key that Standard Webhooks allows.
const minKeyBytes = 24

// keys sign requests as Standard Webhooks specifies.
type keys [][]byte

func parseSecrets(secrets []string) (keys, error) {
	if secrets != nil && len(secrets) == 0 {
		return nil, errors.New("secret: is empty")
	}
	var all keys
	for _, secret := range secrets {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minKeyBytes {
			return nil, errors.New(`secret: want whsec_ and at least 24 bytes in base64, as from: echo "whsec_$(openssl rand -base64 32)"`)
		}
		all = append(all, key)
	}
	return all, nil
}

// sign adds the id, the time of this attempt, and a signature for each key.
func (all keys) sign(header http.Header, m message, now time.Time) {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	header.Set("Webhook-Id", m.id)
	header.Set("Webhook-Timestamp", timestamp)
	var signatures []string
	for _, key := range all {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(m.id + "." + timestamp + "."))
		mac.Write(m.body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	if len(signatures) > 0 {
		header.Set("Webhook-Signature", strings.Join(signatures, " "))
	}
}
