package testenv

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// TokenExchange hands out S3 keys for a token, as STS and as a container credentials endpoint.
type TokenExchange struct {
	AccessKey, SecretKey string
	// Lifetime is how long the keys are said to last.
	Lifetime time.Duration
	// Check judges a token. The role is empty for a container credentials request.
	Check func(role, token string) error

	granted atomic.Int64
}

// Granted counts the exchanges that succeeded.
func (t *TokenExchange) Granted() int64 { return t.granted.Load() }

func (t *TokenExchange) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	expires := time.Now().Add(t.Lifetime).UTC().Format(time.RFC3339)
	if r.PostFormValue("Action") == "AssumeRoleWithWebIdentity" {
		if err := t.Check(r.PostFormValue("RoleArn"), r.PostFormValue("WebIdentityToken")); err != nil {
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>%s</Message></Error></ErrorResponse>", html.EscapeString(err.Error()))
			return
		}
		t.granted.Add(1)
		_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
			<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><Expiration>%s</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, t.AccessKey, t.SecretKey, expires)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if err := t.Check("", r.Header.Get("Authorization")); err != nil {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, `{"code":"AccessDenied","message":%q}`, err.Error())
		return
	}
	t.granted.Add(1)
	_, _ = fmt.Fprintf(w, `{"AccessKeyId":%q,"SecretAccessKey":%q,"Expiration":%q}`, t.AccessKey, t.SecretKey, expires)
}

// InstanceMetadata serves the keys of a node's role as EC2 does, only to a caller that has opened a session.
func InstanceMetadata(keyID string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			_, _ = io.WriteString(w, "session")
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
			_, _ = io.WriteString(w, "node")
		case strings.HasSuffix(r.URL.Path, "/security-credentials/node"):
			_, _ = fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":%q}`, keyID, time.Now().Add(time.Hour).Format(time.RFC3339))
		}
	}
}
