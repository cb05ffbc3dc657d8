package guard

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// Mountpoint sends a part in frames, with its checksum in a trailer behind them.
const (
	trailerHeader = "X-Amz-Trailer"
	decodedLength = "X-Amz-Decoded-Content-Length"
)

// What the guard has learnt of the store's way with trailers.
const (
	trailersUntried = iota
	trailersWork
	trailersFail
)

// adaptPart leaves out the trailer once the store has got one wrong. The engine sends that first part again.
// From then on the ETag of each part stands in for its checksum.
func (g *Guard) adaptPart(ctx context.Context, r *http.Request) (mender, error) {
	empty := r.URL.Query().Get("partNumber") == "1" && cmp.Or(r.Header.Get(decodedLength), r.Header.Get("Content-Length")) == "0"
	framed, known := r.Header.Get(trailerHeader) != "", g.trailers.Load()
	trial, unframed := framed && known == trailersUntried, framed && known == trailersFail
	if !trial && !unframed && !empty {
		return nil, nil
	}
	if unframed {
		if err := unframe(r); err != nil {
			return nil, err
		}
		if err := g.signAgain(ctx, r); err != nil {
			return nil, err
		}
	}
	sent := &digestedBody{ReadCloser: r.Body, hash: md5.New()}
	r.Body = sent
	return func(answer *http.Response, body []byte) []byte {
		switch {
		case trial && !g.judgeTrailer(answer, body, sent):
			return sendAgain(answer, "the store does not take a trailing checksum")
		case unframed && arrivedDamaged(answer, sent):
			return sendAgain(answer, "the ETag of a part is not the MD5 of what was sent")
		case empty && answer.StatusCode == http.StatusBadRequest && store.RefusesForm(errorCode(body)):
			answer.StatusCode, answer.Header = http.StatusOK, http.Header{"Etag": {`"` + refusedEmptyPart + `"`}}
			return nil
		}
		return body
	}, nil
}

// sendAgain turns an answer into one after which the engine repeats its request.
func sendAgain(answer *http.Response, why string) []byte {
	answer.StatusCode, answer.Header = http.StatusInternalServerError, http.Header{}
	return []byte("<Error><Code>InternalError</Code><Message>" + why + "; send the part again</Message></Error>")
}

func errorCode(body []byte) string {
	var refusal struct{ Code string }
	_ = xml.Unmarshal(body, &refusal) // What cannot be read has no code.
	return refusal.Code
}

// judgeTrailer is false if the store did not know the frames. Ceph 16 takes their announcement for a hash of the
// body, which cannot match. A store that does not check that hash keeps the frames as data, and its ETag shows it.
func (g *Guard) judgeTrailer(answer *http.Response, body []byte, frames *digestedBody) bool {
	var first bool
	switch accepted := answer.StatusCode == http.StatusOK; {
	case accepted && etagOf(answer) == frames.sum():
		first = g.trailers.Swap(trailersFail) != trailersFail
	case accepted:
		// Once another part has shown that the store does not know frames, this one can only have been damaged too.
		g.trailers.CompareAndSwap(trailersUntried, trailersWork)
		return g.trailers.Load() == trailersWork
	case errorCode(body) == store.UnknownTrailer:
		// If the store has taken another part meanwhile, it knows frames, and has found this part damaged.
		first = g.trailers.CompareAndSwap(trailersUntried, trailersFail)
	default:
		return true
	}
	if first {
		g.config.DropsChecksums()
	}
	return false
}

// arrivedDamaged can tell only from an ETag that is an MD5, which that of an encrypted part need not be.
func arrivedDamaged(answer *http.Response, sent *digestedBody) bool {
	etag := etagOf(answer)
	digest, err := hex.DecodeString(etag)
	isMD5 := err == nil && len(digest) == md5.Size && answer.Header.Get("X-Amz-Server-Side-Encryption") == ""
	return answer.StatusCode == http.StatusOK && isMD5 && etag != sent.sum()
}

func etagOf(answer *http.Response) string {
	return strings.ToLower(strings.Trim(answer.Header.Get("Etag"), `"`))
}

// digestedBody keeps the MD5 of what has been read from a body.
type digestedBody struct {
	io.ReadCloser
	mu   sync.Mutex
	hash hash.Hash
}

func (b *digestedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hash.Write(data[:n])
	return n, err
}

func (b *digestedBody) sum() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return hex.EncodeToString(b.hash.Sum(nil))
}

// unframe makes a part what it would be under the mount option upload-checksums=off.
func unframe(r *http.Request) error {
	length, err := strconv.ParseInt(r.Header.Get(decodedLength), 10, 64)
	if err != nil {
		return fmt.Errorf("the engine has sent a part without its length: %w", err)
	}
	for _, name := range []string{trailerHeader, decodedLength, "Content-Encoding", "X-Amz-Sdk-Checksum-Algorithm"} {
		r.Header.Del(name)
	}
	r.Header.Set(payloadHash, unsignedPayload)
	r.Header.Set("Content-Length", strconv.FormatInt(length, 10))
	r.Body, r.ContentLength = unframedBody{r.Body, httputil.NewChunkedReader(r.Body)}, length
	if length == 0 {
		// Nothing else reads an empty body.
		_, err = io.Copy(io.Discard, r.Body)
	}
	return err
}

type unframedBody struct {
	io.ReadCloser
	data io.Reader
}

func (b unframedBody) Read(data []byte) (int, error) {
	n, err := b.data.Read(data)
	if errors.Is(err, io.EOF) {
		// The engine's next request follows the trailer.
		if _, err := io.Copy(io.Discard, b.ReadCloser); err != nil {
			return n, err
		}
	}
	return n, err
}
