package guard

import (
	"bufio"
	"bytes"
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
)

// refusedEmptyPart is the ETag that the engine is given for the only part of an empty file, if the store refuses
// that part, as Garage does. It comes back with the request to complete the upload, so the guard remembers nothing.
const refusedEmptyPart = "store-guard-empty-part"

// keptHeaders are those of a request to complete an upload that mean the same in another request.
var keptHeaders = []string{"Authorization", "User-Agent", "X-Amz-Request-Payer", "X-Amz-Expected-Bucket-Owner", "If-Match", "If-None-Match"}

// adaptCompletion stores an empty file whose part was refused, and supplies the ETag that Ceph 16 leaves out.
func (g *Guard) adaptCompletion(ctx context.Context, r *http.Request) (mender, error) {
	if r.ContentLength <= 0 || r.ContentLength > maxMended || r.Header.Get("Expect") != "" {
		return nil, nil
	}
	request, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(bytes.NewReader(request))
	// Every file comes this way, so the XML is parsed only once a search of its text has found a reason.
	if bytes.Contains(request, []byte(refusedEmptyPart)) {
		if parts := partETags(request); len(parts) == 1 && strings.Trim(parts[0], `"`) == refusedEmptyPart {
			return nil, g.putEmpty(ctx, r)
		}
	}
	return func(answer *http.Response, body []byte) []byte {
		if _, etag, found := bytes.Cut(body, []byte("<ETag>")); found && !bytes.HasPrefix(etag, []byte("<")) {
			return body
		}
		// A store can answer 200 before it has done the work. Only a whole result says that the object is there.
		var result struct {
			XMLName xml.Name `xml:"CompleteMultipartUploadResult"`
			ETag    string
		}
		if answer.StatusCode == http.StatusOK && xml.Unmarshal(body, &result) == nil && result.ETag == "" && answer.Header.Get("Etag") == "" {
			answer.Header.Set("Etag", multipartETag(partETags(request)))
		}
		return body
	}, nil
}

func partETags(completion []byte) []string {
	var parts struct {
		ETags []string `xml:"Part>ETag"`
	}
	_ = xml.Unmarshal(completion, &parts) // The store judges a request that cannot be read.
	return parts.ETags
}

// multipartETag is what Amazon S3 and Ceph make of the parts' ETags.
func multipartETag(parts []string) string {
	sum := md5.New()
	for _, etag := range parts {
		digest, _ := hex.DecodeString(strings.Trim(etag, `"`))
		sum.Write(digest)
	}
	return fmt.Sprintf(`"%x-%d"`, sum.Sum(nil), len(parts))
}

// putEmpty aborts an upload, and turns the request to complete it into a PUT of an empty object.
// The engine takes the store's answer to that for the answer to its own request.
func (g *Guard) putEmpty(ctx context.Context, r *http.Request) error {
	header := http.Header{payloadHash: {unsignedPayload}, "Content-Length": {"0"}}
	for _, name := range keptHeaders {
		if value := r.Header.Get(name); value != "" {
			header.Set(name, value)
		}
	}
	r.Header, r.Body, r.ContentLength = header, http.NoBody, 0
	if err := g.abort(ctx, r); err != nil {
		// An upload without parts takes no room, so the file is stored all the same.
		g.config.Failed(err)
	}
	r.Method, r.URL.RawQuery = http.MethodPut, ""
	maps.Copy(r.Header, g.config.ObjectHeaders)
	return g.signAgain(ctx, r)
}

// abort has a connection of its own, since all that the store says on the engine's goes to the engine.
func (g *Guard) abort(ctx context.Context, completion *http.Request) error {
	ctx, hangUp := context.WithTimeout(ctx, handshakeTimeout)
	defer hangUp()
	r := completion.Clone(ctx)
	r.Method = http.MethodDelete
	if err := g.signAgain(ctx, r); err != nil {
		return err
	}
	conn, forwarder, err := dial(ctx, g.config.Network, g.urlOf(r.Host))
	if err != nil {
		return err
	}
	if err := (&storeConn{conn: conn, forwarder: forwarder}).send(r, 0); err != nil {
		return err
	}
	answer, err := http.ReadResponse(bufio.NewReader(conn), r)
	if err != nil {
		return err
	}
	return answer.Body.Close()
}
