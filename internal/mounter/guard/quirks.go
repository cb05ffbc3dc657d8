package guard

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// maxMended bounds the requests and answers that the guard reads. The largest lists 10,000 parts.
const maxMended = 8 << 20

// mender corrects the store's answer to one request. It may change the answer's status and headers.
type mender func(answer *http.Response, body []byte) (newBody []byte)

// adapt changes a step of a multipart upload that the store is known to get wrong.
// It returns what corrects the answer, or nil if the answer is to pass unread.
func (g *Guard) adapt(ctx context.Context, r *http.Request) (mender, error) {
	switch {
	case r.Method != http.MethodPut && r.Method != http.MethodPost || !r.URL.Query().Has("uploadId"):
		return nil, nil
	case g.config.PassesAll || g.config.AllOfAmazon || volume.IsAmazonS3(g.config.Endpoint.Hostname()):
		// The guard is in the path for something else.
		return nil, nil
	case r.Method == http.MethodPost:
		return g.adaptCompletion(ctx, r)
	}
	return g.adaptPart(ctx, r)
}

// relayMended reads one whole answer, of which start has arrived, and sends it on as mend leaves it.
func (s *storeConn) relayMended(engine io.Writer, start []byte, mend mender) error {
	in := bufio.NewReader(io.MultiReader(bytes.NewReader(start), s.conn))
	answer, err := http.ReadResponse(in, nil) //nolint:bodyclose // to close it would wait for the rest of a body that is too long
	for err == nil && answer.StatusCode < http.StatusOK {
		if _, err = io.WriteString(engine, "HTTP/1.1 "+answer.Status+"\r\n\r\n"); err == nil {
			answer, err = http.ReadResponse(in, nil) //nolint:bodyclose // as above
		}
	}
	if err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(io.TeeReader(answer.Body, stillWorking{engine}), maxMended))
	if err != nil {
		return err
	}
	if len(body) == maxMended {
		return errors.New("the answer is too long")
	}
	body = mend(answer, body)
	answer.Status, answer.TransferEncoding, answer.Trailer = "", nil, nil
	answer.Body, answer.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	var whole bytes.Buffer
	_ = answer.Write(&whole) // A buffer does not fail.
	s.upload.Load().answered(whole.Bytes())
	_, err = whole.WriteTo(engine)
	return err
}

// stillWorking stands in for the blanks with which a store keeps the engine waiting for a slow answer.
type stillWorking struct{ engine io.Writer }

func (w stillWorking) Write(data []byte) (n int, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		_, err = io.WriteString(w.engine, processing)
	}
	return len(data), err
}

// signAgain is for a request that the guard has changed. It keeps the region of the engine's signature.
func (g *Guard) signAgain(ctx context.Context, r *http.Request) error {
	// Credential=KEY/DATE/REGION/SERVICE/aws4_request
	credential, _, signed := strings.Cut(r.Header.Get("Authorization"), "/aws4_request")
	scope := strings.Split(credential, "/")
	if !signed || len(scope) < 2 {
		return nil
	}
	keys, err := g.config.Keys.Retrieve(ctx)
	if err != nil {
		return err
	}
	for _, name := range []string{"Authorization", "X-Amz-Security-Token", proxyAuthorization, "Proxy-Connection"} {
		r.Header.Del(name)
	}
	return store.Signer{}.SignHTTP(ctx, keys, r, r.Header.Get(payloadHash), scope[len(scope)-1], scope[len(scope)-2], time.Now())
}
