package guard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync/atomic"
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
func (g *Guard) adaptPart(ctx context.Context, r *http.Request) (mender, error) {
	empty := r.URL.Query().Get("partNumber") == "1" && cmp.Or(r.Header.Get(decodedLength), r.Header.Get("Content-Length")) == "0"
	framed := r.Header.Get(trailerHeader) != ""
	var frames *digestedBody
	switch known := g.trailers.Load(); {
	case framed && known == trailersFail:
		if err := unframe(r); err != nil {
			return nil, err
		}
		if err := g.signAgain(ctx, r); err != nil {
			return nil, err
		}
	case framed && known == trailersUntried:
		frames = &digestedBody{ReadCloser: r.Body, hash: md5.New()}
		r.Body = frames
	}
	if frames == nil && !empty {
		return nil, nil
	}
	return func(answer *http.Response, body []byte) []byte {
		switch {
		case frames != nil && !g.judgeTrailer(answer, body, frames):
			answer.StatusCode, answer.Header = http.StatusInternalServerError, http.Header{}
			return []byte("<Error><Code>InternalError</Code><Message>the store does not take a trailing checksum; send the part again</Message></Error>")
		case empty && answer.StatusCode == http.StatusBadRequest:
			answer.StatusCode, answer.Header = http.StatusOK, http.Header{"Etag": {`"` + refusedEmptyPart + `"`}}
			return nil
		}
		return body
	}, nil
}

// judgeTrailer is false if the store did not know the frames. Ceph 16 takes their announcement for a hash of the
// body, which cannot match. A store that does not check that hash keeps the frames as data, and its ETag shows it.
func (g *Guard) judgeTrailer(answer *http.Response, body []byte, frames *digestedBody) bool {
	accepted, sum := answer.StatusCode == http.StatusOK, frames.sum.Load()
	keptFrames := accepted && sum != nil && strings.EqualFold(strings.Trim(answer.Header.Get("Etag"), `"`), *sum)
	if keptFrames || !accepted && bytes.Contains(body, []byte("<Code>XAmzContentSHA256Mismatch<")) {
		if g.trailers.Swap(trailersFail) != trailersFail {
			g.config.DropsChecksums()
		}
		return false
	}
	if accepted {
		g.trailers.CompareAndSwap(trailersUntried, trailersWork)
	}
	return true
}

// digestedBody has the MD5 of a body once all of it has been read.
type digestedBody struct {
	io.ReadCloser
	hash hash.Hash
	sum  atomic.Pointer[string]
}

func (b *digestedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	b.hash.Write(data[:n])
	if errors.Is(err, io.EOF) {
		b.sum.Store(new(hex.EncodeToString(b.hash.Sum(nil))))
	}
	return n, err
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
