package table

import (
	"strings"
	"testing"
)

func TestLooksSecret(t *testing.T) {
	for want, names := range map[bool]string{
		true: `password PASSWORD passwd encrypted_password PasswordHash password2 pass_hash pwd pw_hash salt client_secret clientsecret
			secret_key secretKey accessToken refresh_tokens token_digest api_key APIKey apikey private_key otp_seed totp credentials
			recovery_codes pin cvv passphrase`,
		false: `id name email key sort_key code zip_code secretary passenger passport compass shipping spinner basalt tokenizer
			content_hash public_key author footprint`,
	} {
		for name := range strings.FieldsSeq(names) {
			if LooksSecret(name) != want {
				t.Errorf("LooksSecret(%q) = %v", name, !want)
			}
		}
	}
}
